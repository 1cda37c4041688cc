"""The six graph measures, and bctpy's. The time printed leaves out imports and reading."""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.speed import jobs
from f2s_pipeline.evaluation.graph import MEASURES
from f2s_pipeline.io.tables import read_numbers


def ours(source: Path, _: Path, count: int) -> None:
    _time(lambda weights: [measure(weights) for measure in MEASURES.values()], source, count)


def bctpy(source: Path, _: Path, count: int) -> None:
    import bct

    def measure(weights: np.ndarray) -> list[np.ndarray]:
        return [
            bct.degrees_und(weights),
            bct.strengths_und(weights),
            bct.clustering_coef_wu(weights),
            bct.betweenness_wei(bct.invert(weights)),
            bct.efficiency_wei(weights, local=True),
            bct.efficiency_wei(weights),
        ]

    _time(measure, source, count)


def _time(measure: Callable[[np.ndarray], object], source: Path, count: int) -> None:
    matrices = [read_numbers(file).values for file in sorted(source.glob("*_sc.tsv"))[:count]]
    start = time.perf_counter()
    for matrix in matrices:
        measure(matrix / matrix.max())
    print(f"measures {1e3 * (time.perf_counter() - start):.1f} ms")


if __name__ == "__main__":
    jobs.run(globals())
