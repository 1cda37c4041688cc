"""A diffusion scan in memory."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np

from f2s_pipeline.dwi.gradients import Gradients, voxel_axes
from f2s_pipeline.errors import InputError


@dataclass(frozen=True)
class DiffusionScan:
    data: np.ndarray  # (x, y, z, volumes), float32
    affine: np.ndarray
    gradients: Gradients

    @property
    def shape(self) -> tuple[int, ...]:
        return self.data.shape[:3]

    @property
    def voxel_directions(self) -> np.ndarray:
        """The gradient directions along the voxel axes, as DIPY reads them."""
        return self.gradients.directions @ voxel_axes(self.affine)

    def mean(self, volumes: np.ndarray) -> np.ndarray:
        """The mean of the volumes that a boolean array picks, without a copy of them."""
        return self.data @ (volumes / volumes.sum()).astype(np.float32)

    def select(self, volumes: np.ndarray) -> "DiffusionScan":
        return DiffusionScan(self.data[..., volumes], self.affine, self.gradients.select(volumes))

    def canonical(self) -> "DiffusionScan":
        """Stored as near to RAS as can be, so that the file's axis order changes no result."""
        turn = nib.orientations.io_orientation(self.affine)
        affine = self.affine @ nib.orientations.inv_ornt_aff(turn, self.shape)
        data = nib.orientations.apply_orientation(self.data, turn)
        return DiffusionScan(data, affine, self.gradients)

    def cropped(self, mask: np.ndarray) -> tuple["DiffusionScan", np.ndarray]:
        """The scan and the mask, cut down to the mask's box and one voxel around it."""
        if not len(voxels := np.argwhere(mask)):
            raise InputError("its brain mask is empty, or lies outside it")
        low, high = (voxels.min(axis=0) - 1).clip(min=0), voxels.max(axis=0) + 2
        box = tuple(map(slice, low, high))
        affine = self.affine @ nib.affines.from_matvec(np.eye(3), low)
        return DiffusionScan(self.data[box], affine, self.gradients), mask[box]
