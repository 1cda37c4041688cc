"""f2s slurm BIDS_DIR OUTPUT_DIR"""

import logging
import shlex
from argparse import Namespace
from pathlib import Path

from f2s_bids_app.commands import DONE
from f2s_bids_app.receipts import Receipt
from f2s_bids_app.request import Request, read_request
from f2s_bids_app.slurm import scripts, submissions
from f2s_bids_app.slurm.jobs import job_scripts
from f2s_pipeline.errors import InputError, some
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
    # The queue comes first: a task that ends meanwhile then has its receipt.
    queue = submissions.read_queue(request.output_dir)
    receipts = [Receipt(request, person) for person, own in request.found.items() if own]
    missing = [receipt for receipt in receipts if not receipt.holds(pages=request.reports)]
    wanted = [receipt for receipt in missing if receipt.name not in queue.receipts]
    counts = len(receipts) - len(missing), len(missing) - len(wanted), len(wanted)
    log.info("Participants: %d finished, %d in the queue, %d to run.", *counts)
    if not (wanted or queue.lacks_group_job):
        log.info("There is nothing to submit. To redo the group level, run it directly.")
        return DONE
    submit = _write(request, arguments, wanted, queue)
    log.info("To run: %s", some(receipt.person for receipt in wanted) or "the group job")
    if not arguments.submit:
        log.info("Nothing was submitted. Add --submit, or run: bash %s", shlex.quote(str(submit)))
        return DONE
    for job, name in map(str.split, scheduler.call("bash", submit).splitlines()):
        log.info("Submitted job %s: %s", job, name)
    log.info("The logs will be in %s", submit.with_name(scripts.LOGS))
    return DONE


def _write(
    request: Request, arguments: Namespace, wanted: list[Receipt], queue: submissions.Queue
) -> Path:
    if not (size := arguments.max_array_size or submissions.largest_array()):
        raise InputError("this cluster has job arrays turned off; use --plugin SLURM")
    starts = enumerate(range(0, len(wanted), size), 1)
    arrays = {
        f"participants-{number}.sbatch": wanted[start : start + size] for number, start in starts
    }
    people = {name: [receipt.person for receipt in own] for name, own in arrays.items()}
    folder, files = (
        submissions.next_folder(request.output_dir),
        job_scripts(request, arguments, people),
    )
    # Someone who is queued with other options must get these ones last.
    overlaps = any(receipt.person in queue.people for receipt in wanted)
    files[scripts.SUBMIT] = scripts.submit_script(
        folder,
        files,
        queue.jobs,
        [*arguments.sbatch_args, f"--comment={submissions.tag(request.output_dir)}"],
        in_turn=bool(arguments.throttle) or overlaps,
    )
    tasks = {name: [receipt.name for receipt in own] for name, own in arrays.items()}
    return submissions.write(folder, files, tasks)
