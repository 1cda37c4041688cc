"""Nearest-neighbour lookups between voxel grids, by world coordinates."""

import numpy as np

from f2s_pipeline.io.images import Volume

# Halfway points round up in the source's grid, so the target's storage order changes nothing.
_HALF = 0.5 + 1e-4


def nearest_voxels(source: Volume, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """For each voxel of a grid, the flat index of the nearest voxel of `source`; -1 outside it."""
    to_source = np.linalg.solve(source.affine, affine)
    i, j, k = np.ogrid[: shape[0], : shape[1], : shape[2]]
    flat, inside = np.zeros(shape, np.int32), np.ones(shape, bool)
    for (a, b, c, offset), size in zip(to_source[:3], source.data.shape, strict=True):
        position = np.floor(a * i + b * j + (c * k + offset + _HALF))
        inside &= (position >= 0) & (position < size)
        flat = flat * size + position.clip(0, size - 1).astype(np.int32)
    return np.where(inside, flat, -1)


def resample(source: Volume, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """The values of `source` on another grid; 0 outside it."""
    if source.data.shape == shape and np.allclose(source.affine, affine):
        return source.data
    return np.append(source.data, source.data.dtype.type(0))[nearest_voxels(source, shape, affine)]


def share_in_view(
    labels: Volume, count: int, shape: tuple[int, ...], affine: np.ndarray
) -> np.ndarray:
    """The share of each of `count` regions that lies inside a grid's field of view."""
    voxels = np.nonzero(labels.data)
    to_grid = np.linalg.solve(affine, labels.affine)
    position = to_grid[:3, :3] @ np.array(voxels) + to_grid[:3, 3:]
    extent = np.array(shape)[:, None]
    inside = (np.abs(position - (extent - 1) / 2) <= extent / 2 + 1e-4).all(axis=0)
    region = labels.data[voxels]
    seen, whole = (np.bincount(region, weights, count + 1)[1:] for weights in (inside, None))
    return seen / whole.clip(min=1)
