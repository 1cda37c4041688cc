"""Rigid realignment of volumes that share one contrast, by Gauss-Newton least squares."""

import numpy as np
from nibabel.affines import apply_affine
from scipy import linalg, ndimage

from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import volumes
from f2s_pipeline.registration.transforms import RIGID, generators

_VOXEL_MM = 4
_FINE_MM, _COARSE_MM = 2.5, 8  # of smoothing
_POINTS = 10_000
_SETTLED_MM = 0.01
_ITERATIONS = 30
_LEAST_CORRELATION = 0.7


class Realigner:
    """Finds how the head has moved since `reference`. Volumes may differ in overall brightness."""

    def __init__(self, reference: Volume) -> None:
        self._affine, small = reference.affine, volumes.shrink(reference, _VOXEL_MM)
        if min(small.data.shape) < 4 or not small.data.max() > max(small.data.min(), 0):
            raise InputError("is blank or too thin, so head motion cannot be measured in it")
        self._fine, self._coarse = _Level(small, _FINE_MM), _Level(small, _COARSE_MM)
        self.centre = self._fine.centre

    def locate(self, data: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The transform from the reference's world to where the same tissue is in `data`.

        `data` is on the reference's grid. The last volume's transform is a good `start`.
        """
        volume = volumes.shrink(Volume(data, self._affine), _VOXEL_MM)
        found, correlation = self._fine.fit(volume, np.eye(4) if start is None else start)
        if correlation < 0.95:
            again = self._fine.fit(volume, self._coarse.fit(volume, np.eye(4))[0])
            found, correlation = max((found, correlation), again, key=lambda fit: fit[1])
        if correlation < _LEAST_CORRELATION:
            raise InputError(f"does not match the other volumes (r = {correlation:.2f})")
        return found


def undo_motion(
    volume: Volume, transform: np.ndarray, voxels: np.ndarray | None = None
) -> np.ndarray:
    """The realigned volume, by cubic splines: all of it, or its values at (points, 3) `voxels`."""
    to_volume = np.linalg.solve(volume.affine, transform @ volume.affine)
    data = np.nan_to_num(volume.data.astype(np.float32), posinf=0, neginf=0)
    wanted = np.moveaxis(np.indices(data.shape), 0, -1) if voxels is None else voxels
    return _spline_values(_spline(data), apply_affine(to_volume, wanted))


class _Level:
    """The reference at one smoothness. Its gradient serves for every volume and every step."""

    def __init__(self, reference: Volume, sigma_mm: float) -> None:
        self._sigma, data = sigma_mm, volumes.smooth(reference, sigma_mm).data
        head = np.argwhere(ndimage.binary_dilation(data > data.mean()))
        head = head[np.unique((np.arange(_POINTS) * 0.6180339887 % 1 * len(head)).astype(int))]
        self._points, self._values = apply_affine(reference.affine, head), data[tuple(head.T)]
        self.centre = self._points.mean(axis=0)
        self._motions, self._to_voxels = (
            generators(RIGID, self.centre),
            linalg.inv(reference.affine),
        )
        spline = _spline(data)
        self._design = np.column_stack([
            *(self._change(spline, motion) for motion in self._motions),
            self._values,
            np.ones(len(head)),
        ])  # fmt: skip
        self._inside = self._depth(head, data.shape)

    def fit(self, volume: Volume, transform: np.ndarray) -> tuple[np.ndarray, float]:
        """The transform, and the correlation that it reaches."""
        spline = _spline(volumes.smooth(volume, self._sigma).data)
        for _ in range(_ITERATIONS):
            voxels = apply_affine(self._to_voxels @ transform, self._points)
            values = _spline_values(spline, voxels)
            weights = self._inside * self._depth(voxels, spline.shape)
            weighted = self._design.T * weights
            *step, gain, _ = np.linalg.lstsq(weighted @ self._design, weighted @ values)[0]
            if not gain > 1e-6 or np.linalg.norm(step) > 100 * gain:
                return transform, 0
            transform = transform @ linalg.expm(np.tensordot(step, self._motions, 1) / -gain)
            if np.linalg.norm(step) < _SETTLED_MM * gain:
                break
        (first, both), (_, second) = np.cov(values, self._values, aweights=weights)
        return transform, both / np.sqrt(first * second + 1e-30)

    def _change(self, spline: np.ndarray, motion: np.ndarray) -> np.ndarray:
        ahead, behind = (
            _spline_values(spline, apply_affine(self._to_voxels @ linalg.expm(step), self._points))
            for step in (motion / 2, -motion / 2)
        )
        return ahead - behind

    @staticmethod
    def _depth(voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Weights that fade to 0 at the edge of the view, where smoothing has made values up."""
        margin = np.minimum(voxels, np.array(shape) - 1 - voxels).min(axis=1)
        return (margin - 0.5).clip(0, 1)


def _spline(data: np.ndarray) -> np.ndarray:
    return ndimage.spline_filter(data, output=np.float32, mode="mirror")


def _spline_values(spline: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Past its edges the volume continues unchanged."""
    inside = np.moveaxis(voxels.clip(0, np.array(spline.shape) - 1), -1, 0)
    return ndimage.map_coordinates(spline, inside, prefilter=False, mode="mirror")
