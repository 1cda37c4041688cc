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
    steps = [
        (
            participant,
            [
                dataset,
                output,
                "participant",
                "--tractography",
                "--streamlines",
                _STREAMLINES,
                "--no-reports",
            ],
        ),
        (train, ["train", output, model, "--epochs", _EPOCHS]),
        (
            participant,
            [dataset, output, "participant", "--participant-label", "01", last, "--model", model],
        ),
    ]
    shares = []
    for command, words in steps:
        log.info("Running: f2s %s", shlex.join(map(str, words)))
        if status := command.run(parse_arguments(list(map(str, words)))):
            return status
        if command is participant:
            (predicted,) = output.glob(f"sub-{last}/func/*_{naming.PREDICTED}")
            shares.append(100 * read_numbers(predicted).values[truth.edges].sum())
    log.info(
        "sub-%s has no DWI. The starter model put %.0f%% of their connectome on the %d simulated "
        "bundles, and the model trained on the others put %.0f%%.",
        *(last, shares[0], len(truth.bundles), shares[1]),
    )
    log.info("Open %s to see the reports.", output / naming.page("sub-01"))
    return DONE
