"""Choose a strategy's regressors and volumes, and clean region series with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from f2s_pipeline import limits
from f2s_pipeline.bold.regression import cosine_drifts, orthonormal_basis, regress_out
from f2s_pipeline.bold.strategies import Strategy
from f2s_pipeline.errors import InputError, Unsuitable

Columns = Mapping[str, np.ndarray]

MOTION = ("trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z")
TISSUES = ("white_matter", "csf")
SCRUB_THRESHOLDS = {"framewise_displacement": 0.5, "std_dvars": 1.5}
SHORTEST_SEGMENT = 5


@dataclass(frozen=True)
class Design:
    """What to regress out, and which volumes to keep."""

    regressors: dict[str, np.ndarray]
    keep: np.ndarray
    censored_by: tuple[str, ...] = ()


def choose_design(
    confounds: Columns,
    strategy: Strategy,
    repetition_time: float,
    *,
    components: Sequence[str] = (),
    from_image: bool = False,
) -> Design:
    """Pick a strategy's columns. Confounds `from_image` lack motion, so it is left out."""
    regressors: dict[str, np.ndarray] = {}
    for name in () if from_image else MOTION:
        regressors |= expanded(confounds, name)
    for name in TISSUES if strategy.tissue_signals else ():
        if name in confounds or not from_image:
            expand = strategy.expand_tissue_signals
            regressors |= expanded(confounds, name) if expand else {name: confounds[name]}
    if strategy.compcor:
        if not components:
            raise InputError("has no CompCor components from white matter and CSF together")
        regressors |= {name: confounds[name] for name in components}
    if not regressors:
        raise InputError("covers neither deep white matter nor the ventricles")
    if strategy.global_signal:
        regressors["global_signal"] = confounds["global_signal"]

    volumes = len(next(iter(regressors.values())))
    drifts = {name: confounds[name] for name in confounds if name.startswith("cosine")}
    computed = cosine_drifts(volumes, repetition_time).T
    regressors |= drifts or {f"cosine{index:02}": drift for index, drift in enumerate(computed)}

    censored_by = [name for name in confounds if name.startswith("non_steady_state")]
    keep = np.ones(volumes, bool)
    for name in censored_by:
        keep &= confounds[name] == 0
    if strategy.scrub:
        measures = [name for name in SCRUB_THRESHOLDS if name in confounds or not from_image]
        moved = np.any([confounds[name] > SCRUB_THRESHOLDS[name] for name in measures], axis=0)
        keep &= _without_short_segments(~moved)
        censored_by += measures
    return Design(regressors, keep, tuple(censored_by))


def clean(series: np.ndarray, design: Design, repetition_time: float | None) -> np.ndarray:
    """Drop the censored volumes, then regress. Nothing is interpolated, so no spike can leak."""
    kept = int(design.keep.sum())
    left = f"{kept} of {len(series)} volumes are usable"
    if repetition_time and (seconds := kept * repetition_time) < limits.MIN_SECONDS:
        raise Unsuitable(f"too short: {left} ({seconds:.0f} s); {limits.MIN_SECONDS} s are needed")
    basis = np.empty((kept, 0))
    if design.regressors and kept > 2:
        columns = np.column_stack(list(design.regressors.values()))
        for row in (1, 0):  # a column may start with n/a, and then its change starts with two
            columns[row] = np.where(np.isnan(columns[row]), columns[row + 1], columns[row])
        basis = orthonormal_basis(columns[design.keep])
    if (freedom := kept - 1 - basis.shape[1]) < limits.MIN_DEGREES_OF_FREEDOM:
        raise Unsuitable(
            f"too short: {left}, and {len(design.regressors)} regressors leave {max(freedom, 0)} "
            f"degrees of freedom; {limits.MIN_DEGREES_OF_FREEDOM} are needed"
        )
    return regress_out(series[design.keep], basis)


def expanded(confounds: Columns, name: str) -> dict[str, np.ndarray]:
    """A signal, its change and their squares: the table's own where it has them."""
    signal = confounds[name]
    change = np.diff(signal, prepend=np.nan)
    terms = {
        name: signal,
        f"{name}_derivative1": change,
        f"{name}_power2": signal**2,
        f"{name}_derivative1_power2": change**2,
    }
    return terms | {term: confounds[term] for term in terms if term in confounds}


def _without_short_segments(keep: np.ndarray) -> np.ndarray:
    segment = np.cumsum(~keep)
    return keep & (np.bincount(segment, keep)[segment] >= SHORTEST_SEGMENT)
