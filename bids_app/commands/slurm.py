"""f2s slurm BIDS_DIR OUTPUT_DIR"""

import logging
import shlex
import sys
from argparse import Namespace
from pathlib import Path

from f2s_bids_app.commands import DONE
from f2s_bids_app.parser import rewrite
from f2s_bids_app.receipts import Receipt
from f2s_bids_app.request import Request, read_request
from f2s_bids_app.slurm import scripts, submissions
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.atlases import AAL90_FILES
from f2s_pipeline.io.dataset import lock
from f2s_pipeline.io.participants import read_groups
from f2s_workflows import scheduler

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    if arguments.submit:
        scheduler.require_here()
    if arguments.image and not arguments.image.exists():
        raise InputError("no such image", arguments.image)
    request = read_request(arguments)
    _require_runs_and_groups(request, arguments)
    request.describe_output()  # the group job needs this even if every task fails
    with lock(request.output_dir, "slurm"):  # or two calls at once would both submit everyone
        return _plan(request, arguments)


def _require_runs_and_groups(request: Request, arguments: Namespace) -> None:
    if absent := next((one for one in request.refusals if not one.images), None):
        raise absent.error
    if arguments.contrast:
        column, first, second = arguments.contrast
        table = arguments.participants_file or request.bids_dir / "participants.tsv"
        read_groups(table, list(request.found), column, (first, second), arguments.covariates)


def _plan(request: Request, arguments: Namespace) -> int:
    receipts = [Receipt(request, person) for person, own in request.found.items() if own]
    queued, missing = (
        submissions.unfinished(request.output_dir),
        [r for r in receipts if not r.holds()],
    )
    wanted = [receipt for receipt in missing if receipt.name not in queued]
    counts = len(receipts) - len(missing), len(missing) - len(wanted), len(wanted)
    log.info("Participants: %d finished, %d in the queue, %d to run.", *counts)
    if not wanted:
        log.info(
            "There is nothing to submit. `f2s BIDS_DIR OUTPUT_DIR group` redoes the group level."
        )
        return DONE
    if not (size := arguments.max_array_size or submissions.largest_array()):
        raise InputError("this cluster has job arrays turned off; use --plugin SLURM")

    starts = enumerate(range(0, len(wanted), size), 1)
    arrays = {
        f"participants-{number}.sbatch": wanted[start : start + size] for number, start in starts
    }
    folder, files = (
        submissions.next_folder(request.output_dir),
        _job_scripts(request, arguments, arrays),
    )
    extra = [*arguments.sbatch_args, f"--comment={submissions.tag(request.output_dir)}"]
    files[scripts.SUBMIT] = scripts.submit_script(
        folder, list(arrays), sorted(set(queued.values())), extra, in_turn=bool(arguments.throttle)
    )
    tasks = {name: [receipt.name for receipt in own] for name, own in arrays.items()}
    submit = submissions.write(folder, files, tasks)
    log.info("To run: %s", some(receipt.person for receipt in wanted))
    if not arguments.submit:
        log.info("Nothing was submitted. Add --submit, or run: bash %s", shlex.quote(str(submit)))
        return DONE
    for job, name in map(str.split, scheduler.call("bash", submit).splitlines()):
        log.info("Submitted job %s: %s", job, name)
    log.info("The logs will be in %s", submit.with_name(scripts.LOGS))
    return DONE


def _job_scripts(
    request: Request, arguments: Namespace, arrays: dict[str, list[Receipt]]
) -> dict[str, str]:
    atlas, gpu = request.settings.atlas, arguments.gpu or arguments.device == "cuda"
    asked = {
        "partition": arguments.partition,
        "account": arguments.account,
        "time": arguments.time,
        "nodes": 1,
        "cpus-per-task": arguments.nprocs,
        "mem": f"{arguments.mem}M",
    }
    files = {"atlas": atlas.image, "atlas_table": atlas.table} if atlas != AAL90_FILES else {}
    # A task that was given a GPU and finds none must fail, and not hold it idle.
    device = {"device": "cuda"} if gpu else {}
    task = _start(request, arguments, gpu)
    task += rewrite(arguments, "participant", participant_label=None, **files, **device)
    group = _start(request, arguments, False)
    group += rewrite(arguments, "group", participant_label=None, atlas=atlas.name)

    gres = ":".join(filter(None, ("gpu", arguments.gpu_type, "1"))) if gpu else None
    texts, throttle = {}, f"%{arguments.throttle}" if arguments.throttle else ""
    for name, receipts in arrays.items():
        own = {"array": f"0-{len(receipts) - 1}{throttle}", "gres": gres}
        labels = [receipt.person.removeprefix("sub-") for receipt in receipts]
        texts[name] = scripts.array_script(labels, task, {"job-name": "f2s"} | asked | own)
    asked["partition"] = arguments.group_partition or arguments.partition
    texts[scripts.GROUP] = scripts.group_script(group, {"job-name": "f2s-group"} | asked)
    return texts


def _start(request: Request, arguments: Namespace, gpu: bool) -> list[str]:
    """The words that start f2s in a job."""
    if not arguments.image:
        return [sys.executable, "-m", "f2s_bids_app"]
    read: list[Path | None] = [request.bids_dir, *request.settings.atlas_inputs.values()]
    read += [arguments.model, arguments.bids_filter_file, arguments.participants_file]
    # A participant's folder may be a link to another disk.
    homes = {(request.bids_dir / person).resolve().parent for person in request.found}
    request.work_dir.mkdir(parents=True, exist_ok=True)
    written = [request.output_dir, request.work_dir]
    return scripts.in_image(arguments.image, [*filter(None, read), *homes], written, gpu)
