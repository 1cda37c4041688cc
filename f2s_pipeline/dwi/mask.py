"""A brain mask from diffusion images."""

import numpy as np
from dipy.segment.threshold import otsu
from nibabel.affines import voxel_sizes
from scipy import ndimage

from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.errors import InputError

_SMOOTHING, _BRIDGE, _CLEFT = 2, 5, 8  # mm


def mask_brain(scan: DiffusionScan) -> np.ndarray:
    """From the mean weighted image, in which the scalp and the eyes are dark.

    Deep tissue, far from the coils, and the ventricles are dark too, so holes are filled in every
    slice: they reach the outside through some cleft, and a fill in 3D would leave them.
    """
    sizes = voxel_sizes(scan.affine)
    image = ndimage.gaussian_filter(scan.mean(~scan.gradients.b0).clip(min=0), _SMOOTHING / sizes)
    bright = _fill(image > otsu(image)) if np.ptp(image) else np.zeros(image.shape, bool)
    pieces, count = ndimage.label(_shrink(bright, _BRIDGE, sizes))
    if not count:
        raise InputError("shows no brain")
    core = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    brain = bright & _grow(core, _BRIDGE + sizes.max(), sizes)
    return _fill(_shrink(_grow(brain, _CLEFT, sizes), _CLEFT, sizes))


def _shrink(mask: np.ndarray, mm: float, sizes: np.ndarray) -> np.ndarray:
    return ndimage.distance_transform_edt(mask, sizes) > mm


def _grow(mask: np.ndarray, mm: float, sizes: np.ndarray) -> np.ndarray:
    return ~_shrink(~mask, mm, sizes)


def _fill(mask: np.ndarray) -> np.ndarray:
    for axis in range(3):
        in_plane = ndimage.generate_binary_structure(3, 1)
        np.moveaxis(in_plane, axis, 0)[[0, 2]] = False
        mask = ndimage.binary_fill_holes(mask, in_plane)
    return mask
