"""Constrained spherical deconvolution (Tournier et al. 2007), batched over voxels.

DIPY's own fit loops over voxels in Python, and starts from an unregularised fit at the full order,
which an ill-conditioned gradient scheme turns into noise.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from dipy.core.sphere import Sphere, fibonacci_sphere
from dipy.reconst.shm import real_sh_descoteaux, sph_harm_ind_list
from scipy import ndimage
from scipy.special import eval_legendre
from threadpoolctl import threadpool_limits

from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.dwi.tensor import Tensors, unmask
from f2s_pipeline.errors import InputError

BASIS = {"basis_type": "descoteaux07", "legacy": False}
_CANDIDATES, _SINGLE_FIBRE_SHARE, _RESPONSE_ROUNDS = 3000, 0.1, 3
_LEAST_CANDIDATES = 50
_SECOND_PEAK = np.cos(np.radians(40))  # the least angle from the first
_FIRST_TERMS = 15  # orders 0, 2 and 4
# The penalties on negative amplitudes and on the norm are weighted as MRtrix weights them, so that
# the field's usual amplitude cut-off means the same here.
_CONSTRAINTS, _NEGATIVITY, _RIDGE = 300, 50 / np.sqrt(4 * np.pi), 2e-4
_MOST_ITERATIONS = 50
_BATCH = 512


def hemisphere(count: int) -> Sphere:
    """Evenly spread axes."""
    points = fibonacci_sphere(2 * count, randomize=False)
    return Sphere(xyz=points[np.argsort(points[:, 1])[count:]])


def harmonics(sphere: Sphere, order: int) -> np.ndarray:
    """The (directions, coefficients) basis of the fibre orientation distributions (FODs)."""
    return real_sh_descoteaux(order, sphere.theta, sphere.phi, legacy=False)[0]


def fit_fods(
    scan: DiffusionScan, mask: np.ndarray, tensors: Tensors, order: int, threads: int = 1
) -> np.ndarray:
    """(x, y, z, coefficients), from all shells at once. A single-fibre voxel integrates to 1."""
    signal = scan.data[mask]
    # The threads take whole batches, so that their number cannot change a sum's rounding.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        solve = Deconvolution(scan, estimate_response(scan, mask, tensors, order))
        batches = pool.map(solve, np.split(signal, range(_BATCH, len(signal), _BATCH)))
        return unmask(np.concatenate(list(batches)), mask)


def estimate_response(
    scan: DiffusionScan, mask: np.ndarray, tensors: Tensors, order: int
) -> np.ndarray:
    """One fibre's signal: the (volumes, order / 2 + 1) factors of its convolution.

    It starts from the most anisotropic voxels, with no fixed FA to pass, and moves to those whose
    FOD has one tall peak (Tournier et al. 2013). Noise at the mask's rim is left out.
    """
    brightness = scan.mean(~scan.gradients.b0)
    tissue = ndimage.binary_erosion(mask, iterations=2) & (brightness > brightness[mask].mean() / 2)
    anisotropy = tensors.fa * tissue
    count = min(_CANDIDATES, int(np.count_nonzero(anisotropy)) // 10)
    if count < _LEAST_CANDIDATES:
        raise InputError("has too little tissue in its brain mask to estimate a fibre's signal")
    ranked = np.argsort(-anisotropy, axis=None, kind="stable")
    voxels = np.unravel_index(ranked[:count], mask.shape)
    signal, fibres = scan.data[voxels], tensors.directions[voxels]
    best, sphere = np.arange(int(count * _SINGLE_FIBRE_SHARE)), hemisphere(1000)
    for _ in range(_RESPONSE_ROUNDS):
        solve = Deconvolution(scan, _fit_response(scan, signal[best], fibres[best], order))
        amplitudes = solve(signal) @ harmonics(sphere, order).T
        fibres, first = sphere.vertices[amplitudes.argmax(axis=1)], amplitudes.max(axis=1)
        second = (amplitudes * (np.abs(fibres @ sphere.vertices.T) < _SECOND_PEAK)).max(axis=1)
        purity = np.sqrt(first) * (1 - second / first.clip(min=1e-9)) ** 2
        best = np.argsort(-purity, kind="stable")[: len(best)]
    return _fit_response(scan, signal[best], fibres[best], order)


def _fit_response(
    scan: DiffusionScan, signal: np.ndarray, fibres: np.ndarray, order: int
) -> np.ndarray:
    """Each shell's signal as a function of the angle to the fibre, pooled over the voxels."""
    cosines, degrees = fibres @ scan.voxel_directions.T, np.arange(0, order + 1, 2)
    response = np.zeros((signal.shape[1], len(degrees)))
    for shell in scan.gradients.shells:
        legendre = eval_legendre(degrees, cosines[:, shell].reshape(-1, 1))
        design = legendre * (2 * degrees + 1) / (4 * np.pi)
        response[shell] = np.linalg.lstsq(design, signal[:, shell].ravel())[0]
    return response


class Deconvolution:
    """Takes (voxels, volumes) signals to (voxels, coefficients) FODs."""

    def __init__(self, scan: DiffusionScan, response: np.ndarray) -> None:
        order, self.weighted = 2 * (response.shape[1] - 1), ~scan.gradients.b0
        response = response[self.weighted]
        forward = harmonics(Sphere(xyz=scan.voxel_directions[self.weighted]), order)
        self.forward = forward * response[:, sph_harm_ind_list(order)[1] // 2]
        # Grey matter and CSF fade with b faster than fibres do, and that misfit would turn into
        # false fibres. So one shell, the fullest and then the strongest, gives the FOD its size.
        for shell in sorted(scan.gradients.select(self.weighted).shells, key=len)[:-1]:
            self.forward[shell] -= self.forward[shell].mean(axis=0)
        normal = self.forward.T @ self.forward
        self.normal = normal + _RIDGE * normal[0, 0] * np.eye(len(normal))

        self.amplitudes = harmonics(hemisphere(_CONSTRAINTS), order)
        rows = self.amplitudes * _NEGATIVITY / _CONSTRAINTS * np.sqrt(np.mean(response[:, 0] ** 2))
        self.penalties = np.einsum("ci,cj->cij", rows, rows).reshape(_CONSTRAINTS, -1)
        low = slice(_FIRST_TERMS)
        smooth = np.linalg.solve(self.normal[low, low], self.forward[:, low].T)
        self.first_amplitudes = self.amplitudes[:, low] @ smooth

    def __call__(self, signal: np.ndarray) -> np.ndarray:
        signal = signal[:, self.weighted]
        fods, target = np.empty((len(signal), len(self.normal))), signal @ self.forward
        unsettled, negative = np.arange(len(signal)), signal @ self.first_amplitudes.T < 0
        for _ in range(_MOST_ITERATIONS):
            systems = (negative @ self.penalties).reshape(-1, *self.normal.shape)
            systems += self.normal
            fods[unsettled] = np.linalg.solve(systems, target[unsettled, :, None])[..., 0]
            now = fods[unsettled] @ self.amplitudes.T < 0
            changed = (now != negative).any(axis=1)
            unsettled, negative = unsettled[changed], now[changed]
            if not unsettled.size:
                break
        return fods
