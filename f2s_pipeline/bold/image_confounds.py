"""Confounds estimated from the image itself, for runs that come with none."""

import numpy as np

from f2s_pipeline.bold.modulator import Signals
from f2s_pipeline.bold.regression import cosine_drifts, orthonormal_basis, regress_out
from f2s_pipeline.connectivity import standardise

COMPONENTS = 5
DUMMY_WINDOW = 50  # the first volumes, among which dummy scans stand out


def estimate_confounds(signals: Signals, repetition_time: float | None) -> dict[str, np.ndarray]:
    """Columns under fMRIPrep's names. Motion cannot be had from an image that is realigned."""
    volumes = len(signals.regions)
    dummies = count_dummy_scans(signals.tissues["global_signal"])
    columns = dict(signals.tissues)
    columns["dvars"] = dvars(signals.brain_voxels)
    columns["std_dvars"] = standardised_dvars(signals.brain_voxels)
    for index in range(dummies):
        columns[f"non_steady_state_outlier{index:02}"] = 1.0 * (np.arange(volumes) == index)
    if repetition_time and signals.noise_voxels.size:
        components = compcor(signals.noise_voxels[dummies:], repetition_time)
        for index, component in enumerate(components.T):
            columns[f"a_comp_cor_{index:02}"] = np.pad(component, (dummies, 0))
    return columns


def count_dummy_scans(global_signal: np.ndarray) -> int:
    """How many leading volumes are too bright for a steady state (modified z-score over 3.5)."""
    start = global_signal[:DUMMY_WINDOW]
    excess = start - np.median(start)
    return int(np.argmin(0.6745 * excess > 3.5 * np.median(np.abs(excess))))


def dvars(voxels: np.ndarray) -> np.ndarray:
    """The change between volumes, on a scale where the brain's median is 1000, as in fMRIPrep."""
    return 1000 * _change(voxels) / (abs(np.median(voxels)) or 1000)


def standardised_dvars(voxels: np.ndarray) -> np.ndarray:
    """The change between volumes, over what each voxel's robust spread and memory predict."""
    lower, upper = np.percentile(voxels, [25, 75], axis=0)
    scores = np.nan_to_num(standardise(voxels))
    memory = (scores[1:] * scores[:-1]).sum(axis=0) / len(scores)
    expected = np.mean((upper - lower) / 1.349 * np.sqrt(2 * (1 - memory)))
    return _change(voxels) / max(expected, np.finfo(float).tiny)


def compcor(voxels: np.ndarray, repetition_time: float) -> np.ndarray:
    """The leading principal components of noise voxels, once their drifts are removed."""
    drifts = orthonormal_basis(cosine_drifts(len(voxels), repetition_time))
    scores = np.nan_to_num(standardise(regress_out(voxels.astype(np.float64), drifts)))
    if len(scores) <= scores.shape[1]:
        return np.linalg.eigh(scores @ scores.T).eigenvectors[:, : -COMPONENTS - 1 : -1]
    return scores @ np.linalg.eigh(scores.T @ scores).eigenvectors[:, : -COMPONENTS - 1 : -1]


def _change(voxels: np.ndarray) -> np.ndarray:
    return np.r_[np.nan, np.sqrt(np.mean(np.diff(voxels, axis=0) ** 2, axis=1))]
