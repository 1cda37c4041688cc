"""The paper's comparison of models, and its Table 1."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.paper import diffgan
from benchmarks.paper.comparators.brainnetcnn import BrainNetCNN
from benchmarks.paper.comparators.fitting import Attempt, search
from benchmarks.paper.comparators.graphvae import FeaturedGraphVAE, GraphVAE
from benchmarks.paper.comparators.mgcn_gan import MGCNGAN
from benchmarks.paper.scoring import row, score
from benchmarks.paper.store import Store
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.model.presets import PRESETS

log = logging.getLogger(__name__)
COMPARATORS = {
    "BrainNetCNN": Attempt(BrainNetCNN, from_mean=False),
    "GraphVAE": Attempt(GraphVAE, from_mean=False),
    "MGCN-GAN": Attempt(MGCNGAN, from_mean=False),
    "BrainNetCNN, from the mean": Attempt(BrainNetCNN, from_mean=True),
    "GraphVAE, from the mean": Attempt(FeaturedGraphVAE, from_mean=True),
    "MGCN-GAN, from the mean": Attempt(MGCNGAN, from_mean=True),
}
Splits = list[tuple[Cohort, Cohort]]  # people to train on, and people to test
Table = dict[str, dict[str, str]]


def comparison(store: Store, splits: Splits) -> Table:
    def estimates(train: Cohort, test: Cohort) -> Iterator[tuple[str, np.ndarray]]:
        yield "The group mean", np.tile(train.shares.mean(axis=0), (len(test), 1))
        for name, start in COMPARATORS.items():
            yield name, search(store, start, train, test)["expected"]
        has_series = train.scans[0].series is not None
        for preset in ("paper", "default") if has_series else ("default",):
            model = diffgan.trained(store, preset, {}, train)
            yield f"f2s, {preset}", diffgan.predict(model, test, samples=0)["expected"]

    folds = defaultdict(list)
    for fold, (train, test) in enumerate(splits):
        for name, expected in estimates(train, test):
            folds[name].append(score(store, train, test, expected))
            log.info("Fold %d: %s", fold, name)
    return {name: row(pd.concat(parts, ignore_index=True)) for name, parts in folds.items()}


def ablation(store: Store, splits: Splits) -> Table:
    """Each preset, and how its scores change without a loss. Graph measures are of a sample."""

    def people(preset: str, changes: dict[str, Any]) -> pd.DataFrame:
        folds = []
        for fold, (train, test) in enumerate(splits):
            result = diffgan.predict(diffgan.trained(store, preset, changes, train), test)
            folds.append(score(store, train, test, result["expected"], result["samples"][0]))
            log.info("Fold %d: %s %s", fold, preset, changes)
        return pd.concat(folds, ignore_index=True)

    table = {}
    for preset in reversed(PRESETS):
        table[f"f2s, {preset}"] = row(whole := people(preset, {}))
        for name, changes in diffgan.ABLATIONS.items():
            table[f"{preset}, {name}"] = row(people(preset, changes), whole)
    return table
