"""f2s train PAIRS MODEL"""

import logging
from argparse import Namespace
from pathlib import Path

from f2s_bids_app.commands import DONE
from f2s_bids_app.pages import draws_page
from f2s_pipeline import naming
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io.files import require_apart, require_writable
from f2s_pipeline.io.pairs import read_pairs
from f2s_pipeline.model.card import ModelCard, read_card
from f2s_pipeline.model.tensors import choose_device
from f2s_pipeline.model.training import Options, train_to_file

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    path, device = arguments.model, choose_device(arguments.device)
    _require_replaceable(path)
    require_apart([path], [arguments.init])
    require_writable(path.parent)
    cohort = read_cohort(arguments)
    counts = len(cohort), len(cohort.scans), len(cohort.regions), device.type.upper()
    log.info("Training on %d people, %d runs and %d regions, on the %s", *counts)
    with blame(arguments.pairs):
        model = train_to_file(cohort, training_options(arguments), path)
    page = path.with_name(naming.page(path.name.removesuffix(".safetensors")))
    if draws_page(page, wanted=not arguments.no_reports):
        from f2s_pipeline.reports.models import write_training_page

        log.info("The report is in %s", write_training_page(model.card, path.name, page))
    _log_scores(model.card)
    log.info("%s", model.card.terms)
    log.info("The model is in %s", path)
    return DONE


def read_cohort(arguments: Namespace) -> Cohort:
    regions = training_options(arguments).regions
    return read_pairs(arguments.pairs, arguments.atlas, regions, arguments.structural_dir)


def training_options(arguments: Namespace) -> Options:
    given = {
        name: getattr(arguments, name) for name in ("preset", "epochs", "seed", "device", "init")
    }
    return Options(**given, progress=True)


def _require_replaceable(path: Path) -> None:
    if path.exists():
        try:
            read_card(path)
        except InputError as error:
            cause = "exists and is not an f2s model, so it will not be replaced"
            raise InputError(cause, path) from error


def _log_scores(card: ModelCard) -> None:
    for name, score in card.held_out["model"].items():
        if score["value"] is not None:
            mean = card.held_out["group_mean"][name]["value"]
            log.info("Held-out %-12s  model %6.3f   group mean %6.3f", name, score["value"], mean)
    for statement in card.statements():
        log.info("%s", statement)
