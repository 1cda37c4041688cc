"""A simulated head in a scanner: the template's tissues, bent and posed, in a skull and scalp."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import volumes
from f2s_pipeline.registration.template import load_template
from f2s_pipeline.registration.transforms import Warp, about

# The brightness of grey matter, white matter, CSF and scalp.
T1W, EPI = (600, 900, 200, 1200), (1000, 850, 1200, 150)
_PAD = 10  # template voxels, to make room for the scalp
_BRAIN_CENTRE = np.array([0, -18, 8])


@dataclass(frozen=True)
class Head:
    warp: Warp  # the truth: from the scanner's world to the template's

    @classmethod
    def random(cls, random: np.random.Generator, bend_mm: float = 2.5) -> Self:
        brain = load_template().brain
        field = ndimage.gaussian_filter(random.normal(size=(3, *brain.data.shape)), (0, 8, 8, 8))
        turn = Rotation.from_euler("xyz", random.uniform(-12, 12, 3), degrees=True).as_matrix()
        pose = about(_BRAIN_CENTRE, turn * random.uniform(0.88, 1, 3), random.uniform(-30, 30, 3))
        return cls(Warp(np.linalg.inv(pose), bend_mm * field / field.std(), brain.affine))

    def grid(self, voxel_mm: float, view_mm: tuple[float, ...]) -> tuple[tuple, np.ndarray]:
        """The shape and affine of a field of view that is centred on the brain."""
        centre = apply_affine(np.linalg.inv(self.warp.affine), _BRAIN_CENTRE)
        shape = tuple(int(side // voxel_mm) for side in view_mm)
        return shape, from_matvec(voxel_mm * np.eye(3), centre - np.divide(view_mm, 2))

    def scan(self, brightness: tuple[float, ...], shape: tuple, affine: np.ndarray) -> Volume:
        """An image without noise."""
        template = load_template()
        brain = np.pad(template.with_contrast(np.array(brightness[:3])).data, _PAD)
        distance = ndimage.distance_transform_edt(~np.pad(template.brain.data, _PAD), 2)
        head = brain + brightness[3] * ((distance > 7) & (distance < 14))
        grid = template.brain.affine @ from_matvec(np.eye(3), np.full(3, -_PAD))
        points = self.warp(apply_affine(affine, np.indices(shape).reshape(3, -1).T))
        voxels = apply_affine(np.linalg.inv(grid), points).T
        values = ndimage.map_coordinates(
            volumes.smooth(Volume(head, grid), 1).data, voxels, order=1
        )
        return Volume(values.reshape(shape), affine)
