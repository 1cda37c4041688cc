"""Streamlines from DIPY's threaded trackers, a batch at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from dipy.core.sphere import Sphere
from dipy.direction.peaks import PeaksAndMetrics
from dipy.tracking import tracker
from dipy.tracking.stopping_criterion import BinaryStoppingCriterion, ThresholdStoppingCriterion
from nibabel.affines import apply_affine

from f2s_pipeline import limits
from f2s_pipeline.dwi.deconvolution import BASIS, fit_fods, harmonics, hemisphere
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.dwi.tensor import fit_tensors
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import Metadata

LENGTHS = (10, 250)  # mm
# The usual limit is 45° over an arc of half a voxel. These steps are straight, and the chord of
# that arc turns by half as much.
FOD_ANGLE, FOD_CUTOFF = 22.5, 0.1
TENSOR_ANGLE, FA_CUTOFF = 45, 0.2  # the usual limits for tensors
_ORDER_8_TERMS = 45
_DIRECTIONS = 150  # about 12° apart
_LARGEST_TABLE = 800e6  # bytes
_SEEDS_PER_BATCH = 10_000
_LEAST_YIELD = 0.02
# DIPY seeds each streamline's generator with int((2x + 3y + 5z) * this), in voxels, so it must be
# large for streamlines to differ. The user's seed places the points.
_DIPY_SEED = 1_000_003


@dataclass(frozen=True)
class Tracker:
    """A fitted scan, ready to track."""

    affine: np.ndarray
    voxels: np.ndarray  # (seeds, 3): where a streamline may start
    aim: Callable[[np.ndarray, np.random.Generator], np.ndarray]  # rows of those to directions
    follow: Callable[..., Iterator[np.ndarray]]
    settings: Metadata

    @property
    def step(self) -> float:
        """Half a voxel, in mm."""
        return float(np.cbrt(abs(np.linalg.det(self.affine)))) / 2

    def track(self, count: int, seed: int = 0, threads: int = 1) -> Iterator[list[np.ndarray]]:
        """Batches of (points, 3) streamlines in world mm, `count` in all."""
        random = np.random.default_rng(seed)
        while count > 0:
            rows = random.integers(len(self.voxels), size=min(_SEEDS_PER_BATCH, 2 * count + 1000))
            rows.sort()  # neighbouring seeds share the processor's cache
            points = self.voxels[rows] + random.uniform(-0.5, 0.5, (len(rows), 3))
            lines = self.follow(
                apply_affine(self.affine, points),
                affine=self.affine,
                seed_directions=self.aim(rows, random),
                step_size=self.step,
                min_len=LENGTHS[0],
                max_len=LENGTHS[1],
                nbr_threads=threads,
                random_seed=_DIPY_SEED,
            )
            # In a forked worker, OpenMP waits for ever on the threads that torch started in the
            # parent. They belong to the main thread, so DIPY runs in another.
            with ThreadPoolExecutor(1) as apart:
                batch = apart.submit(list, lines).result()
            if len(batch) < _LEAST_YIELD * len(rows):
                raise InputError(f"almost no streamline in it reaches {LENGTHS[0]} mm")
            if len(batch) > count:
                batch = [batch[index] for index in random.choice(len(batch), count, replace=False)]
            count -= len(batch)
            yield batch


def fit_probabilistic(scan: DiffusionScan, mask: np.ndarray, threads: int = 1) -> Tracker:
    """Each step is drawn from the part of the FOD that is above the cut-off."""
    if (count := scan.gradients.distinct) < limits.MIN_CSD_DIRECTIONS:
        raise InputError(
            f"has {count} distinct gradient directions, and probabilistic tracking needs "
            f"{limits.MIN_CSD_DIRECTIONS}; use --tracking deterministic"
        )
    order, sphere = 8 if count >= _ORDER_8_TERMS else 6, hemisphere(_DIRECTIONS)
    fods = fit_fods(scan, mask, fit_tensors(scan, mask), order, threads)
    # DIPY's threshold is relative to each point's peak, so it would follow noise through CSF.
    # It drops negative values after interpolating, so lowering the FOD makes an absolute one.
    fods[..., 0] -= mask * FOD_CUTOFF * np.sqrt(4 * np.pi)
    basis = harmonics(sphere, order).T
    voxels = np.argwhere([(plane @ basis).max(axis=-1) > 0 for plane in fods])
    source: dict[str, Any] = {"sh": fods, **BASIS}
    if 8 * mask.size * _DIRECTIONS <= _LARGEST_TABLE:
        source = {"sf": fods @ basis}  # the same amplitudes, looked up and not computed

    def aim(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
        allowed = fods[tuple(voxels[rows].T)] @ basis > 0
        return sphere.vertices[(allowed * random.random(allowed.shape)).argmax(axis=1)]

    follow = partial(
        tracker.probabilistic_tracking,
        sc=BinaryStoppingCriterion(mask.astype(float)),
        sphere=sphere,
        max_angle=FOD_ANGLE,
        pmf_threshold=0,
        **source,
    )
    settings = {"HarmonicOrder": order, "AmplitudeCutoff": FOD_CUTOFF, "MaxAngle": FOD_ANGLE}
    return Tracker(scan.affine, _require_seeds(voxels), aim, follow, settings)


def fit_deterministic(scan: DiffusionScan, mask: np.ndarray, threads: int = 1) -> Tracker:
    """Each step follows the tensors' main direction, by DIPY's EuDX."""
    tensors = fit_tensors(scan, mask, weighted=True)
    voxels = _require_seeds(np.argwhere(tensors.fa >= FA_CUTOFF))
    directions = tensors.directions[tuple(voxels.T)]
    # EuDX takes indices into a list of directions. With an entry per voxel, none is rounded.
    peaks = PeaksAndMetrics()
    peaks.peak_values = tensors.fa[..., None]
    peaks.peak_indices = np.full(peaks.peak_values.shape, -1, np.int32)
    peaks.peak_indices[tuple(voxels.T)] = np.arange(len(voxels))[:, None]
    follow = partial(
        tracker.eudx_tracking,
        sc=ThresholdStoppingCriterion(tensors.fa, FA_CUTOFF),
        pam=peaks,
        sphere=Sphere(xyz=directions),
        max_angle=TENSOR_ANGLE,
        pmf_threshold=FA_CUTOFF,
    )
    settings = {"FACutoff": FA_CUTOFF, "MaxAngle": TENSOR_ANGLE}
    return Tracker(scan.affine, voxels, lambda rows, _: directions[rows], follow, settings)


def _require_seeds(voxels: np.ndarray) -> np.ndarray:
    if not len(voxels):
        raise InputError("shows no fibres to track: its diffusion is the same in all directions")
    return voxels
