"""What other weights of the adversarial and consistency losses do to the default preset."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import realism
from benchmarks.paper import diffgan
from benchmarks.paper.store import Store
from benchmarks.paper.tables import Splits, Table
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.connectivity import Scan, shares, to_edges, to_matrix
from f2s_pipeline.evaluation.scores import score_people
from f2s_pipeline.model.models import Model

log = logging.getLogger(__name__)
WEIGHTS = (0, 0), (0.01, 0.01), (0.1, 0.1), (1, 0.01), (0.01, 1)  # adversarial, consistency
_DIGITS = {
    "Epoch kept": 0,
    "Denoising gain, %": 2,
}


def inner_splits(people: Cohort, regions: int, count: int = 3) -> Splits:
    """Folds of some training people, on their first regions alone to save time."""
    part = np.s_[:regions, :regions]
    smaller = [
        replace(
            person,
            scans=(Scan(person.scans[0].fc[part]),),
            shares=shares(to_edges(to_matrix(person.shares)[part])),
        )
        for person in people.people
    ]
    cohort, folds = Cohort(tuple(smaller), people.regions[:regions]), people.split(count, seed=0)
    return [
        (cohort.select(np.flatnonzero(folds != fold)), cohort.select(np.flatnonzero(folds == fold)))
        for fold in range(count)
    ]


def sweep(store: Store, splits: Splits) -> Table:
    """Each figure's mean over the splits."""
    settings: dict[str, dict[str, Any]] = {"Untrained": {"epochs": 0}} | {
        f"{one}, {other}": {"adversarial_weight": float(one), "consistency_weight": float(other)}
        for one, other in WEIGHTS
    }
    table = {}
    for name, changes in settings.items():
        folds = [
            measure(store, diffgan.trained(store, "default", changes, train), train, test)
            for train, test in splits
        ]
        means = pd.DataFrame(folds).mean().items()
        table[name] = {
            heading: "" if np.isnan(value) else f"{value:z.{_DIGITS.get(heading, 3)}f}"
            for heading, value in means
        }
        log.info("Weights %s", name)
    return table


def measure(store: Store, model: Model, train: Cohort, test: Cohort) -> dict[str, float]:
    curve, result = model.card.learning_curve, diffgan.predict(model, test, samples=2)
    kept = min(curve, key=lambda point: point["held_out"])
    people = score_people(result["expected"], test.shares, train.shares.mean(axis=0))
    drawn, real = (
        store.call(realism.describe, edges, float(train.shares.max()))
        for edges in (np.vstack(result["samples"]), test.shares)
    )
    distances = realism.distances(drawn, real)
    return {
        "Epoch kept": kept["epoch"],
        "Denoising gain, %": 100 * (1 - kept["held_out"] / curve[0]["held_out"]),
        "Discriminator's loss": np.mean(
            [point.get("discriminator", np.nan) for point in curve[-5:]]
        ),
        "Skill": 1 - people["error"].sum() / people["mean_error"].sum(),
        "Whole brain": distances["whole_brain"],
        "By region": distances["by_region"],
    }
