"""f2s demo DIR"""

import logging
import shlex
from argparse import Namespace

from f2s_bids_app.commands import DONE, participant, train
from f2s_bids_app.parser import parse_arguments
from f2s_pipeline import limits, naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.dataset import DESCRIPTION
from f2s_pipeline.io.files import read_json
from f2s_pipeline.io.tables import read_numbers
from f2s_pipeline.simulation.dataset import NAME
from f2s_pipeline.simulation.paired import simulate_paired_dataset

log = logging.getLogger("f2s")
PEOPLE = limits.MIN_PEOPLE + 1
_STREAMLINES, _EPOCHS = 10_000, 10  # few, to be quick


def run(arguments: Namespace) -> int:
    dataset, output = arguments.directory / "simulated", arguments.directory / "f2s"
    description = dataset / DESCRIPTION
    if any(dataset.glob("*")) and not (
        description.exists() and read_json(description).get("Name") == NAME
    ):
        raise InputError("holds files that the demo did not write; choose another folder", dataset)
    log.info(
        "Writing SIMULATED fMRI of %d people, and DWI of all but the last, to %s", PEOPLE, dataset
    )
    truth = simulate_paired_dataset(dataset, people=PEOPLE, with_dwi=PEOPLE - 1)
    log.info("Simulated scans are unlike real ones, so expect the starter model to say so.")
    model, last = arguments.directory / "simulated.safetensors", f"{PEOPLE:02}"
    level = [dataset, output, "participant"]

    def percent_on_bundles() -> float:
        (predicted,) = output.glob(f"sub-{last}/func/*_{naming.PREDICTED}")
        return 100 * read_numbers(predicted).values[truth.edges].sum()

    if status := _f2s(*level, "--tractography", "--streamlines", _STREAMLINES, "--no-reports"):
        return status
    before = percent_on_bundles()
    if status := (
        _f2s("train", output, model, "--epochs", _EPOCHS)
        or _f2s(*level, "--participant-label", "01", last, "--model", model)
    ):
        return status
    log.info(
        "sub-%s has no DWI. The starter model put %.0f%% of their connectome on the %d simulated "
        "bundles, and the model trained on the others put %.0f%%.",
        *(last, before, len(truth.bundles), percent_on_bundles()),
    )
    log.info("For a report, open %s", output / naming.page("sub-01"))
    return DONE


def _f2s(*words: object) -> int:
    command = list(map(str, words))
    log.info("Running: f2s %s", shlex.join(command))
    return (train if command[0] == "train" else participant).run(parse_arguments(command))
