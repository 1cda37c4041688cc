"""Score the participant command on a real raw run, and time it beside ANTsPy.

Usage: python benchmarks/raw.py SCRATCH_DIR [--ants PYTHON]
F2S_DATA names the real data; PYTHON is that of an environment with antspyx.
"""

import argparse
import os
import resource
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation
from speed.measuring import measure

from f2s_pipeline.atlas import packaged
from f2s_pipeline.evaluation.overlap import mean_dice
from f2s_pipeline.io.images import BoldImage, Volume, read_volume
from f2s_pipeline.registration import template
from f2s_pipeline.registration.motion import Realigner, undo_motion
from f2s_pipeline.registration.transforms import about
from f2s_pipeline.registration.volumes import world_points

DATASET = Path(os.environ["F2S_DATA"], "images/studyforrest_t1_bold")
REFERENCES = Path(os.environ["F2S_DATA"], "references/studyforrest_t1_bold")
T1W, BOLD = (next(DATASET.rglob(f"*_{suffix}.nii.gz")) for suffix in ("T1w", "bold"))
LABELS = read_volume(REFERENCES / "bold_aal90_labels.nii.gz")


def timed(name: str, command: list[object], output: Path) -> None:
    shutil.rmtree(output, ignore_errors=True)  # and with it f2s's cache
    output.mkdir(parents=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    _, peak = measure(command)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"{name}: {seconds:.1f} CPU seconds, {peak:.0f} MB")


def score(labels: Path, series: np.ndarray) -> None:
    expected = pd.read_csv(REFERENCES / "bold_aal90_timeseries.tsv", sep="\t").to_numpy()
    r = [np.corrcoef(ours, theirs)[0, 1] for ours, theirs in zip(series.T, expected.T, strict=True)]
    print(
        f"  Dice {mean_dice(read_volume(labels).data, LABELS.data):.3f}; series' median r "
        f"{np.median(np.nan_to_num(r)):.3f}, with {np.isnan(r).sum()} regions n/a"
    )


def run_f2s(name: str, dataset: Path, output: Path) -> None:
    options = ["participant", "--denoise", "none", "--nprocs", 1]
    timed(name, [sys.executable, "-m", "f2s_bids_app", dataset, output, *options], output)
    series = pd.read_csv(next(output.glob("sub-*/func/*mean_timeseries.tsv")), sep="\t")
    score(next(output.glob("sub-*/func/*_dseg.nii.gz")), series.to_numpy())


def inject_motion() -> None:
    """Move every volume by ±3 mm and ±3° on each axis, on top of the person's own motion."""
    bold, random, errors = BoldImage(BOLD), np.random.default_rng(0), []
    realigner = Realigner(Volume(next(bold.volumes()), bold.affine))
    brain, found = world_points(LABELS), None
    for data in bold.volumes():
        turn, shift = random.choice([-3.0, 3.0], (2, 3))
        added = about(realigner.centre, Rotation.from_euler("xyz", turn, True).as_matrix(), shift)
        moved = undo_motion(Volume(data, bold.affine), np.linalg.inv(added))
        found, expected = realigner.locate(moved, found), added @ realigner.locate(data)
        gaps = apply_affine(found, brain) - apply_affine(expected, brain)
        errors.append(np.linalg.norm(gaps, axis=1))
    print(f"Injected motion: mean error {np.mean(errors):.3f} mm, largest {np.max(errors):.3f} mm")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--ants", metavar="PYTHON")
    arguments = parser.parse_args()
    output, without = arguments.scratch / "output", arguments.scratch / "without-t1w"

    run_f2s("f2s", DATASET, output)
    if arguments.ants:
        os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"
        images = template.DATA / "template_T1w.nii.gz", packaged.DATA / "atlas-AAL90_dseg.nii.gz"
        peer = Path(__file__).with_name("ants_peer.py")
        timed("ANTsPy", [arguments.ants, peer, *images, T1W, BOLD, output], output)
        score(output / "labels.nii.gz", np.loadtxt(output / "series.tsv"))
    if not without.exists():
        shutil.copytree(DATASET, without, ignore=shutil.ignore_patterns("anat"))
    run_f2s("f2s without the T1w", without, output)
    inject_motion()


if __name__ == "__main__":
    main()
