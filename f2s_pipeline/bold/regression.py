"""Linear regression of nuisance signals."""

import numpy as np

from f2s_pipeline.connectivity import standardise

DRIFT_CUTOFF_SECONDS = 128  # as in fMRIPrep


def cosine_drifts(volumes: int, repetition_time: float) -> np.ndarray:
    """The discrete cosines that are slower than the cut-off: (volumes, drifts)."""
    count = min(int(2 * volumes * repetition_time / DRIFT_CUTOFF_SECONDS), volumes - 1)
    return np.cos(np.pi / volumes * np.outer(np.arange(volumes) + 0.5, np.arange(1, count + 1)))


def orthonormal_basis(regressors: np.ndarray) -> np.ndarray:
    """A basis for the centred regressors. Constant and redundant ones add nothing to it."""
    vectors, sizes, _ = np.linalg.svd(np.nan_to_num(standardise(regressors)), full_matrices=False)
    return vectors[:, sizes > 1e-10 * sizes.max(initial=0)]


def regress_out(series: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """What the basis leaves of each column. Columns keep their means."""
    return series - basis @ (basis.T @ (series - series.mean(axis=0)))
