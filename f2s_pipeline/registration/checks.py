"""Tell a registration that has found the brain from one that has merely converged."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from nibabel.affines import from_matvec

from f2s_pipeline import limits
from f2s_pipeline.errors import InputError
from f2s_pipeline.registration.linear import Match

INTERIOR_MM = 8  # any ball fits the brain's outline, so only what is this far inside it is judged
LEAST_PEAK = 0.12
LEAST_PEAK_WITH_T1W = 0.16  # a stranger's brain can pass the lower mark
_ASIDE_MM = 8
_SCALES, _MOST_STRETCH = (0.65, 1.35), 1.4


@dataclass(frozen=True)
class Fit:
    transform: np.ndarray
    peak: float  # how much the local correlation falls when the image is pushed aside
    in_view: float  # the share of the brain
    least_peak: float = LEAST_PEAK

    @property
    def fault(self) -> str | None:
        largest, _, smallest = np.linalg.svd(self.transform[:3, :3], compute_uv=False)
        if self.peak < self.least_peak:
            return f"the best match scores {max(self.peak, 0):.2f}, and {self.least_peak} is needed"
        if self.in_view < limits.MIN_COVERAGE:
            return f"only {self.in_view:.0%} of the brain is in view"
        if smallest < _SCALES[0] or largest > min(_SCALES[1], _MOST_STRETCH * smallest):
            return f"its size would be {smallest:.2f} to {largest:.2f} times an adult brain's"
        return None


def judge(interior: Match, transform: np.ndarray, least_peak: float = LEAST_PEAK) -> Fit:
    """A right answer is a sharp peak. The height alone says little: it varies with contrast."""

    def correlation(shift: np.ndarray) -> float:
        shifted = transform @ from_matvec(np.eye(3), shift)
        return interior.score(shifted) / max(interior.in_view(shifted).mean(), 1e-9)

    aside = np.mean([correlation(_ASIDE_MM * axis) for axis in (*np.eye(3), *-np.eye(3))])
    peak = correlation(np.zeros(3)) - aside
    return Fit(transform, float(peak), float(interior.in_view(transform).mean()), least_peak)


def first_sound(attempts: Iterable[Fit], target: str, advice: str) -> Fit:
    """The first of `attempts` that passes. They are lazy, so a later one costs only if needed."""
    failed = []
    for fit in attempts:
        if not fit.fault:
            return fit
        failed.append(fit)
    fault = max(failed, key=lambda fit: fit.peak).fault
    raise InputError(f"could not be registered to {target} from any start: {fault}. {advice}")
