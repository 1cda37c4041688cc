"""Linear registration by local correlation, which a bias field does not disturb."""

from collections.abc import Callable

import numpy as np
from nibabel.affines import apply_affine
from scipy import linalg, ndimage, optimize

from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import volumes
from f2s_pipeline.registration.transforms import generators, largest_gap

_WINDOW = 5  # voxels across
_STEPS = 30  # of one climb
_FLAT = 0.01  # contrast under this share of the brightness counts for little


class Match:
    """How alike two images are, inside a mask of the fixed one, at one level of detail.

    Transforms lead from the fixed image's world to the moving one's. With `any_contrast` the
    correlations are squared, so that what is bright in one image may be dark in the other.
    """

    def __init__(
        self,
        fixed: Volume,
        mask: np.ndarray,
        moving: Volume,
        spacing_mm: float,
        *,
        any_contrast: bool = False,
    ) -> None:
        points = volumes.world_points(Volume(mask, fixed.affine))
        shape = tuple((np.ptp(points, axis=0) // spacing_mm + 1).astype(int))
        grid = np.diag([spacing_mm, spacing_mm, spacing_mm, 1.0])
        grid[:3, 3] = points.min(axis=0)
        self._mask = volumes.interpolate(Volume(1.0 * mask, fixed.affine), shape, grid) > 0.5
        blurred = volumes.smooth(fixed, 0.4 * spacing_mm)
        self._fixed = volumes.interpolate(blurred, shape, grid)[self._mask]
        self._moving = volumes.smooth(moving, 0.4 * spacing_mm)
        self._power, self._settled_mm = 2 if any_contrast else 1, spacing_mm / 10
        self.points = volumes.world_points(Volume(self._mask, grid))
        self.centre = self.points.mean(axis=0)

    def in_view(self, transform: np.ndarray) -> np.ndarray:
        """Which of `points` the moving image covers."""
        voxels = apply_affine(np.linalg.solve(self._moving.affine, transform), self.points)
        return volumes.in_view(voxels, self._moving.data.shape)

    def score(self, transform: np.ndarray) -> float:
        """The mean local correlation, where points that are out of view count as 0."""
        seen = self.in_view(transform)
        return self._objective(seen)(transform)[0] * seen.mean() if seen.any() else 0

    def improve(self, start: np.ndarray, freedom: int, climbs: int = 8) -> np.ndarray:
        """Go to the nearest peak of the score. A climb can stop short, so climb until settled."""
        for _ in range(climbs):
            before, start = start, self._climb(start, freedom)
            if largest_gap(before, start, self.points) < self._settled_mm:
                break
        return start

    def _climb(self, start: np.ndarray, freedom: int) -> np.ndarray:
        if not (seen := self.in_view(start)).any():
            return start
        objective, motions = self._objective(seen), generators(freedom, self.centre)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            motion = np.tensordot(weights, motions, 1)
            score, slope = objective(start @ linalg.expm(motion))
            slope = linalg.expm_frechet(motion.T, start.T @ slope, compute_expm=False)
            return -100 * score, -100 * np.tensordot(motions, slope, 2)

        best = optimize.minimize(
            loss,
            np.zeros(freedom),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-30, 30)] * freedom,
            options={"maxfun": _STEPS, "ftol": 1e-5},
        )
        return start @ linalg.expm(np.tensordot(best.x, motions, 1))

    def _objective(self, seen: np.ndarray) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
        """The score over the `seen` points and its 4 × 4 gradient, as a function of the transform.

        The points stay the same during a climb, or sliding out of view could raise the score.
        """
        where, canvas = np.flatnonzero(self._mask)[seen], np.zeros(self._mask.shape)
        points = np.c_[self.points[seen], np.ones(len(where))].astype(np.float32)
        to_voxels = np.linalg.inv(self._moving.affine)[:3]

        def window(values: np.ndarray) -> np.ndarray:
            canvas.ravel()[where] = values
            return ndimage.uniform_filter(canvas, _WINDOW, mode="constant").take(where)

        count = window(np.ones(len(where)))

        def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mean = window(values) / count
            floor = (_FLAT * np.abs(values).mean()) ** 2 + 1e-30
            return mean, window(values**2) / count - mean**2 + floor

        fixed = self._fixed[seen].astype(float)
        fixed_mean, fixed_variance = moments(fixed)

        def objective(transform: np.ndarray) -> tuple[float, np.ndarray]:
            voxels = np.float32(to_voxels @ transform) @ points.T
            moving, slopes = volumes.values_and_slopes(self._moving.data, voxels)
            mean, variance = moments(moving := moving.astype(float))
            spread = np.sqrt(fixed_variance * variance)
            correlation = (window(fixed * moving) / count - fixed_mean * mean) / spread
            weight = self._power * correlation ** (self._power - 1) / (count * len(where))
            a, b = weight / spread, weight * correlation / variance
            by_value = fixed * window(a) - moving * window(b) - window(a * fixed_mean - b * mean)
            score = np.mean(correlation**self._power)
            return float(score), to_voxels.T @ ((slopes * by_value) @ points)

        return objective
