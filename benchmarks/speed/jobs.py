"""What the jobs share. A job is a function of its input folder, its output folder and a size."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

EPOCHS = 10  # no more than the preset's patience, so that every size trains for as many
REPETITION_TIME = 2.0


def run(jobs: dict[str, Any]) -> None:
    name, source, output, size = sys.argv[1:]
    jobs[name](Path(source), Path(output), int(size))


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    """The median time, after a first call that is not counted."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])


def one(folder: Path, pattern: str) -> Path:
    (path,) = folder.rglob(pattern)
    return path


def series_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*_timeseries.tsv"))


def preprocessed_run(dataset: Path) -> dict[str, Any]:
    return {
        "bold": one(dataset, "*_bold.nii.gz"),
        "mask": one(dataset, "*_mask.nii.gz"),
        "confounds": one(dataset, "*_timeseries.tsv"),
        "repetition_time": REPETITION_TIME,
    }


def diffusion_scan(dataset: Path) -> dict[str, Path]:
    endings = {"dwi": "nii.gz", "bvec": "bvec", "bval": "bval"}
    return {name: one(dataset, f"*_dwi.{ending}") for name, ending in endings.items()}
