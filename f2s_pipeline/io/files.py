"""Files as such: checks, atomic writes and JSON."""

import hashlib
import json
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from itertools import product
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


def require_apart(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    for output, source in product(filter(Path.exists, outputs), filter(None, inputs)):
        if source.exists() and output.samefile(source):
            raise InputError("is an input, so it will not be replaced; choose another name", output)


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
    write_together({path: content})
    return path


def write_together(files: Mapping[Path, bytes | Path], surplus: Iterable[Path] = ()) -> list[Path]:
    """Make these contents, or copies of these files, replace a set; `surplus` is the rest of it.

    Whenever this is killed, the files in place are all old or all new, and the last of the set is
    there only if the others are. A full disk changes nothing.
    """
    changed = [path for path, content in files.items() if not _holds(path, content)]
    stale = [*surplus, *filter(Path.exists, changed[::-1])]
    drafts = {path: _draft(path) for path in changed}
    try:
        for path, draft in drafts.items():
            _write(draft, files[path], path)
        if len(files) > 1 and stale:
            if (last := [*files][-1]) in drafts:
                last.unlink(missing_ok=True)
            else:
                drafts[last] = last.rename(_draft(last))
            for path in stale:
                path.unlink(missing_ok=True)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    return list(files)


def remove_drafts(folder: Path) -> None:
    """What a killed writer left. Nobody else may be writing there."""
    for draft in folder.glob(".*.part"):
        draft.unlink()


def _draft(path: Path) -> Path:
    return path.with_name(f".{uuid.uuid4().hex}.part")


def _holds(path: Path, content: bytes | Path) -> bool:
    if not path.is_file():
        return False
    if isinstance(content, Path):  # it may be too large for memory
        return checksum(path) == checksum(content)
    return path.stat().st_size == len(content) and path.read_bytes() == content


def _write(draft: Path, content: bytes | Path, name: Path) -> None:
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        if isinstance(content, Path):
            shutil.copyfile(content, draft)
        else:
            draft.write_bytes(content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(name)) from error


def encode_json(content: Metadata) -> bytes:
    return f"{json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)}\n".encode()


def write_json(path: Path, content: Metadata) -> Path:
    return write_atomically(path, encode_json(content))


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(path: Path) -> str:
    """The checksum of a small file; of a large one, that of samples, which include gzip's own."""
    if (size := path.stat().st_size) <= 2**23:
        return checksum(path)
    digest, block, blocks = hashlib.sha256(), 2**16, 16
    with path.open("rb") as file:
        for index in range(blocks + 1):
            file.seek((size - block) * index // blocks)
            digest.update(file.read(block))
    return digest.hexdigest()
