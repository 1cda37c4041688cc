"""A model on people that it has not seen, beside the group mean and a permuted control."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from f2s_pipeline.cohort import Cohort, Person
from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.errors import blame
from f2s_pipeline.evaluation import scores
from f2s_pipeline.evaluation.graph import MEASURES
from f2s_pipeline.model.calibration import tail_shares
from f2s_pipeline.model.models import Model, Prediction

PREDICTORS = MODEL, GROUP_MEAN, PERMUTED = "model", "group_mean", "permuted"
LABELS = ["participant_id", "family", "fold", "predictor"]


def compare(
    model: Model, people: Cohort, *, fold: str = "", seed: int = 0, progress: bool = False
) -> pd.DataFrame:
    """A row per person and predictor. Each run is predicted alone, and their scores averaged."""
    runs = [
        _predict(model, person, seed)
        for person in tqdm(people.people, "Predicting", unit="person", disable=not progress)
    ]
    count, baseline = len(people), model.group_mean()
    order = np.random.default_rng(seed).permutation(count)
    donor = np.roll(order, 1)[order.argsort()]  # nobody keeps their own scan
    predictions = {MODEL: runs, GROUP_MEAN: [[baseline]] * count}
    if count > 1:
        predictions[PERMUTED] = [runs[other] for other in donor]

    graphs, measured = _GraphErrors(model), people.shares
    tables = []
    for name, own_runs in predictions.items():
        counts = np.array([len(own) for own in own_runs])
        # Identification needs everyone in each round, but a run that comes again is not counted.
        rounds = [
            _score(model, baseline, [own[turn % len(own)] for own in own_runs], measured)[
                turn < counts
            ]
            for turn in range(counts.max())
        ]
        pairs = tqdm(
            list(zip(own_runs, people.people, strict=True)),
            f"Graphs, {name}",
            unit="person",
            disable=not progress,
        )
        errors = pd.DataFrame(
            [graphs.between(own[0].samples, person.shares) for own, person in pairs]
        )
        labels = pd.DataFrame([(p.id, p.family, fold, name) for p in people.people], columns=LABELS)
        tables.append(
            pd.concat([labels, pd.concat(rounds).groupby(level=0).mean(), errors], axis=1)
        )
    return pd.concat(tables, ignore_index=True)


def summarise(table: pd.DataFrame) -> pd.DataFrame:
    """A row per score; each predictor's value and 95% bootstrap interval stand side by side."""
    columns: dict[str, pd.Series] = {}
    for name, rows in table.groupby("predictor", sort=False):
        summary = scores.summarise(rows.drop(columns=LABELS), rows["family"].to_numpy())
        columns |= {name: summary["value"]} | {
            f"{name}_{end}": summary[end] for end in ("lower", "upper")
        }
    every = [f"{name}{end}" for name in PREDICTORS for end in ("", "_lower", "_upper")]
    scored = table[table["predictor"] == MODEL].rename(columns={"error": "skill"}).count()
    return pd.DataFrame(columns).reindex(columns=every).assign(people=scored).rename_axis("score")


def _predict(model: Model, person: Person, seed: int) -> list[Prediction]:
    with blame(person.id):
        return [
            model.predict(scan, samples=int(index == 0), seed=seed, name=person.id)
            for index, scan in enumerate(person.scans)
        ]


def _score(
    model: Model, baseline: Prediction, predictions: Sequence[Prediction], measured: np.ndarray
) -> pd.DataFrame:
    marginals, known = model.marginals, ~np.isnan(measured)
    expected = np.stack([prediction.expected for prediction in predictions])
    table = scores.score_people(expected, measured, baseline.expected)
    # A partly measured connectome's shares are of the measured part alone.
    measured = measured * (expected * known).sum(axis=1, keepdims=True)

    lower, upper = (
        torch.as_tensor(np.stack([getattr(p, end) for p in predictions]))
        for end in ("lower", "upper")
    )
    below, above = tail_shares(torch.as_tensor(measured), lower, upper, marginals).numpy()
    tails = {"below_interval": below[:, 0], "above_interval": above[:, 0]}
    for name, shares in (("below", below), ("above", above)):
        tails |= {f"{name}_interval_q{quartile}": shares[:, quartile] for quartile in range(1, 5)}
    return table.assign(
        mae=np.nanmean(np.abs(expected - measured), axis=1) / float(marginals.largest),
        coverage=1 - below[:, 0] - above[:, 0],
        **tails,
    )


class _GraphErrors:
    """Mean absolute errors of graph measures. Each connectome is measured once."""

    def __init__(self, model: Model) -> None:
        self.unit, self.zero = float(model.marginals.largest), model.zero
        self.known: dict[tuple[int, int], list[np.ndarray]] = {}

    def between(self, samples: np.ndarray, measured: np.ndarray) -> dict[str, float]:
        seen = ~np.isnan(measured)
        pairs = zip(
            MEASURES, self._measure(samples[0], seen), self._measure(measured, seen), strict=True
        )
        return {f"{name}_error": float(np.abs(a - b).mean()) for name, a, b in pairs}

    def _measure(self, edges: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
        key = hash(edges.tobytes()), hash(seen.tobytes())
        if key not in self.known:
            edges = np.where(seen & (edges >= self.zero), edges, 0)
            weights = to_matrix(edges / edges.sum() / self.unit)
            self.known[key] = [measure(weights) for measure in MEASURES.values()]
        return self.known[key]
