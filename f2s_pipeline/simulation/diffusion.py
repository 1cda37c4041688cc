"""Simulated diffusion scans of known bundles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy.spatial import KDTree

from f2s_pipeline.dwi.deconvolution import hemisphere
from f2s_pipeline.dwi.gradients import Gradients
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.io.images import Volume

_AXIAL, _RADIAL, _TISSUE, _FLUID = 1.7e-3, 0.3e-3, 1.3e-3, 3e-3  # mm²/s


@dataclass(frozen=True)
class Bundle:
    regions: tuple[int, int]  # the labels at its ends
    course: np.ndarray  # (points, 3), in world mm, much closer together than voxels
    radius: float  # mm

    @property
    def length(self) -> float:
        return float(np.linalg.norm(np.diff(self.course, axis=0), axis=1).sum())


def curve(start: Sequence[float], pull: Sequence[float], end: Sequence[float]) -> np.ndarray:
    """A course that bends toward `pull`."""
    t = np.linspace(0, 1, 200)[:, None]
    return (1 - t) ** 2 * np.array(start) + 2 * t * (1 - t) * np.array(pull) + t**2 * np.array(end)


def simulate_gradients(shells: Sequence[float] = (1000,), directions: int = 30) -> Gradients:
    """One b0, then `directions` on each shell."""
    axes = hemisphere(directions * len(shells)).vertices
    return Gradients(np.r_[0.0, np.tile(shells, directions)], np.vstack([np.zeros(3), axes]))


def simulate_scan(
    bundles: Sequence[Bundle],
    b0: Volume,
    gradients: Gradients,
    random: np.random.Generator,
    snr: float = 40,
    fluid: np.ndarray | float = 0,
) -> DiffusionScan:
    """A tensor along each bundle, in isotropic tissue that is partly `fluid`, with Rician noise."""
    inside = b0.data > 0
    places, edge = apply_affine(b0.affine, np.argwhere(inside)), voxel_sizes(b0.affine).min()
    fibres, density = np.zeros((len(places), len(gradients.bvals))), np.zeros(len(places))
    for bundle in bundles:
        reach = bundle.radius + edge / 2
        distance, nearest = KDTree(bundle.course).query(places, distance_upper_bound=reach)
        near = np.isfinite(distance)
        share = ((reach - distance[near]) / edge).clip(max=1)
        tangents = np.gradient(bundle.course, axis=0)[nearest[near]]
        cosines = tangents @ gradients.directions.T / np.linalg.norm(tangents, axis=1)[:, None]
        diffusivity = _RADIAL + (_AXIAL - _RADIAL) * cosines**2
        fibres[near] += share[:, None] * np.exp(-gradients.bvals * diffusivity)
        density[near] += share
    isotropic = _TISSUE + (_FLUID - _TISSUE) * np.broadcast_to(fluid, inside.shape)[inside]
    rest = (1 - density).clip(min=0)[:, None] * np.exp(-np.outer(isotropic, gradients.bvals))
    data = np.zeros((*inside.shape, len(gradients.bvals)), np.float32)
    data[inside] = b0.data[inside][:, None] * (fibres / density.clip(min=1)[:, None] + rest)
    noise = random.standard_normal((2, *data.shape), np.float32)
    noise *= np.median(b0.data[inside]) / snr
    return DiffusionScan(np.hypot(data + noise[0], noise[1]), b0.affine, gradients)


@dataclass(frozen=True)
class Phantom:
    bundles: tuple[Bundle, ...]
    b0: Volume
    labels: Volume


def make_phantom(voxel_mm: Sequence[float] = (2.5, 2.5, 2.5)) -> Phantom:
    """A ball with two oblique bundles that cross and one that arches, and a region at each end."""
    shape = np.ceil(100 / np.array(voxel_mm)).astype(int)
    affine = from_matvec(np.diag(voxel_mm), (1 - shape) / 2 * voxel_mm)
    places = apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    bundles = (
        Bundle((1, 2), curve((-24, -18, -22), (0, 0, -10), (24, 18, 2)), 5),
        Bundle((3, 4), curve((-18, 27, -16), (0, 0, -10), (18, -27, -4)), 5),
        Bundle((5, 6), curve((-26, -12, 10), (0, 0, 48), (16, 24, 20)), 5),
    )
    labels = np.zeros(shape, np.uint8)
    for bundle in bundles:
        for label, end in zip(bundle.regions, bundle.course[[0, -1]], strict=True):
            labels[np.linalg.norm(places - end, axis=-1) < 7] = label
    b0 = 1000.0 * (np.linalg.norm(places, axis=-1) < 43)
    return Phantom(bundles, Volume(b0, affine), Volume(labels, affine))
