"""NIfTI images, read a volume at a time."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from f2s_pipeline import limits
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import require_file

_DAMAGE: Any = (OSError, EOFError, zlib.error, isal_zlib.error, ImageFileError, HeaderDataError)


class Volume(NamedTuple):
    """A 3D array and its voxel-to-world affine."""

    data: np.ndarray
    affine: np.ndarray


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        raise InputError("permission to read it is denied", path) from error
    except _DAMAGE as error:
        raise InputError(f"is damaged or is not a NIfTI image ({error})", path) from error


def _open(path: Path) -> nib.Nifti1Image:
    require_file(path)
    with _reading(path):
        image = nib.load(path)
    if not isinstance(image, nib.Nifti1Image):
        raise InputError("is not a NIfTI volume", path)
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("has neither an sform nor a qform, so its orientation is unknown", path)
    affine = np.asarray(image.affine)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine) < 4:
        raise InputError("has an affine that cannot be inverted", path)
    if image.get_data_dtype().kind not in "iuf":
        raise InputError(f"holds {image.get_data_dtype()} values, not real numbers", path)
    if (voxels := math.prod(image.shape[:3])) > limits.MAX_VOXELS:
        raise InputError(f"has {voxels:,} voxels; the limit is {limits.MAX_VOXELS:,}", path)
    return image


def read_volume(path: Path) -> Volume:
    image = _open(path)
    if image.ndim < 3 or math.prod(image.shape[3:]) != 1:
        raise InputError(f"must be one 3D volume, but its shape is {image.shape}", path)
    with _reading(path):
        return Volume(np.asarray(image.dataobj).reshape(image.shape[:3]), np.asarray(image.affine))


class BoldImage:
    """A 4D image that is never in memory whole."""

    def __init__(self, path: Path) -> None:
        image = _open(path)
        if image.ndim != 4 or min(image.shape) < 2:
            raise InputError(f"must be a 4D series, but its shape is {image.shape}", path)
        if (length := image.shape[3]) > limits.MAX_VOLUMES:
            raise InputError(f"has {length:,} volumes; the limit is {limits.MAX_VOLUMES:,}", path)
        self.path, self.shape, self.length = path, image.shape[:3], length
        self.affine = np.asarray(image.affine)
        self._storage: Any = image.dataobj

    def stream(self, voxels: np.ndarray) -> Iterator[np.ndarray]:
        """Each volume's values at `voxels`, which are flat indices in Fortran order."""
        storage = self._storage
        volume = np.empty(math.prod(self.shape), storage.dtype)
        opener: Any = igzip.open if self.path.suffix == ".gz" else open
        with _reading(self.path), opener(self.path, "rb") as file:
            file.read(storage.offset)
            for index in range(self.length):
                if file.readinto(volume.view(np.uint8)) != volume.nbytes:
                    raise EOFError(f"it ends in volume {index + 1} of {self.length}")
                values = volume.take(voxels).astype(np.float64)
                if (storage.slope, storage.inter) != (1, 0):
                    values = values * storage.slope + storage.inter
                yield values
            file.read(1)  # gzip verifies its checksum only at the end
