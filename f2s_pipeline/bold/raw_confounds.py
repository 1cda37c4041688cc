"""A raw run's confounds, under fMRIPrep's column names."""

import numpy as np

from f2s_pipeline.bold.denoise import MOTION, TISSUES, Columns, expanded
from f2s_pipeline.bold.regression import cosine_drifts

_HEAD_RADIUS_MM = 50  # Power et al. 2012

UNITS = {name: "mm" if name.startswith("trans") else "rad" for name in MOTION} | {
    "framewise_displacement": "mm"
}


def framewise_displacement(motion: np.ndarray) -> np.ndarray:
    """From (volumes, 6) shifts in mm and turns in radians. The first volume has none."""
    return np.abs(np.diff(motion, axis=0, prepend=np.nan)) @ np.repeat([1, _HEAD_RADIUS_MM], 3)


def complete_confounds(
    motion: np.ndarray, from_image: Columns, repetition_time: float | None
) -> dict[str, np.ndarray]:
    """Add motion, derivatives, squares and drifts to what the realigned image gave."""
    columns = {**from_image, **dict(zip(MOTION, motion.T, strict=True))}
    for name in ("global_signal", *TISSUES, *MOTION):
        columns |= expanded(columns, name) if name in columns else {}
    columns["framewise_displacement"] = framewise_displacement(motion)
    if repetition_time:
        drifts = cosine_drifts(len(motion), repetition_time).T
        columns |= {f"cosine{index:02}": drift for index, drift in enumerate(drifts)}
    return columns
