"""What f2s keeps for its reports and its group level, in a hidden folder of the output."""

import io
import zlib
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from f2s_pipeline import naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import read_json, write_atomically, write_json

DONE, SKIPPED, FAILED = "done", "skipped", "failed"
SLICES, MOTION, SAMPLER = "slices", "motion", "sampler"


def write_snapshot(start: Path, kind: str, arrays: dict[str, Any]) -> Path:
    """Arrays to draw from. `start` is a folder and a run's prefix; a sink files it as a record."""
    np.savez_compressed(content := io.BytesIO(), **arrays)
    return write_atomically(start.with_name(f"{start.name}_{kind}.npz"), content.getvalue())


def read_snapshot(output_dir: Path, prefix: str, kind: str) -> dict[str, np.ndarray]:
    """Nothing, if the records were not copied along with the results."""
    path = output_dir / naming.record(f"{prefix}_{kind}.npz")
    if not path.is_file():
        return {}
    try:
        with np.load(path) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"is damaged ({error})", path) from error


def write_status(output_dir: Path, run: str, atlas: str, status: str, reason: str) -> None:
    """`run` is a name from `naming.run`."""
    path = output_dir / naming.statuses(run, atlas) / f"{run}.json"
    write_json(path, {"status": status, "reason": reason})


def read_statuses(output_dir: Path, person: str, atlas: str) -> dict[str, tuple[str, str]]:
    """The status and its reason, for each run of `person` (such as sub-01) that was attempted."""
    paths = sorted((output_dir / naming.statuses(person, atlas)).glob("*.json"))
    records = {path.stem: read_json(path) for path in paths}
    return {run: (record["status"], record["reason"]) for run, record in records.items()}
