"""Score tractography on two real scans against MRtrix's connectomes, and time it.

Usage: python benchmarks/tractography.py SCRATCH_DIR {agreement,raw,speed,mrtrix}...
F2S_DATA names the real data. mrtrix needs MRtrix 3 on the PATH. Everything runs on one thread.
"""

import argparse
import os
import sys
from dataclasses import astuple
from pathlib import Path

import nibabel as nib
import numpy as np
from raw import timed

from f2s_pipeline import naming
from f2s_pipeline.connectivity import to_edges
from f2s_pipeline.dwi.gradients import bvec_axes
from f2s_pipeline.dwi.methods import DEFAULT_STREAMLINES, METHODS
from f2s_pipeline.io.diffusion import DiffusionFiles
from f2s_pipeline.io.files import read_json
from f2s_pipeline.io.tables import read_numbers

DATA, SCANS = Path(os.environ["F2S_DATA"]), ("philips_dwi32", "prisma_dwi20_sagittal")
_TRACK = """import sys
from f2s_workflows.interfaces import Tractography
dwi, bvec, bval, mask, labels, method, count, seed, folder = sys.argv[1:]
Tractography(dwi=dwi, bvec=bvec, bval=bval, mask=mask, labels=labels, method=method,
             streamlines=int(count), seed=int(seed)).run(cwd=folder)"""


def beside(image: Path) -> DiffusionFiles:
    return DiffusionFiles(
        image, *(image.with_name(naming.stem(image) + e) for e in (".bvec", ".bval"))
    )


def files_of(scan: str) -> DiffusionFiles:
    return beside(next((DATA / "images" / scan).rglob("*_dwi.nii.gz")))


def mask_and_labels(scan: str) -> list[Path]:
    return [DATA / "references" / scan / f"dwi_{name}.nii.gz" for name in ("mask", "aal90_labels")]


def reference(scan: str) -> np.ndarray:
    return np.loadtxt(DATA / "references" / scan / "dwi_aal90_counts.csv", delimiter=",")


def counts_in(folder: Path) -> np.ndarray:
    return read_numbers(next(folder.glob(f"*_{naming.EMPIRICAL}"))).values


def correlate(one: np.ndarray, other: np.ndarray) -> str:
    """Pearson's r of the square-root counts, on the edges that both have."""
    edges = np.sqrt(to_edges(np.array([one, other])))
    return f"{np.corrcoef(edges[:, np.isfinite(edges).all(axis=0)])[0, 1]:.3f}"


def track(
    scan: str,
    output: Path,
    count: int = DEFAULT_STREAMLINES,
    seed: int = 0,
    method: str = METHODS[0],
    files: DiffusionFiles | None = None,
) -> np.ndarray:
    """The whole interface, from starting Python to the written matrix."""
    words = [*astuple(files or files_of(scan)), *mask_and_labels(scan), method, count, seed, output]
    timed(f"{scan}, {count:,} {method}", [sys.executable, "-c", _TRACK, *words], output)
    counts = counts_in(output)
    print(f"  r with MRtrix {correlate(counts, reference(scan))}")
    return counts


def restore_in_other_order(scan: str, folder: Path) -> DiffusionFiles:
    original, files = files_of(scan), beside(folder / "reordered.nii")
    image = nib.load(original.image).as_reoriented(np.array([[2, -1], [0, 1], [1, 1]]))
    nib.save(image, files.image)
    gradients = original.read_gradients()
    np.savetxt(files.directions, (gradients.directions @ bvec_axes(image.affine)).T)
    np.savetxt(str(files.bval), gradients.bvals[None])
    return files


def agreement(scratch: Path) -> None:
    for scan in SCANS:
        first, second = (track(scan, scratch / "output", seed=seed) for seed in (0, 1))
        print(f"  r between two seeds {correlate(first, second)}")
        reordered = track(scan, scratch / "output", files=restore_in_other_order(scan, scratch))
        print(f"  r between two axis orders {correlate(first, reordered)}")
        track(scan, scratch / "output", method=METHODS[1])


def raw(scratch: Path) -> None:
    for scan in SCANS:
        words = [DATA / "images" / scan, scratch / scan, "participant", "--tractography"]
        timed(scan, [sys.executable, "-m", "f2s_bids_app", *words, "--nprocs", 1], scratch / scan)
        folder = scratch / scan / "sub-01/dwi"
        about = read_json(next(folder.glob("*empiricalSC_relmat.json")))
        print(" ", {key: about[key] for key in ("AssignedShare", "GradientCoherence")})
        for other in SCANS:
            print(f"  r with MRtrix's {other} {correlate(counts_in(folder), reference(other))}")


def speed(scratch: Path) -> None:
    for count in (100_000, 1_000_000):
        track(SCANS[0], scratch / "output", count)


def mrtrix(scratch: Path, scan: str = SCANS[0], count: int = 100_000) -> None:
    """The recipe of the references."""
    files, (mask, labels) = files_of(scan), mask_and_labels(scan)
    dwi, response, fod, tracks, counts = (
        scratch / name for name in ("dwi.mif", "response.txt", "fod.mif", "all.tck", "counts.csv")
    )
    fit, lengths = ["-mask", mask, "-lmax", 6], ["-minlength", 10, "-maxlength", 250]
    for command in (
        ["mrconvert", files.image, dwi, "-fslgrad", files.directions, files.bval],
        ["dwi2response", "tournier", dwi, response, *fit, "-scratch", scratch],
        ["dwi2fod", "csd", dwi, response, fod, *fit],
        ["tckgen", fod, tracks, "-seed_image", mask, "-mask", mask, "-select", count, *lengths],
        ["tck2connectome", tracks, labels, counts, "-symmetric", "-zero_diagonal"],
    ):
        timed(str(command[0]), [*command, "-nthreads", 0, "-force"], scratch / "output")
    print(f"  r with its reference {correlate(np.loadtxt(counts, delimiter=','), reference(scan))}")


def main() -> None:
    parts = {part.__name__: part for part in (agreement, raw, speed, mrtrix)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    for part in arguments.parts:
        parts[part](arguments.scratch.absolute())


if __name__ == "__main__":
    main()
