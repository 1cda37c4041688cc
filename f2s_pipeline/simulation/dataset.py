"""A simulated dataset laid out as fMRIPrep's output."""

from collections.abc import Iterator
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from f2s_pipeline.atlas import grids
from f2s_pipeline.atlas.packaged import CSF, SPACES, WHITE_MATTER, Atlas, load_aal90, load_tissues
from f2s_pipeline.bold.denoise import MOTION, expanded
from f2s_pipeline.bold.raw_confounds import framewise_displacement
from f2s_pipeline.bold.regression import cosine_drifts
from f2s_pipeline.io.dataset import BIDS_VERSION, DESCRIPTION
from f2s_pipeline.io.files import write_json
from f2s_pipeline.io.tables import Numbers, write_numbers
from f2s_pipeline.simulation.people import simulate_counts, simulate_series

NAME = "SIMULATED scans, written by f2s; no real person was scanned"
REPETITION_TIME = 2.0
_CORNER, _EXTENT = (-96.5, -132.5, -78.5), (194, 230, 194)  # fMRIPrep's usual grid, in mm


def simulate_dataset(
    root: Path,
    *,
    people: int,
    volumes: int = 150,
    voxel_mm: float = 4,
    seed: int = 0,
    tracts: np.ndarray | float = 0,
) -> list[Path]:
    """Write one run per person, with its mask and confounds, and return the runs.

    `tracts`, (people, edges), adds connections. One of 1 is as strong as all of a region's others.
    """
    random, atlas = np.random.default_rng(seed), load_aal90()
    shape = tuple(int(extent // voxel_mm) for extent in _EXTENT)
    affine = nib.affines.from_matvec(voxel_mm * np.eye(3), _CORNER)
    labels, tissues = (
        grids.resample(image, shape, affine) for image in (atlas.labels, load_tissues())
    )
    count = len(atlas.regions)
    parts = np.where(labels > 0, labels, np.where(tissues > 0, count + tissues, 0))
    description = {"Name": NAME, "BIDSVersion": BIDS_VERSION, "DatasetType": "derivative"}
    write_json(root / DESCRIPTION, description | {"GeneratedBy": [{"Name": "f2s simulation"}]})

    runs, wiring = [], simulate_counts(region_centres(atlas), people, random)
    for number, counts in enumerate(wiring + tracts * wiring.mean() * (count - 1), 1):
        start = root / f"sub-{number:02}" / "func" / f"sub-{number:02}_task-simulated"
        signals, confounds = _signals(simulate_series(counts, volumes, random), random)
        components = {name: {"Mask": "combined"} for name in confounds if "comp_cor" in name}
        table = Numbers(np.column_stack(list(confounds.values())), tuple(confounds))
        write_numbers(Path(f"{start}_desc-confounds_timeseries.tsv"), table, components)
        start = Path(f"{start}_space-{SPACES[0]}")
        nib.save(nib.Nifti1Image(np.uint8(parts > 0), affine), f"{start}_desc-brain_mask.nii.gz")
        about = {"RepetitionTime": REPETITION_TIME, "TaskName": "simulated", "SkullStripped": False}
        write_json(Path(f"{start}_desc-preproc_bold.json"), about | {"Description": NAME})
        runs.append(Path(f"{start}_desc-preproc_bold.nii.gz"))
        _write_bold(runs[-1], _volumes(signals, parts, random), (*shape, volumes), affine)
    return runs


def region_centres(atlas: Atlas) -> np.ndarray:
    """(regions, 3), in the atlas's voxels."""
    labels = range(1, len(atlas.regions) + 1)
    return np.array([np.argwhere(atlas.labels.data == label).mean(axis=0) for label in labels])


def _signals(
    neural: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The signal of the background, each region and each tissue; and the confounds in it."""
    volumes, count = neural.shape
    motion = np.cumsum(random.normal(size=(volumes, 6)) * np.repeat([0.03, 0.0005], 3), axis=0)
    physiology, drifts = random.normal(size=(volumes, 2)), cosine_drifts(volumes, REPETITION_TIME)
    nuisance = np.column_stack([motion / motion.std(axis=0), physiology, drifts])
    signals = np.full((volumes, 1 + count + CSF), 1000.0)
    signals[:, 0] = 20
    signals[:, 1 : count + 1] += 5 * neural + 2 * nuisance @ random.random(
        (nuisance.shape[1], count)
    )
    signals[:, [count + WHITE_MATTER, count + CSF]] += 10 * physiology
    base = dict(zip(MOTION, motion.T, strict=True)) | {
        "global_signal": signals[:, 1:].mean(axis=1),
        "white_matter": signals[:, count + WHITE_MATTER],
        "csf": signals[:, count + CSF],
    }
    confounds = {term: column for name in base for term, column in expanded(base, name).items()}
    confounds["framewise_displacement"] = framewise_displacement(motion)
    confounds["std_dvars"] = 0.8 + confounds["framewise_displacement"]
    confounds |= {f"a_comp_cor_{index:02}": column for index, column in enumerate(physiology.T)}
    confounds |= {f"cosine{index:02}": column for index, column in enumerate(drifts.T)}
    return signals, confounds


def _volumes(
    signals: np.ndarray, parts: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Every voxel has noise, the background too, as in fMRIPrep's unmasked images."""
    flat = parts.ravel("F")
    for signal in signals.astype(np.float32):
        yield signal[flat] + 5 * random.standard_normal(len(flat), np.float32)


def _write_bold(
    path: Path, volumes: Iterator[np.ndarray], shape: tuple[int, ...], affine: np.ndarray
) -> None:
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    header.set_sform(affine, "mni")
    header.set_qform(affine, "mni")
    header.set_xyzt_units("mm", "sec")
    header["pixdim"][4] = REPETITION_TIME
    with igzip.IGzipFile(path, "wb", compresslevel=1, mtime=0) as file:
        header.write_to(file)
        for volume in volumes:
            file.write(volume.tobytes())
