"""Check a gradient table against its image (Jeurissen et al. 2014).

A flipped or swapped axis leaves FA as it is, but turns the fibres off their bundles' course, so
that streamlines end early.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage

from f2s_pipeline.dwi.gradients import voxel_axes
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.dwi.tensor import Tensors, fit_tensors
from f2s_pipeline.errors import InputError

# Ratios of mean lengths. On real scans the right table leads its best rival by 1.5 or more, and
# the median one by 1.7; with its volumes shuffled, no arrangement leads the median by 1.3.
_CLEARLY_BETTER, _STANDS_OUT = 1.15, 1.35
_ENOUGH_TO_DECIDE = 12  # directions
_FOREIGN = "check that it is this scan's, with the volumes in the same order"
_SMOOTHING_MM, _SEEDS, _STEPS = 2, 3000, 40
_SEED_FA, _STOP_FA, _STOP_COSINE = 0.3, 0.2, np.cos(np.radians(35))
# Negating all three axes changes nothing, so these are all 24. The first is the table as it is.
_REMEDIES = [
    np.diag(signs) @ np.eye(3)[list(order)]
    for order in permutations(range(3))
    for signs in ((1, 1, 1), (-1, 1, 1), (1, -1, 1), (1, 1, -1))
]


def check_gradients(scan: DiffusionScan, mask: np.ndarray, table_axes: np.ndarray) -> float:
    """Return the table's coherence over its best rival's, or refuse it and name the fix.

    The columns of `table_axes` are the world directions of the x, y and z in the table's file.
    """
    (scan, mask), sizes = scan.cropped(mask), voxel_sizes(scan.affine)
    b0, weighted = (
        scan.mean(kind)[mask].mean() for kind in (scan.gradients.b0, ~scan.gradients.b0)
    )
    if b0 <= weighted:
        raise InputError(f"its image is no brighter in the b0 volumes than in the rest; {_FOREIGN}")
    smooth = ndimage.gaussian_filter(scan.data, _SMOOTHING_MM / sizes, axes=(0, 1, 2), truncate=2)
    tensors = fit_tensors(replace(scan, data=smooth), mask)
    to_voxels = voxel_axes(scan.affine).T @ table_axes
    seeds = np.argwhere(tensors.fa > _SEED_FA)
    if not len(seeds):
        raise InputError(f"gives no anisotropic voxel in its image; {_FOREIGN}")
    seeds = seeds[:: len(seeds) // _SEEDS + 1]
    stride = np.diag(np.cbrt(sizes.prod()) / sizes) @ to_voxels
    lengths = np.array([_reach(tensors, seeds, stride @ fix @ to_voxels.T) for fix in _REMEDIES])
    gain, decided = lengths.max() / lengths[0], lengths.max() > _STANDS_OUT * np.median(lengths)
    if not decided and scan.gradients.distinct >= _ENOUGH_TO_DECIDE:
        raise InputError(f"gives no coherent fibres in its image, with any axes; {_FOREIGN}")
    if decided and gain > _CLEARLY_BETTER:
        raise InputError(
            f"does not fit its image: fibres run {gain - 1:.0%} farther if you "
            f"{_describe(_REMEDIES[lengths.argmax()])}"
        )
    return float(lengths[0] / lengths[1:].max())


def _reach(tensors: Tensors, seeds: np.ndarray, stride: np.ndarray) -> float:
    """The mean number of points in a streamline, when `stride` turns a direction into a step."""
    heading = tensors.directions[tuple(seeds.T)]
    points, heading = np.vstack([seeds, seeds]), np.vstack([heading, -heading])
    total, last = len(seeds), np.array(tensors.fa.shape) - 1
    for _ in range(_STEPS):
        points = points + heading @ stride.T
        nearest = points.round().astype(int)
        voxels = tuple(nearest.clip(0, last).T)
        cosine = np.einsum("pi,pi->p", tensors.directions[voxels], heading)
        alive = (np.abs(cosine) > _STOP_COSINE) & (tensors.fa[voxels] > _STOP_FA)
        alive &= ((nearest >= 0) & (nearest <= last)).all(axis=1)
        points = points[alive]
        heading = (tensors.directions[voxels] * np.sign(cosine)[:, None])[alive]
        total += len(points)
    return total / len(seeds)


def _describe(fix: np.ndarray) -> str:
    order = ["xyz"[axis] for axis in np.abs(fix).argmax(axis=1)]
    reorder = [f"put its axes in the order {', '.join(order)}"] * (order != list("xyz"))
    negate = [f"negate its {axis}" for axis, row in zip("xyz", fix, strict=True) if row.sum() < 0]
    return ", and then ".join(reorder + negate)
