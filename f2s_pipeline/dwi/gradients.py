"""Gradient tables, in world coordinates so that an image's storage order does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import polar

from f2s_pipeline import limits
from f2s_pipeline.errors import InputError

B0_THRESHOLD = 100  # s/mm². Scanners store a b0 as anything up to this; DIPY's 50 misses some.
SHELL_WIDTH = 150
_B_RANGE = (500, 30_000)  # of the strongest shell
_SAME_DIRECTION = np.cos(np.radians(2))


@dataclass(frozen=True)
class Gradients:
    bvals: np.ndarray  # (volumes,), in s/mm²
    directions: np.ndarray  # (volumes, 3), unit vectors in world coordinates; zero for a b0

    @property
    def b0(self) -> np.ndarray:
        return self.bvals <= B0_THRESHOLD

    @property
    def shells(self) -> list[np.ndarray]:
        """The weighted volumes, as indices, grouped by b-value."""
        left = np.argsort(self.bvals, kind="stable")[self.b0.sum() :]
        shells = []
        while left.size:
            size = np.count_nonzero(self.bvals[left] <= self.bvals[left[0]] + SHELL_WIDTH)
            shells.append(np.sort(left[:size]))
            left = left[size:]
        return shells

    @property
    def distinct(self) -> int:
        """The number of directions, without repeats and opposites."""
        weighted = self.directions[~self.b0]
        repeats = np.tril(np.abs(weighted @ weighted.T) > _SAME_DIRECTION, -1).any(axis=1)
        return int(np.count_nonzero(~repeats))

    @property
    def spans_space(self) -> bool:
        """Whether the directions determine a tensor."""
        products = np.einsum("vi,vj->vij", self.directions, self.directions).reshape(-1, 9)
        return bool(np.linalg.matrix_rank(products, rtol=0.02) >= 6)

    def select(self, volumes: np.ndarray) -> "Gradients":
        return Gradients(self.bvals[volumes], self.directions[volumes])


def join_gradients(tables: Sequence[Gradients]) -> Gradients:
    bvals, directions = [one.bvals for one in tables], [one.directions for one in tables]
    return Gradients(np.concatenate(bvals), np.concatenate(directions))


def voxel_axes(affine: np.ndarray) -> np.ndarray:
    """The world direction of each voxel axis, as the columns of an orthogonal matrix."""
    return polar(affine[:3, :3])[0]


def bvec_axes(affine: np.ndarray) -> np.ndarray:
    """The axes of a BIDS or FSL bvec: the voxel axes, with x negated if they are right-handed."""
    axes = voxel_axes(affine)
    return axes * [-np.sign(np.linalg.det(axes)), 1, 1]


def make_gradients(bvals: np.ndarray, vectors: np.ndarray) -> Gradients:
    """From b-values and (volumes, 3) world vectors.

    A short vector scales its b-value, as scanners that write one nominal b for all shells mean it.
    """
    lengths = np.linalg.norm(np.nan_to_num(vectors), axis=1)
    weighted = bvals > B0_THRESHOLD
    if (odd := np.flatnonzero(weighted & ((lengths < 0.01) | (lengths > 1.05)))).size:
        first = odd[0]
        hint = "; if it is the scanner's trace or ADC image, remove it" * int(lengths[first] < 1)
        raise InputError(
            f"volume {first + 1} has b = {bvals[first]:g} but a direction of length "
            f"{lengths[first]:.2g}, not 1{hint}"
        )
    bvals = np.where(weighted & (lengths < 0.98), bvals * lengths**2, bvals)
    unit = vectors / lengths.clip(min=0.01)[:, None]
    return Gradients(bvals, np.where(bvals[:, None] > B0_THRESHOLD, unit, 0))


def require_usable(gradients: Gradients) -> None:
    strongest = gradients.bvals.max()
    if not _B_RANGE[0] <= strongest <= _B_RANGE[1]:
        raise InputError(
            f"its largest b-value is {strongest:g}; tractography needs one from {_B_RANGE[0]} to "
            f"{_B_RANGE[1]:,} s/mm²"
        )
    if not gradients.b0.any():
        raise InputError(f"has no b0 volume (b ≤ {B0_THRESHOLD}); add the scan's b0 to it")
    if (count := gradients.distinct) < limits.MIN_TENSOR_DIRECTIONS:
        least = limits.MIN_TENSOR_DIRECTIONS
        raise InputError(f"has {count} distinct gradient directions; tractography needs {least}")
    if not gradients.spans_space:
        raise InputError("its gradient directions lie on one plane or cone; they must span 3D")
