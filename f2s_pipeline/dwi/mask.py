"""A brain mask from diffusion images."""

import numpy as np
from dipy.segment.threshold import otsu
from nibabel.affines import voxel_sizes
from scipy import ndimage

from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration.volumes import grow, smooth

_SMOOTHING, _BRIDGE, _CLEFT, _BIAS = 2, 5, 8, 15  # mm
_BIAS_ROUNDS = 2
_FAR = 0.01  # away from the brain, the bias fades to its mean


def mask_brain(scan: DiffusionScan) -> np.ndarray:
    """From the mean weighted image, in which the scalp and the eyes are dark."""
    mean = Volume(scan.mean(~scan.gradients.b0).clip(min=0), scan.affine)
    image = smooth(mean, _SMOOTHING)
    brain = _largest_bright_part(image)
    for _ in range(_BIAS_ROUNDS):  # or the side that is far from the coils would be lost
        total, weight = (
            smooth(Volume(x, scan.affine), _BIAS).data for x in (image.data * brain, 1.0 * brain)
        )
        bias = (total + _FAR * image.data[brain].mean()) / (weight + _FAR)
        brain = _largest_bright_part(Volume(image.data / bias, scan.affine))
    return _fill(grow(Volume(grow(Volume(brain, scan.affine), _CLEFT), scan.affine), -_CLEFT))


def _largest_bright_part(image: Volume) -> np.ndarray:
    data, affine = image
    if not np.ptp(data):
        raise InputError("is blank")
    bright = _fill(data > otsu(data))
    pieces, count = ndimage.label(grow(Volume(bright, affine), -_BRIDGE))
    if not count:
        raise InputError("shows no brain")
    core = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    return bright & grow(Volume(core, affine), _BRIDGE + voxel_sizes(affine).max())


def _fill(mask: np.ndarray) -> np.ndarray:
    """Slice by slice: the dark ventricles reach the outside, and a fill in 3D would leave them."""
    for axis in range(3):
        in_plane = ndimage.generate_binary_structure(3, 1)
        np.moveaxis(in_plane, axis, 0)[[0, 2]] = False
        mask = ndimage.binary_fill_holes(mask, in_plane)
    return mask
