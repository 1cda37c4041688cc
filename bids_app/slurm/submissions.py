"""Each call's scripts and logs, in a numbered folder of the output."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from f2s_bids_app.slurm import scripts
from f2s_pipeline import naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import read_json, write_atomically, write_json
from f2s_workflows import scheduler
from f2s_workflows.settings import short_hash

_TASKS = "tasks.json"
_USUAL_ARRAY_SIZE = 1001  # SLURM's default


def tag(output_dir: Path) -> str:
    """The comment of every job that writes to this folder."""
    return f"f2s-{short_hash(str(output_dir.resolve()))}"


def largest_array() -> int:
    """Scripts can be written where there is no cluster to ask."""
    config = ""
    with suppress(InputError):
        config = scheduler.call("scontrol", "show", "config")
    limits = re.findall(r"(?:MaxArraySize\s*= |max_array_tasks=)(\d+)", config)
    return min(map(int, limits), default=_USUAL_ARRAY_SIZE)


def next_folder(output_dir: Path) -> Path:
    folders = (output_dir / naming.SLURM / f"{number:03}" for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def write(folder: Path, files: Mapping[str, str], tasks: Mapping[str, Sequence[str]]) -> Path:
    """Return the script that submits them. `tasks` has each array's receipts, by its script."""
    (folder / scripts.LOGS).mkdir(parents=True)
    write_json(folder / _TASKS, dict(tasks))
    for name, text in files.items():
        write_atomically(folder / name, text.encode(errors="surrogateescape"))
    return folder / scripts.SUBMIT


@dataclass(frozen=True)
class Queue:
    """What earlier calls have left waiting or running."""

    jobs: list[str]
    receipts: set[str]  # that its tasks will write
    lacks_group_job: bool  # as SLURM refused the last one

    @cached_property
    def people(self) -> set[str]:
        return {receipt.split("_")[0] for receipt in self.receipts}


def read_queue(output_dir: Path) -> Queue:
    lists = sorted((output_dir / naming.SLURM).glob(f"*/{scripts.SUBMITTED}"))
    queued = set(scheduler.queued(tag(output_dir))) if lists and scheduler.is_here() else set()
    receipts: set[str] = set()
    for submitted in lists if queued else ():
        tasks = read_json(submitted.with_name(_TASKS))
        for job, script in map(str.split, submitted.read_text().splitlines()):
            own = enumerate(tasks.get(script, ()))
            receipts.update(receipt for index, receipt in own if f"{job}_{index}" in queued)
    jobs = sorted({task.split("_")[0] for task in queued})
    return Queue(jobs, receipts, bool(lists) and scripts.GROUP not in lists[-1].read_text())
