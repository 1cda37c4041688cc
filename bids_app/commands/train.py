"""f2s train PAIRS MODEL"""

import logging
import tempfile
from argparse import Namespace
from pathlib import Path

from f2s_bids_app.commands import DONE
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io.pairs import read_pairs
from f2s_pipeline.model.card import ModelCard, read_card
from f2s_pipeline.model.storage import save_model
from f2s_pipeline.model.tensors import choose_device
from f2s_pipeline.model.training import Options, train

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    path, device = arguments.model, choose_device(arguments.device)
    _require_writable(path)
    cohort = read_pairs(arguments.pairs, arguments.atlas)
    counts = len(cohort), len(cohort.scans), len(cohort.regions)
    log.info(
        "Training on %d people, %d runs and %d regions, on the %s", *counts, device.type.upper()
    )
    options = Options(
        arguments.preset, arguments.epochs, arguments.seed, arguments.device, progress=True
    )
    checkpoint = path.with_name(f"{path.name}.checkpoint")
    with blame(arguments.pairs):
        model = train(cohort, options, checkpoint)
    save_model(model, path)
    checkpoint.unlink(missing_ok=True)
    _log_scores(model.card)
    log.info("%s", model.card.terms)
    log.info("The model is in %s", path)
    return DONE


def _require_writable(path: Path) -> None:
    """Find out now, and not after training. Only an earlier model may be replaced."""
    if path.exists():
        try:
            read_card(path)
        except InputError as error:
            raise InputError(
                "exists and is not an f2s model, so it will not be replaced", path
            ) from error
    path.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path.parent).close()


def _log_scores(card: ModelCard) -> None:
    for name, score in card.held_out["model"].items():
        if score["value"] is not None:
            mean = card.held_out["group_mean"][name]["value"]
            log.info("Held-out %-12s  model %6.3f   group mean %6.3f", name, score["value"], mean)
    log.info("%s", card.verdict)
