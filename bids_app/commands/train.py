"""f2s train PAIRS MODEL"""

import logging
from argparse import Namespace
from pathlib import Path

from f2s_bids_app.commands import DONE
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io.files import require_writable
from f2s_pipeline.io.pairs import read_pairs
from f2s_pipeline.model.card import ModelCard, read_card
from f2s_pipeline.model.storage import save_model
from f2s_pipeline.model.tensors import choose_device
from f2s_pipeline.model.training import Options, train

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    path, device = arguments.model, choose_device(arguments.device)
    _require_replaceable(path)
    require_writable(path.parent)
    cohort = read_cohort(arguments)
    counts = len(cohort), len(cohort.scans), len(cohort.regions), device.type.upper()
    log.info("Training on %d people, %d runs and %d regions, on the %s", *counts)
    checkpoint = path.with_name(f"{path.name}.checkpoint")
    with blame(arguments.pairs):
        model = train(cohort, training_options(arguments), checkpoint)
    save_model(model, path)
    checkpoint.unlink(missing_ok=True)
    _log_scores(model.card)
    log.info("%s", model.card.terms)
    log.info("The model is in %s", path)
    return DONE


def read_cohort(arguments: Namespace) -> Cohort:
    regions = read_card(arguments.init).regions if arguments.init else None
    return read_pairs(arguments.pairs, arguments.atlas, regions)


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
