"""The public cohorts in $F2S_DATA/cohorts, which docs/benchmarks.md credits."""

import os
from pathlib import Path

import numpy as np

from f2s_pipeline.cohort import Cohort, Person
from f2s_pipeline.connectivity import Scan, shares, to_matrix


def load(name: str) -> dict[str, np.ndarray]:
    """`labels`, and a row per person of `sc`, `fold` and `functional` (a matrix or a series)."""
    data = dict(np.load(Path(os.environ["F2S_DATA"], "cohorts", f"{name}.npz")))
    if "fc" in data:
        identity = np.eye(len(data["labels"]), dtype=np.float32)
        data["functional"] = to_matrix(data["fc"]) + identity
        data["first_run"] = to_matrix(data["fc_runs"][:, 0]) + identity
    if "timeseries" in data:
        rows = data["session"] == "preop"
        data["sc"], data["functional"] = data["sc"][rows], data["timeseries"][rows].swapaxes(1, 2)
        data["fold"] = np.arange(rows.sum()) % 4
    return data


def split(name: str, fold: int) -> tuple[Cohort, Cohort]:
    """The people to train on, and those of the test fold."""
    data = load(name)
    as_scan = Scan.from_series if "timeseries" in data else Scan
    rows = zip(data["functional"].astype(float), shares(data["sc"].astype(float)), strict=True)
    people = [
        Person(f"{index:03}", (as_scan(functional),), edges, family=f"{index:03}")
        for index, (functional, edges) in enumerate(rows)
    ]
    cohort, test = Cohort(tuple(people), tuple(map(str, data["labels"]))), data["fold"] == fold
    return cohort.select(np.flatnonzero(~test)), cohort.select(np.flatnonzero(test))
