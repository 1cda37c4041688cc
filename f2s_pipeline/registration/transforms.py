"""Maps between world coordinates. A linear one is a 4 × 4 matrix."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from f2s_pipeline.io.images import Volume

RIGID, SIMILARITY, AFFINE = 6, 7, 12  # degrees of freedom
_HEAD_RADIUS = 60


def generators(freedom: int, centre: np.ndarray) -> np.ndarray:
    """(freedom, 4, 4): the elementary motions, each of which moves a head by about 1 mm.

    They are three shifts, three turns, a scaling and five shears. A transform is the matrix
    exponential of a weighted sum of them.
    """
    turns = [np.cross(np.eye(3), axis) for axis in np.eye(3)]
    shears = [*np.abs(turns), np.diag([1, -1, 0]), np.diag([0, 1, -1])]
    linear = np.array([*turns, np.eye(3), *shears]) / _HEAD_RADIUS
    motions = np.zeros((AFFINE, 4, 4))
    motions[:3, :3, 3] = np.eye(3)
    motions[3:, :3, :3], motions[3:, :3, 3] = linear, -linear @ centre
    return motions[:freedom]


def about(centre: np.ndarray, linear: np.ndarray, shift: np.ndarray | float = 0) -> np.ndarray:
    """Apply a 3 × 3 matrix about `centre`, then shift."""
    return from_matvec(linear, centre + shift - linear @ centre)


def nearest_rigid(transform: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The rigid transform that turns as this one does, and takes `centre` to the same place."""
    left, _, right = np.linalg.svd(transform[:3, :3])
    return about(centre, left @ right, apply_affine(transform, centre) - centre)


def motion_parameters(transforms: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """(volumes, 6): the shift of `centre` in mm, then turns about x, y and z in radians."""
    shifts = transforms[:, :3, :3] @ centre + transforms[:, :3, 3] - centre
    return np.c_[shifts, Rotation.from_matrix(transforms[:, :3, :3]).as_euler("xyz")]


def largest_gap(first: np.ndarray, second: np.ndarray, points: np.ndarray) -> float:
    """How far apart, at most, two transforms put the same (points, 3)."""
    gaps = apply_affine(first, points) - apply_affine(second, points)
    return float(np.linalg.norm(gaps, axis=1).max())


@dataclass(frozen=True)
class Warp:
    """From a scan's world coordinates to the template's: an affine, then a displacement."""

    affine: np.ndarray
    # (3, x, y, z) in mm, at the place where the affine leads; and its voxel-to-world affine.
    displacement: np.ndarray = field(default_factory=lambda: np.zeros((3, 1, 1, 1)))
    grid: np.ndarray = field(default_factory=lambda: np.eye(4))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(points, 3) in the scan to the same in the template."""
        moved = apply_affine(self.affine, points)
        voxels = apply_affine(np.linalg.inv(self.grid), moved).T
        shifts = [ndimage.map_coordinates(axis, voxels, order=1) for axis in self.displacement]
        return moved + np.transpose(shifts)

    def after(self, transform: np.ndarray) -> Self:
        """The warp of another scan, which `transform` leads to this one."""
        return replace(self, affine=self.affine @ transform)

    def pull(self, labels: Volume, shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
        """The template's `labels` on a grid of the scan, in one resampling; 0 outside them."""
        to_labels, pulled = np.linalg.inv(labels.affine), np.zeros(shape, labels.data.dtype)
        voxels = np.indices((1, *shape[1:])).reshape(3, -1).T
        for index, plane in enumerate(pulled):  # a plane at a time, to bound the memory
            points = self(apply_affine(affine, voxels + np.array([index, 0, 0])))
            plane.flat = _vote(labels.data, apply_affine(to_labels, points))
        return pulled


def _vote(labels: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """The label with the most trilinear weight: nearest neighbour without its jagged borders."""
    corners = np.floor(voxels).astype(int) + np.array(list(np.ndindex(2, 2, 2)))[:, None]
    weights = np.prod(1 - np.abs(corners - voxels), axis=-1)
    found = ndimage.map_coordinates(labels, np.moveaxis(corners, -1, 0), order=0)
    votes = ((found[:, None] == found) * weights).sum(axis=1)
    return found[votes.argmax(axis=0), np.arange(len(voxels))]
