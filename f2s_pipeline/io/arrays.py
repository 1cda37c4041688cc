"""Tables in .npy and .mat files, and the limits on any table's size."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from f2s_pipeline import limits
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.files import require_file

SUFFIXES = (".npy", ".mat")


def require_size(path: Path) -> None:
    require_file(path)
    if path.stat().st_size > limits.MAX_TABLE_BYTES:
        cause = f"is over the limit of {limits.MAX_TABLE_BYTES >> 20} MB for a table"
        raise InputError(cause, path)


def require_shape(shape: Sequence[int], path: Path) -> None:
    if math.prod(shape) > limits.MAX_TABLE_CELLS:
        size = " × ".join(f"{side:,}" for side in shape)
        raise InputError(f"has {size} cells; the limit is {limits.MAX_TABLE_CELLS:,}", path)


def read_mat(path: Path) -> dict[str, Any]:
    """A .mat file's variables by name. Sparse matrices are filled in."""
    from scipy.io import loadmat, whosmat
    from scipy.sparse import issparse

    require_size(path)
    with _reading(path):
        for _, shape, _ in whosmat(path):  # compressed, a small file can hold a huge array
            require_shape(shape, path)
        found = loadmat(path)
    return {name: one.toarray() if issparse(one) else one for name, one in found.items()}


def read_table(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """The file's one table, and the names of its columns if one list in the file can be those."""
    found = read_mat(path) if path.suffix.lower() == ".mat" else {"array": _read_npy(path)}
    found = {name: array for name, array in found.items() if isinstance(array, np.ndarray)}
    tables = {
        name: array
        for name, array in found.items()
        if array.dtype.kind in "iuf" and array.ndim == 2 and min(array.shape) > 1
    }
    if len(tables) != 1:
        held = [
            f"{name} ({' × '.join(map(str, one.shape))} {one.dtype})" for name, one in found.items()
        ]
        raise InputError(f"must hold one 2D array of numbers; it has {some(held) or 'none'}", path)
    values = np.array(tables.popitem()[1], np.float64, order="C")
    lists = [texts(array) for array in found.values() if array.dtype.kind in "OU"]
    lists = [names for names in lists if len(set(names)) == len(names) == values.shape[1]]
    if len(lists) > 1:
        raise InputError("has several lists that could name its columns; keep one", path)
    return values, lists[0] if lists else None


def texts(array: np.ndarray) -> list[str]:
    """The strings of MATLAB's cell array or padded char matrix."""
    return [str(np.squeeze(cell)).strip() for cell in array.ravel()]


def _read_npy(path: Path) -> np.ndarray:
    require_size(path)
    with _reading(path):
        mapped = np.lib.format.open_memmap(path, "r")
    require_shape(mapped.shape, path)
    return mapped


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        raise InputError("is in MATLAB's format 7.3; save it with -v7", path) from error
    except Exception as error:  # NumPy and SciPy raise a dozen kinds for a damaged file
        raise InputError(f"cannot be read ({error})", path) from error
