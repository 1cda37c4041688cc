"""A simulated raw dataset: one person's T1w, and runs in which their head moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.io.dataset import BIDS_VERSION, DESCRIPTION
from f2s_pipeline.io.files import write_json
from f2s_pipeline.io.images import Volume, write_volume
from f2s_pipeline.registration.motion import undo_motion
from f2s_pipeline.registration.transforms import about
from f2s_pipeline.simulation.dataset import NAME, REPETITION_TIME
from f2s_pipeline.simulation.heads import EPI, T1W, Head

DUMMY_SCANS = 2
_T2_STAR = 0.045


@dataclass(frozen=True)
class Truth:
    labels: np.ndarray  # on the run's grid, before any motion
    series: np.ndarray  # (volumes, regions)
    motion: np.ndarray  # (volumes, 6), in mm and radians


def simulate_t1w(root: Path, head: Head, random: np.random.Generator, person: str = "01") -> Path:
    """Write the T1w, and the dataset's description."""
    write_json(root / DESCRIPTION, {"Name": NAME, "BIDSVersion": BIDS_VERSION})
    clean, affine = head.scan(T1W, *head.grid(2, (190, 230, 200)))
    path = root / f"sub-{person}" / "anat" / f"sub-{person}_T1w.nii.gz"
    write_volume(path, Volume(_acquire(clean, 20, random), affine), {"Description": NAME})
    return path


def simulate_run(
    start: Path,
    head: Head,
    random: np.random.Generator,
    *,
    volumes: int = 60,
    echo_times: Sequence[float] = (0.03,),
) -> Truth:
    """Write a run's echoes and sidecars. `start` is the folder and the entities of their names."""
    shape, affine = head.grid(4, (180, 216, 156))
    still, atlas = head.scan(EPI, shape, affine).data, load_aal90()
    labels, centre = head.warp.pull(atlas.labels, shape, affine), np.divide(shape, 2)
    series = random.normal(size=(volumes, len(atlas.regions)))
    motion = np.cumsum(random.normal(size=(volumes, 6)) * np.repeat([0.1, 0.002], 3), axis=0)

    moved = np.empty((*shape, volumes), np.float32)
    for index, (signal, (shift, turn)) in enumerate(
        zip(series, motion.reshape(-1, 2, 3), strict=True)
    ):
        gain = 1 + 0.01 * np.r_[0, signal][labels] + 0.2 * (index < DUMMY_SCANS)
        turned = Rotation.from_euler("xyz", turn).as_matrix()
        transform = about(nib.affines.apply_affine(affine, centre), turned, shift)
        moved[..., index] = undo_motion(Volume(still * gain, affine), np.linalg.inv(transform))

    for number, echo_time in enumerate(echo_times, 1):
        name = f"{start}_echo-{number}_bold" if len(echo_times) > 1 else f"{start}_bold"
        about_run = {"RepetitionTime": REPETITION_TIME, "EchoTime": echo_time, "TaskName": "rest"}
        write_json(Path(f"{name}.json"), about_run | {"Description": NAME})
        data = _acquire(2 * moved * np.exp(-echo_time / _T2_STAR), 5, random)
        nib.save(nib.Nifti1Image(data, affine), f"{name}.nii")
    return Truth(labels, series, motion)


def _acquire(clean: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    return np.abs(clean + noise * random.standard_normal(clean.shape, np.float32)).astype(np.int16)
