"""The group level: its contrast on a real cohort, its error rate, and its time for 1,000 people.

Usage: F2S_DATA=... python benchmarks/group.py SCRATCH_DIR {ghent,errors,thousand}
"""

import shutil
import sys
from pathlib import Path

import cohorts
import numpy as np
import pandas as pd
from speed.measuring import measure

from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.cohort import Cohort, Person
from f2s_pipeline.connectivity import Scan, shares
from f2s_pipeline.group.contrast import contrast
from f2s_pipeline.io.dataset import describe_dataset
from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.predictor import Predictor
from f2s_pipeline.model.training import Options, train_to_file
from f2s_pipeline.simulation.people import simulate_series
from f2s_pipeline.simulation.results import write_results


def run_group(scratch: Path, participants: pd.DataFrame, *options: str) -> None:
    (scratch / "bids").mkdir(exist_ok=True)
    participants.to_csv(scratch / "bids/participants.tsv", sep="\t", index=False)
    describe_dataset(scratch / "out", scratch / "bids")
    folders = scratch / "bids", scratch / "out"
    seconds, peak = measure([sys.executable, "-m", "f2s_bids_app", *folders, "group", *options])
    size = (scratch / "out/group.html").stat().st_size / 1e6
    print(f"{len(participants)} people: {seconds:.0f} s, {peak:.0f} MB; the page is {size:.1f} MB")


def ghent(scratch: Path) -> None:
    """Controls against tumour patients. The model sees half of them, and predicts the others."""
    data = cohorts.load("ghent_dk68")
    ids = [f"sub-{index:02}" for index in range(len(data["sc"]))]
    people = [
        Person(label, (Scan.from_series(series.astype(float)),), shares(edges), label)
        for label, series, edges in zip(ids, data["functional"], data["sc"], strict=True)
    ]
    model = scratch / "model.safetensors"
    train_to_file(
        Cohort(tuple(people[::2]), tuple(map(str, data["labels"])), "DK68"), Options(), model
    )
    predictor = Predictor(model)
    for index, person in enumerate(people):
        write_results(scratch / "out", person, predictor, fmri=index % 2 == 1)
    diagnosis = np.char.lower(data["group"][data["session"] == "preop"])
    table = pd.DataFrame(
        {"participant_id": ids, "group": np.where(diagnosis == "control", "control", "tumour")}
    )
    run_group(scratch, table, "--contrast", "group", "tumour", "control")
    for path in sorted((scratch / "out/group").glob("contrast*edges.tsv")):
        print(path.name, "least corrected p:", pd.read_csv(path, sep="\t")["p_fwe"].min())


def errors(_: Path) -> None:
    """How often any edge is significant when real people are put into groups at random."""
    people, random = shares(cohorts.load("ghent_dk68")["sc"]), np.random.default_rng(0)
    alarms = []
    for trial in range(1000):
        first = random.permutation(len(people)) < 12
        age = first + random.normal(size=len(people))  # confounded with the group
        alarms.append(contrast(people, first, age[:, None], 199, trial).p.min() <= 0.05)
    print(f"family-wise error at a nominal 5%: {np.mean(alarms):.1%} of {len(alarms)} trials")


def thousand(scratch: Path) -> None:
    """Twenty real connectomes with simulated fMRI, each under fifty ids."""
    random, predictor, out = np.random.default_rng(0), Predictor(STARTER), scratch / "out"
    ids, data = [f"sub-{index:04}" for index in range(1000)], cohorts.load("prague_aal90_sc")
    assert tuple(data["labels"]) == load_aal90().regions
    for index, label in enumerate(ids):
        if index < 20:
            scan = Scan.from_series(simulate_series(1e4 * data["sc"][index], 200, random))
            write_results(out, Person(label, (scan,), shares(data["sc"][index]), label), predictor)
            continue
        original = ids[index % 20]
        for path in [*(out / original).rglob("*.*"), *(out / ".records" / original).iterdir()]:
            copy = Path(str(path).replace(original, label))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
    table = pd.DataFrame(
        {
            "participant_id": ids,
            "group": random.choice(["a", "b"], 1000),
            "age": random.uniform(20, 80, 1000),
        }
    )
    run_group(scratch, table, "--contrast", "group", "a", "b", "--covariates", "age")


if __name__ == "__main__":
    folder = Path(sys.argv[1], sys.argv[2]).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    {"ghent": ghent, "errors": errors, "thousand": thousand}[sys.argv[2]](folder)
