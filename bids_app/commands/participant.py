"""f2s BIDS_DIR OUTPUT_DIR participant"""

import logging
from argparse import Namespace
from pathlib import Path

from f2s_bids_app import discovery
from f2s_bids_app.commands import DONE, SOME_FAILED
from f2s_bids_app.execution import Execution
from f2s_bids_app.raw_runs import RawRun
from f2s_pipeline.atlas.packaged import SPACES, load_aal90
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.dataset import describe_dataset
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
    )
    for folder in (output_dir, work_dir):
        _require_outside(folder, bids_dir)
    _require_usable(settings)
    found = _find(arguments)
    describe_dataset(output_dir, bids_dir)

    for statement in settings.card.statements():
        log.info("%s", statement)
    log.info("Runs: %d. Denoising: %s.", len(found), settings.strategy)
    for refusal in found:
        if isinstance(refusal, discovery.Refusal):
            log.error("%s", refusal.error)
    runs = [one for one in found if not isinstance(one, discovery.Refusal)]
    done = Execution(settings, bids_dir, output_dir, work_dir).run(runs, arguments.nprocs)
    log.info("%d of %d runs are in %s", done, len(found), output_dir)
    return DONE if done == len(found) else SOME_FAILED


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


def _find(arguments: Namespace) -> list[discovery.Run | RawRun | discovery.Refusal]:
    bids_dir, space = arguments.bids_dir, arguments.space
    if space and space not in SPACES:
        raise InputError(f"AAL90 does not fit --space {space}; accepted: {', '.join(SPACES)}")
    file = arguments.bids_filter_file
    filters, t1w = (discovery.read_filters(file, kind) if file else {} for kind in ("bold", "t1w"))
    chosen = {"session": arguments.session_label, "task": arguments.task}
    filters |= {entity: labels for entity, labels in chosen.items() if labels}
    found = {
        label: list(discovery.find_runs(bids_dir, label, filters, space, t1w))
        for label in discovery.list_participants(bids_dir, arguments.participant_label)
    }
    lack = "no BOLD run" + (" that matches the filters" if filters else "")
    if not any(found.values()):
        hint = "" if filters else "; f2s reads sub-*/[ses-*/]func/*_bold.nii[.gz]"
        raise InputError(f"has {lack}{hint}", bids_dir)
    for label in (label for label, runs in found.items() if not runs):
        absence = InputError(f"has {lack}", bids_dir / f"sub-{label}")
        if arguments.participant_label:
            found[label].append(discovery.Refusal(absence))
        else:
            log.warning("%s", absence)
    return [one for runs in found.values() for one in runs]
