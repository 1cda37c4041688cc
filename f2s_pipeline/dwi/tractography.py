"""From a preprocessed diffusion scan and its labels to a connectome."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from f2s_pipeline import limits
from f2s_pipeline.atlas import grids
from f2s_pipeline.dwi import methods, tracking
from f2s_pipeline.dwi.connectome import SEARCH_RADIUS, Tally
from f2s_pipeline.dwi.gradients import require_usable
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import Metadata
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import volumes

_FITS = {
    methods.PROBABILISTIC: tracking.fit_probabilistic,
    methods.DETERMINISTIC: tracking.fit_deterministic,
}


@dataclass(frozen=True)
class Connectome:
    counts: np.ndarray  # (regions, regions), symmetric
    mean_lengths: np.ndarray  # in mm; NaN where there is no streamline
    assigned: float  # the share of the streamlines that join two regions
    settings: Metadata


def measure_connectome(
    scan: DiffusionScan,
    mask: Volume,
    labels: Volume,
    regions: int,
    *,
    method: str = methods.PROBABILISTIC,
    streamlines: int = methods.DEFAULT_STREAMLINES,
    seed: int = 0,
    threads: int = 1,
    keep: Callable[[Iterator[np.ndarray]], object] | None = None,
) -> Connectome:
    """`mask` and `labels`, from 1 to `regions`, may be on any grid in the scan's world.

    `keep` is given the streamlines, in world mm, as they come.
    """
    require_usable(scan.gradients)
    scan = scan.canonical()
    scan, inside = scan.cropped(grids.resample(mask, scan.shape, scan.affine) > 0.5)
    tracker, tally = _FITS[method](scan, inside, threads), Tally(labels, regions)

    def counted() -> Iterator[np.ndarray]:
        for batch in tracker.track(streamlines, seed, threads):
            tally.add(batch, tracker.step)
            yield from batch

    kept = counted()
    if keep:
        keep(kept)
    deque(kept, maxlen=0)
    if tally.assigned < limits.MIN_ASSIGNED:
        raise InputError(
            f"only {tally.assigned:.1%} of its streamlines join two regions, so it is too noisy "
            "to track or the labels do not fit it"
        )
    settings = {
        "TrackingMethod": method,
        "Streamlines": streamlines,
        "StepSize": round(tracker.step, 3),
        "LengthRange": tracking.LENGTHS,
        "SearchRadius": SEARCH_RADIUS,
    }
    return Connectome(tally.counts, tally.mean_lengths, tally.assigned, settings | tracker.settings)


def measure_coverage(mask: Volume, labels: Volume, in_view: np.ndarray) -> np.ndarray:
    """The share of each region that a streamline can reach, given the share that is in view."""
    inside = grids.resample(mask, labels.data.shape, labels.affine) > 0.5
    reached = volumes.grow(Volume(inside, labels.affine), SEARCH_RADIUS) & inside.any()
    covered, whole = (
        np.bincount(voxels, minlength=len(in_view) + 1)[1:]
        for voxels in (labels.data[reached], labels.data.ravel())
    )
    coverage = in_view * covered / whole.clip(min=1)
    if (enough := coverage >= limits.MIN_COVERAGE).mean() < limits.MIN_COVERAGE:
        raise InputError(f"only {enough.sum()} of {len(enough)} regions are in its view and mask")
    return coverage
