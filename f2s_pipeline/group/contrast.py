"""The paper's section 3.4: how two groups' connectomes differ, with corrected p-values."""

import math
from dataclasses import dataclass

import numpy as np

from f2s_pipeline.cohort import fill_unmeasured
from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.errors import InputError

TOP_EDGES, TOP_SHARES = 10, (0.1, 0.2)
_BATCH = 250


@dataclass(frozen=True)
class Contrast:
    """The first group less the second, adjusted for covariates."""

    people: tuple[int, int]
    difference: np.ndarray  # (edges,), in shares
    t: np.ndarray
    p: np.ndarray  # corrected over edges
    strength_p: np.ndarray  # (regions,), of a region's summed edges, corrected over regions

    @property
    def change(self) -> np.ndarray:
        """Each region's summed absolute difference."""
        return to_matrix(np.abs(self.difference)).sum(axis=1)

    def top_regions(self, share: float) -> np.ndarray:
        return np.argsort(-self.change, kind="stable")[: math.ceil(share * len(self.change) - 1e-9)]

    def top_edges(self, sign: int) -> np.ndarray:
        """The most raised (1) or lowered (−1)."""
        order = np.argsort(-sign * self.difference, kind="stable")[:TOP_EDGES]
        return order[sign * self.difference[order] > 0]


def contrast(
    shares: np.ndarray, first: np.ndarray, covariates: np.ndarray, permutations: int, seed: int
) -> Contrast:
    """`shares` is (people, edges), `first` marks one group, and `covariates` is (people, any)."""
    shares, random = fill_unmeasured(shares), np.random.default_rng(seed)
    nuisance = _basis(np.column_stack([np.ones(len(first)), covariates]))
    effect = first - nuisance @ (nuisance.T @ first)
    if effect @ effect < 1e-6:
        raise InputError("the covariates fully determine who is in which group")
    if len(first) - nuisance.shape[1] < 3:
        raise InputError(f"{len(first)} people are too few for these covariates")
    basis = np.column_stack([effect / np.linalg.norm(effect), nuisance])
    orders = random.permuted(np.tile(np.arange(len(first)), (permutations, 1)), axis=1)
    strengths = np.array([to_matrix(row).sum(axis=1) for row in shares])
    # Square roots keep one person's large count on a weak edge from deciding the test.
    t, p = permutation_test(np.sqrt(shares), basis, orders)
    return Contrast(
        people=(int(first.sum()), int((~first).sum())),
        difference=effect @ shares / (effect @ effect),
        t=t,
        p=p,
        strength_p=permutation_test(strengths, basis, orders)[1],
    )


def permutation_test(
    values: np.ndarray, basis: np.ndarray, orders: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's t for the first of an orthonormal design's regressors, and its two-sided p.

    The other regressors' residuals are permuted (Freedman and Lane), and each t is compared with
    the largest of each permutation, which controls the family-wise error.
    """
    residuals = values - basis[:, 1:] @ (basis[:, 1:].T @ values)
    length = np.linalg.norm(residuals, axis=0)
    varies = length > 1e-9 * np.linalg.norm(values, axis=0)
    residuals = (residuals / np.where(varies, length, np.inf)).astype(np.float32)
    freedom, regressors = len(basis) - basis.shape[1], basis.T.astype(np.float32)

    def statistic(batch: np.ndarray) -> np.ndarray:
        fitted = [regressor[batch] @ residuals for regressor in regressors]
        left = 1 - sum(np.square(part) for part in fitted)
        return fitted[0] * np.sqrt(freedom / np.maximum(left, 1e-6))

    t = statistic(np.arange(len(basis))[None])[0]
    batches = np.array_split(orders, math.ceil(len(orders) / _BATCH))
    largest = np.sort(np.concatenate([np.abs(statistic(batch)).max(axis=1) for batch in batches]))
    as_large = len(largest) - np.searchsorted(largest, np.abs(t) * (1 - 1e-3))  # ties count
    return t.astype(np.float64), (1 + as_large) / (1 + len(largest))


def overlap(one: Contrast, other: Contrast) -> dict[str, str]:
    """How far two contrasts agree."""
    lists = {
        f"Top {share:.0%} of regions": [found.top_regions(share) for found in (one, other)]
        for share in TOP_SHARES
    }
    for sign, word in ((1, "raised"), (-1, "lowered")):
        lists[f"Most {word} connections"] = [found.top_edges(sign) for found in (one, other)]
    shared = {
        name: f"{len(np.intersect1d(ours, theirs))} of {len(ours)}"
        for name, (ours, theirs) in lists.items()
    }
    r = np.corrcoef(one.difference, other.difference)[0, 1]
    return shared | {"Correlation of the differences": f"{r:.2f}"}


def _basis(columns: np.ndarray) -> np.ndarray:
    scaled = columns / np.linalg.norm(columns, axis=0).clip(min=1e-300)
    vectors, sizes, _ = np.linalg.svd(scaled, full_matrices=False)
    return vectors[:, sizes > 1e-9]
