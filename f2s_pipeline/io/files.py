"""Files as such: checks, atomic writes and JSON."""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

from f2s_pipeline.errors import InputError

Metadata = dict[str, Any]


def require_file(path: Path) -> None:
    """Tell a missing file from an unfetched one and from an empty one."""
    if path.is_symlink() and not path.exists():
        raise InputError("is a link to content that is not here; try `datalad get` on it", path)
    if not path.is_file():
        raise InputError("is a folder, not a file" if path.is_dir() else "no such file", path)
    if path.stat().st_size == 0:
        raise InputError("the file is empty", path)


def require_writable(folder: Path) -> None:
    """Find out now, and not after the work is done."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def read_text(path: Path) -> str:
    require_file(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError("is not UTF-8 text; save it as UTF-8", path) from error


def read_json(path: Path) -> Metadata:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"is not valid JSON ({error})", path) from error
    if not isinstance(content, dict):
        raise InputError("must hold a JSON object", path)
    return content


def write_atomically(path: Path, content: bytes) -> Path:
    """Write the whole file or none of it. A file that is already right is left untouched."""
    if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
        return path
    return _replace(path, lambda draft: draft.write_bytes(content))


def copy_atomically(source: Path, path: Path) -> Path:
    """The same for a copy of a file, which may be too large for memory."""
    if path.is_file() and checksum(path) == checksum(source):
        return path
    return _replace(path, lambda draft: shutil.copyfile(source, draft))


def _replace(path: Path, write: Callable[[Path], object]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        write(draft)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
    return path


def write_json(path: Path, content: Metadata) -> Path:
    text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
    return write_atomically(path, f"{text}\n".encode())


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
