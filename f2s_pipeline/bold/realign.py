"""Head motion in a raw run. The corrected run is never stored: it is computed as it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from f2s_pipeline.bold.echoes import echo_weights
from f2s_pipeline.bold.image_confounds import DUMMY_WINDOW, count_dummy_scans
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io.images import BoldImage, Volume
from f2s_pipeline.registration.motion import Realigner, undo_motion
from f2s_pipeline.registration.volumes import shrink

_AVERAGED_VOLUMES = 20
_LEAST_SIGNAL = 0.1  # of the head's mean brightness


@dataclass(frozen=True)
class Realignment:
    transforms: np.ndarray  # (volumes, 4, 4): from the reference's world to each volume's
    centre: np.ndarray  # of the head
    weights: np.ndarray  # (echoes, x, y, z)
    reference: np.ndarray  # a mean of realigned, combined volumes

    def save(self, path: Path) -> Path:
        np.savez(path, **vars(self))
        return path

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**arrays)

    def has_signal(self) -> np.ndarray:
        """False in air, and where the signal has dropped out."""
        head = self.reference[self.reference > self.reference.mean()]
        return self.reference > _LEAST_SIGNAL * head.mean()


def realign(echoes: Sequence[BoldImage], echo_times: Sequence[float] = ()) -> Realignment:
    """Measure motion on the first echo, which has the most signal, against a typical volume."""
    first = echoes[0]
    _require_one_run(echoes, echo_times)
    dummies, typical = _survey(first)
    with blame(first.path):
        realigner = Realigner(Volume(next(islice(first.volumes(), typical, None)), first.affine))
    transforms: list[np.ndarray] = []
    for index, data in enumerate(first.volumes()):
        try:
            transforms.append(realigner.locate(data, transforms[-1] if transforms else None))
        except InputError as error:
            cause = f"volume {index + 1} of {first.length} {error.cause}; it may be corrupt"
            raise InputError(cause, first.path) from error

    averaged = slice(dummies, dummies + _AVERAGED_VOLUMES)
    means = np.array([_mean(echo, transforms, averaged) for echo in echoes])
    weights = echo_weights(means, echo_times) if len(echoes) > 1 else np.ones_like(means)
    return Realignment(np.array(transforms), realigner.centre, weights, (weights * means).sum(0))


class RealignedBold:
    """Reads as a BoldImage does, with the motion undone and the echoes combined."""

    def __init__(self, echoes: Sequence[BoldImage], realignment: Realignment) -> None:
        self._echoes, self._realignment, first = echoes, realignment, echoes[0]
        self.path, self.shape = first.path, first.shape
        self.length, self.affine = first.length, first.affine

    def stream(self, voxels: np.ndarray) -> Iterator[np.ndarray]:
        where = np.unravel_index(voxels, self.shape, "F")
        weights = np.array([weight[where] for weight in self._realignment.weights])
        points = np.transpose(where)
        readers = (echo.volumes() for echo in self._echoes)
        for transform, *echoes in zip(self._realignment.transforms, *readers, strict=True):
            values = [undo_motion(Volume(data, self.affine), transform, points) for data in echoes]
            yield np.sum(weights * values, axis=0, dtype=float)


def _require_one_run(echoes: Sequence[BoldImage], echo_times: Sequence[float]) -> None:
    first, *others = echoes
    for echo in others:
        same_size = (echo.shape, echo.length) == (first.shape, first.length)
        if not (same_size and np.allclose(echo.affine, first.affine, atol=0.01)):
            raise InputError(f"has another grid or length than {first.path.name}", echo.path)
    if others and not len(echoes) == len(echo_times) == len(set(echo_times)):
        raise InputError("its echoes need an EchoTime each, all different", first.path)


def _survey(bold: BoldImage) -> tuple[int, int]:
    """The number of dummy scans, and the index of the most typical of the volumes after them."""
    start = islice(bold.volumes(), DUMMY_WINDOW)
    coarse = np.array([shrink(Volume(data, bold.affine), 6).data.ravel() for data in start])
    dummies = count_dummy_scans(coarse.mean(axis=1))
    steady = coarse[dummies:]
    return dummies, dummies + int(np.abs(steady - np.median(steady, axis=0)).sum(axis=1).argmin())


def _mean(echo: BoldImage, transforms: list[np.ndarray], chosen: slice) -> np.ndarray:
    volumes = islice(echo.volumes(), chosen.start, chosen.stop)
    pairs = zip(volumes, transforms[chosen], strict=True)
    total = sum(undo_motion(Volume(data, echo.affine), transform) for data, transform in pairs)
    return np.asarray(total) / len(transforms[chosen])
