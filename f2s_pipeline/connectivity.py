"""What the model takes from a scan, and the arithmetic of connectivity matrices."""

from dataclasses import dataclass

import numpy as np

from f2s_pipeline import limits
from f2s_pipeline.errors import InputError


@dataclass(frozen=True)
class Scan:
    """One fMRI run, reduced to regions. A missing region is NaN throughout."""

    fc: np.ndarray  # (regions, regions), Pearson's r
    series: np.ndarray | None = None  # (volumes, regions)
    denoise: str | None = None
    seconds: float | None = None

    @classmethod
    def from_series(cls, series: np.ndarray) -> "Scan":
        return cls(correlate(series), series)

    @property
    def missing(self) -> np.ndarray:
        return np.isnan(np.diag(self.fc))

    def require_regions(self, count: int) -> None:
        if len(self.fc) != count:
            raise InputError(f"has {len(self.fc)} regions where {count} are expected")
        if self.missing.mean() > 1 - limits.MIN_COVERAGE:
            raise InputError(f"{self.missing.sum()} of {count} regions are missing or constant")


def standardise(series: np.ndarray) -> np.ndarray:
    """Z-score each column. One that is constant, to rounding, becomes NaN."""
    spread = series.std(axis=0)
    varies = spread > 1e-10 * np.abs(series).max(axis=0)
    return (series - series.mean(axis=0)) / np.where(varies, spread, np.nan)


def correlate(series: np.ndarray) -> np.ndarray:
    """Pearson's r between the columns of (volumes, regions)."""
    scores = standardise(series)
    return (scores.T @ scores / len(scores)).clip(-1, 1)


def to_edges(matrices: np.ndarray) -> np.ndarray:
    """(..., regions, regions) to the upper triangle, (..., edges)."""
    rows, columns = np.triu_indices(matrices.shape[-1], 1)
    return matrices[..., rows, columns]


def count_regions(edges: int) -> int:
    return round((1 + (1 + 8 * edges) ** 0.5) / 2)


def to_matrix(edges: np.ndarray) -> np.ndarray:
    """(..., edges) to symmetric matrices with a zero diagonal."""
    regions = count_regions(edges.shape[-1])
    rows, columns = np.triu_indices(regions, 1)
    matrices = np.zeros((*edges.shape[:-1], regions, regions), edges.dtype)
    matrices[..., rows, columns] = matrices[..., columns, rows] = edges
    return matrices


def shares(edges: np.ndarray) -> np.ndarray:
    """Each edge as a share of the person's measured streamlines."""
    edges = np.asarray(edges, np.float64)
    return edges / np.nansum(edges, axis=-1, keepdims=True)
