"""The last step from a T1w to the template: DIPY's symmetric diffeomorphic registration (SyN)."""

import numpy as np
from nibabel.affines import voxel_sizes
from scipy import ndimage

from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import volumes
from f2s_pipeline.registration.linear import Match
from f2s_pipeline.registration.template import Template
from f2s_pipeline.registration.transforms import Warp

_ITERATIONS = [40, 20, 4]  # at 8, 4 and 2 mm
_STIFFNESS = (2, 4)  # voxels of smoothing for each step; the second is for a retry
_BIAS_MM = 20


def warp_to_template(t1w: Volume, pose: np.ndarray, template: Template) -> Warp:
    """Refine `pose`, the affine from the template's world to that of `t1w`."""
    brain = _like_template(t1w, pose, template)

    def score(displacement: np.ndarray) -> float:
        steps = displacement / voxel_sizes(brain.affine)[:, None, None, None]
        voxels = np.indices(brain.data.shape, np.float32) + steps
        warped = Volume(ndimage.map_coordinates(template.t1w.data, voxels, order=1), brain.affine)
        return Match(warped, template.brain.data, brain, 4).score(np.eye(4))

    for stiffness in _STIFFNESS:
        displacement = _syn(template.t1w, brain.data, stiffness)
        warp = Warp(np.linalg.inv(pose), displacement, brain.affine)
        folds = (_volume_change(warp)[template.brain.data] <= 0).any()
        if not folds and score(displacement) >= score(0 * displacement) - 0.01:
            return warp
    raise InputError("could not be registered to the template: the warp folds or spoils the match")


def _like_template(t1w: Volume, pose: np.ndarray, template: Template) -> Volume:
    """The T1w on the template's grid, as bright as the template everywhere, without its scalp."""
    target, grid = template.t1w
    data, seen = (
        volumes.interpolate(Volume(values, t1w.affine), target.shape, pose @ grid)
        for values in (t1w.data, np.ones_like(t1w.data))
    )
    seen = seen > 0.99
    inside = seen & volumes.grow(template.brain, -2)
    wanted, found = (
        volumes.smooth(Volume(x * inside, grid), _BIAS_MM).data for x in (target, data)
    )
    data = (data * wanted / found.clip(min=1e-6 * found.max())).clip(0, 1.2)
    data *= volumes.smooth(Volume(volumes.grow(template.brain, 2), grid), 1.4).data
    return Volume(np.where(seen, data, target), grid)  # nothing pulls on what was not scanned


def _syn(template: Volume, image: np.ndarray, stiffness: float) -> np.ndarray:
    """(3, x, y, z): the way from each voxel of `image` to its match in the template, in mm."""
    from dipy.align import VerbosityLevels
    from dipy.align.imwarp import SymmetricDiffeomorphicRegistration
    from dipy.align.metrics import CCMetric

    metric = CCMetric(3, sigma_diff=stiffness, radius=2)
    syn = SymmetricDiffeomorphicRegistration(metric, level_iters=_ITERATIONS, inv_iter=5)
    syn.verbosity = VerbosityLevels.NONE
    grid = template.affine
    mapping = syn.optimize(template.data, image, static_grid2world=grid, moving_grid2world=grid)
    return np.ascontiguousarray(np.moveaxis(mapping.get_backward_field(), -1, 0))


def _volume_change(warp: Warp) -> np.ndarray:
    slopes = np.array([np.gradient(axis, *voxel_sizes(warp.grid)) for axis in warp.displacement])
    return np.linalg.det(np.moveaxis(slopes, (0, 1), (-2, -1)) + np.eye(3, dtype=np.float32))
