"""SLURM's commands."""

import os
import shutil
import subprocess
from pathlib import Path

from f2s_pipeline.errors import InputError


def is_here() -> bool:
    return shutil.which("sbatch") is not None


def require_here() -> None:
    if not is_here():
        raise InputError("SLURM's sbatch is not on the PATH; run this on a cluster's login node")


def call(*words: str | Path) -> str:
    """What a command prints. If it fails, the error is its last complaint."""
    require_here()
    # Users set these to shape their own listings; they would hide jobs here.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SQUEUE_")}
    result = subprocess.run(words, capture_output=True, text=True, env=environment, check=False)
    if result.returncode:
        raise InputError(f"SLURM refused: {result.stderr.strip() or result.stdout.strip()}")
    return result.stdout


def queued(tag: str) -> list[str]:
    """This user's unfinished jobs with `tag` as their comment. An array's tasks are JOB_INDEX."""
    listing = call("squeue", "--noheader", "--all", "--array", "--me", "--format=%i %k")
    return [line.split()[0] for line in listing.splitlines() if line.split()[1:] == [tag]]


def log_pattern(folder: Path, name: str) -> str:
    """SLURM expands % in the whole of a log's path, and has no way to write a backslash there."""
    if "\\" in str(folder):
        raise InputError("SLURM cannot write logs to a path with a backslash in it", folder)
    return f"{str(folder).replace('%', '%%')}/{name}"
