"""Find a brain anywhere in an image: every position at once, for each of many turns and sizes."""

from itertools import product

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import volumes

_SPACING = 8.0
_BOX = 29  # voxels across, to hold the largest brain at any angle
_SCALES = (0.72, 0.82, 0.93, 1.05)  # the template is larger than most brains

# Degrees of pitch, roll and yaw. Heads nod further than they tilt or turn.
USUAL_TURNS = tuple(product((-36, -18, 0, 18, 36), (-16, 0, 16), (-16, 0, 16)))
RARE_TURNS = tuple(
    turn
    for turn in product(range(-54, 55, 18), range(-48, 49, 16), range(-48, 49, 16))
    if turn not in USUAL_TURNS
)


def likely_poses(
    template: Volume, mask: np.ndarray, image: Volume, turns: tuple, count: int
) -> list[np.ndarray]:
    """The `count` best transforms from the template's world to the image's, the best first."""
    corners = apply_affine(image.affine, list(product(*((0, n - 1) for n in image.data.shape))))
    shape = tuple((np.ptp(corners, axis=0) // _SPACING + 1).astype(int))
    grid = from_matvec(_SPACING * np.eye(3), corners.min(axis=0))
    scene = _texture(volumes.interpolate(volumes.smooth(image, _SPACING / 2), shape, grid), 1)
    padded = [fft.next_fast_len(max(n + _BOX // 2, _BOX), real=True) for n in shape]
    spectrum = fft.rfftn(scene, padded)

    centre = volumes.world_points(Volume(mask, template.affine)).mean(axis=0)
    pattern = _texture(volumes.smooth(template, _SPACING / 2).data, _SPACING / 2) * mask
    sought = volumes.smooth(Volume(pattern, template.affine), _SPACING / 4)
    found = []
    for rotation, scale in product(Rotation.from_euler("xyz", turns, degrees=True), _SCALES):
        step = _SPACING / scale * rotation.inv().as_matrix()
        box = from_matvec(step, centre - step @ np.full(3, _BOX // 2))
        posed = volumes.interpolate(sought, (_BOX,) * 3, box)
        scores = fft.irfftn(spectrum * fft.rfftn(posed, padded).conj(), padded)
        scores = np.roll(scores, _BOX // 2, (0, 1, 2))[: shape[0], : shape[1], : shape[2]]
        corner = np.array(np.unravel_index(scores.argmax(), shape)) - _BOX // 2
        pose = grid @ from_matvec(np.eye(3), corner) @ np.linalg.inv(box)
        found.append((scores.max() / np.linalg.norm(posed) / scale**1.5, pose))
    return [pose for _, pose in sorted(found, key=lambda pair: -pair[0])[:count]]


def _texture(data: np.ndarray, sigma: float) -> np.ndarray:
    """Local contrast on one scale everywhere, so that bright fat and a dim brain count alike."""
    detail = data - ndimage.gaussian_filter(data, 1.5 * sigma)
    power = ndimage.gaussian_filter(detail**2, 2 * sigma)
    return detail / np.sqrt(power + 0.05 * power.mean() + 1e-30)
