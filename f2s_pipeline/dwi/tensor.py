"""The diffusion tensor."""

from dataclasses import dataclass

import numpy as np
from dipy.core.gradients import gradient_table
from dipy.reconst.dti import TensorModel

from f2s_pipeline.dwi.gradients import B0_THRESHOLD
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.errors import InputError

_GAUSSIAN_B = 1500  # s/mm²; a tensor fits stronger shells badly
_LEAST_DIRECTIONS = 12


@dataclass(frozen=True)
class Tensors:
    """Maps on the scan's grid, zero outside the mask."""

    fa: np.ndarray
    directions: np.ndarray  # (x, y, z, 3): the main eigenvector, along the voxel axes


def fit_tensors(scan: DiffusionScan, mask: np.ndarray, *, weighted: bool = False) -> Tensors:
    """By least squares; `weighted` is more exact and several times slower."""
    used = scan.gradients.bvals <= _GAUSSIAN_B
    if scan.gradients.select(used).distinct < _LEAST_DIRECTIONS:
        used = np.ones_like(used)
    table = gradient_table(
        scan.gradients.bvals[used], bvecs=scan.voxel_directions[used], b0_threshold=B0_THRESHOLD
    )
    signal = scan.data[mask][:, used]
    floor = 1e-3 * signal.mean()  # DIPY's is absolute, and makes zeros wildly anisotropic
    if not floor > 0:
        raise InputError("has no signal inside its brain mask")
    fit = TensorModel(table, fit_method="WLS" if weighted else "OLS", min_signal=floor).fit(signal)
    # Noise makes some tensors flat or negative, with an FA near 1 that means nothing.
    plausible = fit.evals[:, 2] > 1e-5
    return Tensors(unmask(fit.fa * plausible, mask), unmask(fit.evecs[..., 0], mask))


def unmask(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(voxels, ...) to (x, y, z, ...), with zeros outside the mask."""
    volume = np.zeros(mask.shape + values.shape[1:], values.dtype)
    volume[mask] = values
    return volume
