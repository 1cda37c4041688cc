"""NIfTI images, read a volume at a time."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from f2s_pipeline import limits, naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import Metadata, require_file, write_atomically, write_json

Source = str | Path | nib.Nifti1Image
_BAD_HEADER = (ImageFileError, HeaderDataError, ValueError, OverflowError)
_DAMAGE: Any = (OSError, EOFError, zlib.error, isal_zlib.error, *_BAD_HEADER)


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


def _name(source: Source) -> Path:
    return Path(source if isinstance(source, str | Path) else source.get_filename() or "the image")


def _open(source: Source, most_voxels: int = limits.MAX_VOXELS) -> nib.Nifti1Image:
    path, image = _name(source), cast(Any, source)
    if isinstance(source, str | Path):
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
    if (voxels := math.prod(image.shape[:3])) > most_voxels:
        raise InputError(f"has {voxels:,} voxels; the limit is {most_voxels:,}", path)
    return image


def read_volume(source: Source, most_voxels: int = limits.MAX_VOXELS) -> Volume:
    path, image = _name(source), _open(source, most_voxels)
    if image.ndim < 3 or math.prod(image.shape[3:]) != 1:
        raise InputError(f"must be one 3D volume, but its shape is {image.shape}", path)
    with _reading(path):
        return Volume(np.asarray(image.dataobj).reshape(image.shape[:3]), np.asarray(image.affine))


def write_volume(path: Path, volume: Volume, metadata: Metadata) -> list[Path]:
    """Write a .nii.gz in scanner space, and its sidecar. The same volume gives the same bytes."""
    image = nib.Nifti1Image(volume.data, volume.affine)
    image.set_sform(volume.affine, "scanner")
    image.set_qform(volume.affine, "scanner")
    image.header.set_xyzt_units("mm")
    content = igzip.compress(image.to_bytes(), mtime=0)
    return [write_json(naming.sidecar(path), metadata), write_atomically(path, content)]


class Series(Protocol):
    """Volumes that can be read in order, as from a BoldImage."""

    path: Path
    shape: tuple[int, ...]
    length: int
    affine: np.ndarray

    def stream(self, voxels: np.ndarray) -> Iterator[np.ndarray]: ...


class BoldImage:
    """A 4D image. A file is never in memory whole."""

    def __init__(self, source: Source) -> None:
        path, image = _name(source), _open(source)
        if image.ndim != 4 or min(image.shape) < 2:
            raise InputError(f"must be a 4D series, but its shape is {image.shape}", path)
        if (length := image.shape[3]) > limits.MAX_VOLUMES:
            raise InputError(f"has {length:,} volumes; the limit is {limits.MAX_VOLUMES:,}", path)
        self.path, self.shape, self.length = path, image.shape[:3], length
        self.affine = np.asarray(image.affine)
        self._storage: Any = image.dataobj

    def volumes(self) -> Iterator[np.ndarray]:
        for values in self.stream(np.arange(math.prod(self.shape))):
            yield values.reshape(self.shape, order="F")

    def stream(self, voxels: np.ndarray) -> Iterator[np.ndarray]:
        """Each volume's values at `voxels`, which are flat indices in Fortran order."""
        storage = self._storage
        if getattr(storage, "file_like", None) != str(self.path):  # it was made in memory
            for values in np.moveaxis(np.asarray(storage), -1, 0):
                yield values.ravel("F").take(voxels).astype(np.float64)
            return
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
