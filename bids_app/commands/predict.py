"""f2s predict FILE... --output-dir DIR"""

import logging
from argparse import Namespace
from functools import partial
from logging.handlers import BufferingHandler
from pathlib import Path
from sys import maxsize

from tqdm import tqdm

from f2s_bids_app.commands import DONE, SOME_FAILED
from f2s_bids_app.processes import map_in_processes
from f2s_pipeline import naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.dataset import retire
from f2s_pipeline.io.files import read_json
from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.opened import open_predictor
from f2s_pipeline.model.predictor import origin
from f2s_workflows.workers import KILLED

log = logging.getLogger("f2s")
_FILES_PER_PROCESS = 4  # fewer do not repay its start
Messages = list[logging.LogRecord]


def run(arguments: Namespace) -> int:
    model, folder = arguments.model or STARTER, arguments.output_dir
    predictor = open_predictor(model, arguments.device)
    inputs: dict[str, Path] = {}
    for file in arguments.files:
        if (rival := inputs.setdefault(predictor.prefix(file), file)) != file:
            raise InputError(f"its results would get the same names as those of {rival}", file)
    for prefix, file in inputs.items():
        earlier = naming.sidecar(folder / f"{prefix}_{naming.PREDICTED}")
        about, ours = read_json(earlier) if earlier.exists() else {}, origin(file, folder)
        if any(about.get(key, value) != value for key, value in ours.items()):
            rival = Path(about.get("SourceFolder", ""), *about["Sources"][:1])
            raise InputError(f"its results would replace those of {rival} in {folder}", file)
    folder.mkdir(parents=True, exist_ok=True)
    for statement in predictor.model.card.statements():
        log.info("%s", statement)

    work = partial(_predict, model, arguments.device, folder, arguments.samples, arguments.seed)
    processes = min(arguments.nprocs, len(inputs) // _FILES_PER_PROCESS)
    if not predictor.model.marginals.mean.is_cpu:  # CUDA does not survive a fork
        processes = 1
    outcomes, done = map_in_processes(work, list(inputs.values()), processes, _killed), 0
    for messages in tqdm(outcomes, "Predicting", len(inputs), unit="file"):
        for message in messages:
            log.handle(message)
        done += all(message.levelno < logging.ERROR for message in messages)
    log.info("%d of %d predictions are in %s", done, len(inputs), folder)
    return DONE if done == len(inputs) else SOME_FAILED


def _killed(file: Path) -> Messages:
    return [log.makeRecord(log.name, logging.ERROR, "", 0, "%s: %s", (file, KILLED), None)]


def _predict(
    model: Path, device: str, folder: Path, samples: int, seed: int, file: Path
) -> Messages:
    """Write one file's results, and return what was logged, for the main process to show."""
    predictor, kept = open_predictor(model, device), BufferingHandler(maxsize)
    shown, log.handlers = log.handlers, [kept]
    try:
        predictor.predict_file(file, folder, samples=samples, seed=seed)
    except (InputError, OSError) as error:
        earlier = naming.existing(folder, predictor.prefix(file), predictions_only=True)
        log.error("%s", f"{error}{retire(earlier if file.exists() else [], folder)}")
    finally:
        log.handlers = shown
    return kept.buffer
