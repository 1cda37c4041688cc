"""f2s demo DIR"""

import logging
from argparse import Namespace

from f2s_bids_app.commands import participant
from f2s_bids_app.parser import parse_arguments
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.dataset import DESCRIPTION
from f2s_pipeline.io.files import read_json
from f2s_pipeline.simulation.dataset import NAME, simulate_dataset

log = logging.getLogger("f2s")
PEOPLE = 2


def run(arguments: Namespace) -> int:
    dataset, output = arguments.directory / "simulated", arguments.directory / "f2s"
    description = dataset / DESCRIPTION
    if any(dataset.glob("*")) and not (
        description.exists() and read_json(description).get("Name") == NAME
    ):
        raise InputError("holds files that the demo did not write; choose another folder", dataset)
    log.info("Writing SIMULATED fMRI of %d people to %s", PEOPLE, dataset)
    simulate_dataset(dataset, people=PEOPLE)
    command = [str(dataset), str(output), "participant"]
    log.info("Simulated scans are unlike real ones, so expect the starter model to say so.")
    log.info("Running: f2s %s", " ".join(command))
    return participant.run(parse_arguments(command))
