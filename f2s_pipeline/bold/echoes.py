"""Combine the echoes of a run, each weighted by its sensitivity to BOLD (Posse et al. 1999)."""

from collections.abc import Sequence

import numpy as np

_T2_STAR_SECONDS = (0.005, 0.3)


def echo_weights(means: np.ndarray, echo_times: Sequence[float]) -> np.ndarray:
    """Weights that sum to 1 over the first axis, from each echo's mean image."""
    times = np.reshape(echo_times, (-1,) + (1,) * (means.ndim - 1))
    signal = means.astype(float).clip(min=1e-6 * np.abs(means).max() + 1e-30)
    # A line through the logarithms, in which a late echo that has sunk into noise counts little.
    trust = signal**2 / (signal**2).sum(axis=0)
    offsets = times - (trust * times).sum(axis=0)
    decay = -(trust * offsets * np.log(signal)).sum(axis=0) / (trust * offsets**2).sum(axis=0)
    weights = times * np.exp(-times * decay.clip(1 / _T2_STAR_SECONDS[1], 1 / _T2_STAR_SECONDS[0]))
    return (weights / weights.sum(axis=0)).astype(np.float32)
