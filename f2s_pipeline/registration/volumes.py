"""Smoothing and interpolating volumes, in millimetres and world coordinates."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage

from f2s_pipeline.io.images import Volume


def shrink(image: Volume, voxel_mm: float) -> Volume:
    """Finite float32 means of whole blocks of voxels, each no larger than about `voxel_mm`."""
    factors = (1.1 * voxel_mm / voxel_sizes(image.affine)).astype(int).clip(1, image.data.shape)
    data = image.data
    for axis, factor in enumerate(factors):
        rows = data.swapaxes(0, axis)
        total = rows[factor - 1 :: factor].astype(np.float32)
        for first in range(factor - 1):
            total += rows[first::factor][: len(total)]
        data = total.swapaxes(0, axis)
    data = np.nan_to_num(data / np.float32(factors.prod()), posinf=0, neginf=0)
    affine = image.affine @ from_matvec(np.diag(1.0 * factors), (factors - 1) / 2)
    return Volume(np.ascontiguousarray(data), affine)


def smooth(image: Volume, sigma_mm: float) -> Volume:
    sigma = sigma_mm / voxel_sizes(image.affine)
    data = ndimage.gaussian_filter(image.data, sigma, output=np.float32, mode="nearest", truncate=3)
    return Volume(data, image.affine)


def grow(mask: Volume, mm: float) -> np.ndarray:
    """The mask with a margin; a negative one is taken off it."""
    sizes = voxel_sizes(mask.affine)
    if mm < 0:
        return ndimage.distance_transform_edt(mask.data, sizes) > -mm
    return ndimage.distance_transform_edt(~mask.data, sizes) <= mm


def interpolate(image: Volume, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Trilinear values on a grid whose `affine` leads to the image's world; 0 outside it."""
    to_image = np.linalg.solve(image.affine, affine)[:3]
    return ndimage.affine_transform(
        image.data, to_image, output_shape=shape, output=np.float32, order=1, mode="grid-constant"
    )


def world_points(mask: Volume) -> np.ndarray:
    """(points, 3): where the non-zero voxels are."""
    return apply_affine(mask.affine, np.argwhere(mask.data))


def in_view(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Which of (points, 3) voxel coordinates lie inside a grid."""
    extent = np.array(shape)
    return (np.abs(voxels - (extent - 1) / 2) <= extent / 2).all(axis=-1)


def values_and_slopes(data: np.ndarray, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trilinear values at (3, points) voxel coordinates, and their exact (3, points) gradient.

    Past its edges the array continues unchanged.
    """
    last = np.array(data.shape, np.float32)[:, None] - 1
    inside = voxels.clip(0, last)
    corner = np.minimum(np.floor(inside), last - 1)
    x, y, z = inside - corner
    strides = np.array([data.shape[1] * data.shape[2], data.shape[2], 1])
    offsets = np.tensordot(strides, np.indices((2, 2, 2)), 1)
    cube = data.take(offsets[..., None] + strides @ corner.astype(np.intp))

    def between(pair: np.ndarray, share: np.ndarray) -> np.ndarray:
        return pair[0] + share * (pair[1] - pair[0])

    square = between(cube, x)
    line = between(square, y)
    slopes = [
        between(between(cube[1] - cube[0], y), z),
        between(square[1] - square[0], z),
        line[1] - line[0],
    ]
    return between(line, z), np.array(slopes) * (inside == voxels)
