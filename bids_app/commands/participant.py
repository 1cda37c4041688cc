"""f2s BIDS_DIR OUTPUT_DIR participant"""

import logging
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from f2s_bids_app import discovery
from f2s_bids_app.commands import DONE, SOME_FAILED
from f2s_bids_app.diffusion_runs import Diffusion, find_diffusion
from f2s_bids_app.execution import Execution, Job
from f2s_bids_app.pages import keep_matplotlib_out_of_home, update_pages
from f2s_pipeline.atlas.packaged import SPACES, load_aal90
from f2s_pipeline.dwi.methods import DEFAULT_STREAMLINES, PROBABILISTIC
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.dataset import DIFFUSION, SOURCE, describe_dataset
from f2s_pipeline.model.card import STARTER
from f2s_workflows.settings import Settings

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    bids_dir, output_dir = arguments.bids_dir, arguments.output_dir
    work_dir = arguments.work_dir or output_dir / ".work"
    settings = Settings(
        arguments.model or STARTER,
        arguments.denoise,
        arguments.samples,
        arguments.seed,
        arguments.device,
        arguments.tracking or PROBABILISTIC,
        arguments.streamlines or DEFAULT_STREAMLINES,
        arguments.save_tractogram,
    )
    for folder in (output_dir, work_dir):
        _require_outside(folder, bids_dir)
    _require_usable(settings)
    found = _find(arguments)
    runs = [one for one in found if not isinstance(one, discovery.Refusal)]
    scans = sum(isinstance(one, Diffusion) for one in runs)
    links = [SOURCE] * (len(runs) > scans) + [DIFFUSION] * (scans > 0)
    describe_dataset(output_dir, bids_dir, links)

    if SOURCE in links:
        for statement in settings.card.statements():
            log.info("%s", statement)
        log.info("BOLD runs: %d. Denoising: %s.", len(runs) - scans, settings.strategy)
    if scans:
        settings = replace(settings, threads=max(1, arguments.nprocs // scans))
        log.info(
            "DWI scans: %d. Streamlines: %d, %s.", scans, settings.streamlines, settings.tracking
        )
    elif arguments.tractography:
        log.warning("there is no DWI to track")
    execution = Execution(settings, bids_dir, output_dir, work_dir)
    for refusal in found:
        if isinstance(refusal, discovery.Refusal):
            execution.refuse(refusal)
    done = execution.run(runs, arguments.nprocs)
    keep_matplotlib_out_of_home(work_dir)
    people = [
        f"sub-{label}"
        for label in discovery.list_participants(bids_dir, arguments.participant_label)
    ]
    drawn = update_pages(output_dir, people, arguments.nprocs, draw=not arguments.no_reports)
    log.info("%d of %d runs are in %s", done, len(found), output_dir)
    return DONE if done == len(found) and drawn else SOME_FAILED


def _require_outside(folder: Path, bids_dir: Path) -> None:
    folder, bids_dir = folder.resolve(), bids_dir.resolve()
    inside = folder.relative_to(bids_dir).parts if folder.is_relative_to(bids_dir) else None
    if inside is not None and (not inside or inside[0].startswith("sub-")):
        raise InputError("is part of the input dataset, which f2s never writes to", folder)


def _require_usable(settings: Settings) -> None:
    regions = settings.card.regions
    if list(load_aal90().regions) != regions:
        raise InputError(
            f"has other regions than AAL90 ({len(regions)}: {some(regions, 3)}). Use it with f2s "
            "predict; or, if its files were AAL90 without names, train it with --atlas AAL90",
            settings.model,
        )
    if settings.device == "cuda":
        from f2s_pipeline.model.tensors import choose_device

        choose_device(settings.device)


def _find(arguments: Namespace) -> list[Job | discovery.Refusal]:
    bids_dir, space = arguments.bids_dir, arguments.space
    if space and space not in SPACES:
        raise InputError(f"AAL90 does not fit --space {space}; accepted: {', '.join(SPACES)}")
    file = arguments.bids_filter_file
    bold, dwi, t1w = (
        discovery.read_filters(file, kind) if file else {} for kind in ("bold", "dwi", "t1w")
    )
    sessions = {"session": arguments.session_label} if arguments.session_label else {}
    bold |= sessions | ({"task": arguments.task} if arguments.task else {})
    found: dict[str, list[Job | discovery.Refusal]] = {}
    for label in discovery.list_participants(bids_dir, arguments.participant_label):
        found[label] = []
        if arguments.tractography:  # first, as it takes longest
            found[label] += find_diffusion(bids_dir, label, dwi | sessions, t1w)
        if not arguments.dwi_only:
            found[label] += discovery.find_runs(bids_dir, label, bold, space, t1w)
    kinds = ["BOLD"] * (not arguments.dwi_only) + ["DWI"] * arguments.tractography
    lack = f"no {' or '.join(kinds)} run" + (" that matches the filters" if bold or dwi else "")
    if not any(found.values()):
        hint = "; f2s reads func/*_bold.nii[.gz], and with --tractography dwi/*_dwi.nii[.gz]"
        raise InputError(f"has {lack}{'' if bold or dwi else hint}", bids_dir)
    for label in (label for label, runs in found.items() if not runs):
        absence = InputError(f"has {lack}", bids_dir / f"sub-{label}")
        if arguments.participant_label:
            found[label].append(discovery.Refusal(absence))
        else:
            log.warning("%s", absence)
    return [one for runs in found.values() for one in runs]
