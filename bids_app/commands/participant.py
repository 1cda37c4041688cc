"""f2s BIDS_DIR OUTPUT_DIR participant"""

import logging
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from f2s_bids_app.commands import DONE, SOME_FAILED
from f2s_bids_app.diffusion_runs import Diffusion
from f2s_bids_app.execution import Execution
from f2s_bids_app.pages import keep_matplotlib_out_of_home
from f2s_bids_app.parser.options import LOCAL
from f2s_bids_app.person_pages import update_pages
from f2s_bids_app.receipts import Receipt
from f2s_bids_app.request import Request, read_request
from f2s_pipeline.io.outputs import retire_removed
from f2s_pipeline.model.opened import open_predictor
from f2s_workflows.plugins.local import LocalPlugin
from f2s_workflows.plugins.outcomes import Report

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    request = read_request(arguments)
    output_dir, jobs, settings = request.output_dir, request.jobs, request.settings
    scans = sum(isinstance(job, Diffusion) for job in jobs)
    if arguments.plugin == LOCAL:
        plugin = _local_plugin(request, arguments, predicts=len(jobs) > scans)
        settings = replace(settings, threads=max(1, arguments.nprocs // max(scans, 1)))
    else:
        plugin = _cluster_plugin(arguments.plugin, arguments.plugin_args, settings.device)
        settings = replace(settings, threads=arguments.nprocs)
    request.describe_output()
    _announce(request, len(jobs) - scans, scans, arguments.tractography)

    keep_matplotlib_out_of_home(request.work_dir)
    receipts = [Receipt(request, person) for person, own in request.found.items() if own]
    for person in request.found:
        for name in sorted(retire_removed(output_dir, person, settings.atlas.name)):
            log.warning("%s is no longer in the input; any results are in .superseded", name)
    execution = Execution(settings, request.bids_dir, output_dir, request.work_dir)
    for receipt in receipts:
        for one in () if receipt.holds(pages=False) else request.found[receipt.person]:
            execution.begin(one)
    for refusal in request.refusals:
        execution.refuse(refusal)
    done = execution.run(jobs, plugin)
    undrawn = update_pages(request, arguments.nprocs, arguments.mem / 1024)
    unfinished = execution.failed_people | undrawn
    for receipt in receipts:
        if receipt.person not in unfinished:
            receipt.write()
    asked = len(jobs) + len(request.refusals)
    log.info("%d of %d runs are in %s", done, asked, output_dir)
    return DONE if done == asked and not undrawn else SOME_FAILED


def _announce(request: Request, runs: int, scans: int, tractography: bool) -> None:
    settings = request.settings
    if runs:
        lack = f"No connectome is predicted, as no --model was given for {settings.atlas.name}."
        for statement in settings.card.statements() if settings.card else [lack]:
            log.info("%s", statement)
        if (
            trained_on := settings.card and settings.card.atlas
        ) and trained_on != settings.atlas.name:
            log.warning(
                "the model's atlas is called %s; only the regions' names show that %s is the same",
                *(trained_on, settings.atlas.name),
            )
        log.info("BOLD runs: %d. Denoising: %s.", runs, settings.strategy)
    if scans:
        log.info(
            "DWI scans: %d. Streamlines: %d, %s.", scans, settings.streamlines, settings.tracking
        )
    elif tractography:
        log.warning("there is no DWI to track")


def _local_plugin(
    request: Request, arguments: Namespace, predicts: bool
) -> Callable[[Report], Any]:
    model, device, warm_up = request.settings.model, request.settings.device, None
    if model and predicts:
        warm_up = partial(open_predictor, model, device)
        if device == "cuda":
            from f2s_pipeline.model.tensors import choose_device

            choose_device(device)
    return partial(
        LocalPlugin, cpus=arguments.nprocs, memory_gb=arguments.mem / 1024, warm_up=warm_up
    )


def _cluster_plugin(name: str, file: Path | None, device: str) -> Callable[[Report], Any]:
    from f2s_workflows.plugins import slurm

    requests = slurm.Requests(slurm.read_arguments(file) if file else {}, gpu=device == "cuda")
    return partial(slurm.Slurm if name == "SLURM" else slurm.SlurmGraph, requests=requests)
