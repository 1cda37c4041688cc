"""Finished work on disk, named by all that it was made from."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from f2s_pipeline import __version__
from f2s_pipeline.io.files import write_atomically

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Store:
    folder: Path

    def path(self, name: str, *inputs: Any) -> Path:
        return self.folder / f"{name}-{_digest((__version__, inputs)).hex()[:16]}"

    def call(self, function: Callable[..., Arrays], *inputs: Any) -> Arrays:
        """`function(*inputs)`, computed once. A result is written whole or not at all."""
        path = self.path(function.__name__, *inputs).with_suffix(".npz")
        if not path.exists():
            np.savez(content := io.BytesIO(), **function(*inputs))
            write_atomically(path, content.getvalue())
        with np.load(path) as arrays:
            return dict(arrays)


def _digest(value: Any) -> bytes:
    """Of the content: an array's repr leaves most of it out, and pickles vary between runs."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        content = b"".join(map(_digest, value))
    elif isinstance(value, np.ndarray):
        content = f"{value.shape} {value.dtype}".encode() + value.tobytes()
    else:
        content = repr(value).encode()
    return hashlib.sha256(content).digest()
