"""f2s predict FILE... --output-dir DIR"""

import logging
from argparse import Namespace
from pathlib import Path

from tqdm import tqdm

from f2s_bids_app.commands import DONE, SOME_FAILED
from f2s_pipeline import naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.dataset import retire
from f2s_pipeline.io.files import read_json
from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.predictor import Predictor

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    predictor, folder = (
        Predictor(arguments.model or STARTER, arguments.device),
        arguments.output_dir,
    )
    inputs: dict[str, Path] = {}
    for file in arguments.files:
        if (rival := inputs.setdefault(predictor.prefix(file), file)) != file:
            raise InputError(f"its results would get the same names as those of {rival}", file)
    for prefix, file in inputs.items():
        earlier = naming.sidecar(folder / f"{prefix}_{naming.PREDICTED}")
        if earlier.exists() and (sources := read_json(earlier).get("Sources")) != [file.name]:
            raise InputError(f"its results would replace those of {sources} in {folder}", file)
    folder.mkdir(parents=True, exist_ok=True)
    for statement in predictor.model.card.statements():
        log.info("%s", statement)

    done = 0
    for prefix, file in tqdm(inputs.items(), "Predicting", unit="file"):
        try:
            written = predictor.predict_file(
                file, folder, samples=arguments.samples, seed=arguments.seed
            )
        except (InputError, OSError) as error:
            stale = naming.existing(folder, prefix, predictions_only=True) if file.exists() else []
            log.error("%s%s", error, retire(stale, folder))
            continue
        for surplus in set(naming.existing(folder, prefix, predictions_only=True)) - set(written):
            surplus.unlink()
        done += 1
    log.info("%d of %d predictions are in %s", done, len(inputs), folder)
    return DONE if done == len(inputs) else SOME_FAILED
