"""The benchmark in benchmarks/paper, on simulated people."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

sys.path.append(str(Path(__file__).parents[1]))

from helpers import scores_of

from benchmarks.paper import diffgan, scoring, tables
from benchmarks.paper.comparators import fitting
from benchmarks.paper.comparators.brainnetcnn import EdgeToEdge
from benchmarks.paper.comparators.mgcn_gan import MGCNGAN
from benchmarks.paper.store import Store
from f2s_pipeline.evaluation import comparison
from f2s_pipeline.model import checkpoint
from f2s_pipeline.model.network.adversarial import Trainer
from f2s_pipeline.model.training import Options, train


@pytest.mark.parametrize("name", tables.COMPARATORS)
def test_each_comparator_learns_the_connectome_or_a_planted_link(name, cohort):
    start, fc = tables.COMPARATORS[name], np.stack([scan.fc for scan in cohort.scans])
    settings = {setting: first for setting, (first, _) in start.model.choices.items()}
    attempt = replace(start, steps=200 if "VAE" in name else 60, batch=8, **settings)
    result = fitting.fit(attempt, fc, cohort.shares[:48], np.arange(48) < 8)
    scores = scores_of(result["expected"], cohort)
    assert scores["skill"] > 0.2 if start.from_mean else scores["r"] > 0.8


@torch.no_grad()
def test_the_edge_to_edge_filter_is_a_cross():
    layer = EdgeToEdge(regions=2, maps=1)
    layer.row.weight[:], layer.column.weight[:] = torch.tensor([1, 10]), torch.tensor([100, 1000])
    layer.row.bias.zero_()
    result = layer(torch.tensor([[[1.0, 2], [3, 4]]]))
    assert result[0, ..., 0].tolist() == [[3121, 4221], [3143, 4243]]


def test_the_search_keeps_the_best_and_ignores_the_test_connectomes(cohort, tmp_path, monkeypatch):
    tried = []

    def fake(attempt, fc, shares, watched):
        tried.append(attempt)
        return {"error": attempt.learning_rate + attempt.coupling}

    monkeypatch.setattr(fitting, "fit", fake)
    store, seen, test = Store(tmp_path), cohort.select(range(10)), cohort.select([20])
    start = fitting.Attempt(MGCNGAN, from_mean=True)
    assert fitting.search(store, start, seen, test)["error"] == 3e-3 + 0.01
    assert len(tried) == 3
    hidden = replace(test, people=(replace(test.people[0], shares=None),))
    fitting.search(store, start, seen, hidden)
    assert len(tried) == 3
    fitting.search(store, replace(start, steps=40), seen, test)
    assert len(tried) == 6
    fitting.search(store, start, cohort.select([*range(5), 30, *range(6, 10)]), test)
    assert len(tried) == 9


def test_an_interrupted_training_resumes_to_the_same_model(cohort, tmp_path, monkeypatch):
    people, changes, done, epoch = (
        cohort.select(range(8)),
        {"epochs": 4, "width": 8},
        [],
        Trainer.epoch,
    )

    def interrupted_once(trainer, number):
        done.append(number)
        if done == [1, 2, 3]:
            raise KeyboardInterrupt
        return epoch(trainer, number)

    whole = diffgan.trained(Store(tmp_path / "whole"), "paper", changes, people)
    monkeypatch.setattr(Trainer, "epoch", interrupted_once)
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(KeyboardInterrupt):
        diffgan.trained(Store(tmp_path), "paper", changes, people)
    for _ in range(2):
        assert diffgan.trained(Store(tmp_path), "paper", changes, people).card == whole.card
    assert done == [1, 2, 3, 3, 4]

    ablated = diffgan.trained(Store(tmp_path), "paper", changes | {"adversarial_weight": 0}, people)
    assert ablated.card.learning_curve[-1] != whole.card.learning_curve[-1]


def test_the_scores_are_those_of_f2s_evaluate(model, cohort, tmp_path):
    seen, test = cohort.select(range(48)), cohort.select(range(48, 56))
    result = diffgan.predict(model, test)
    theirs = comparison.compare(model, test).rename(
        columns=lambda name: name.removesuffix("_error")
    )
    mean = np.tile(seen.shares.mean(axis=0), (8, 1))
    names = ["mae", "r", *comparison.MEASURES]
    for predictor, edges in (
        ("model", (result["expected"], result["samples"][0])),
        ("group_mean", (mean,)),
    ):
        ours = scoring.score(Store(tmp_path), seen, test, *edges)
        np.testing.assert_allclose(
            ours[names], theirs[theirs.predictor == predictor][names], rtol=1e-3
        )


def test_a_change_in_skill_is_the_difference_of_the_skills():
    before = pd.DataFrame(
        dict.fromkeys(scoring.COLUMNS, 0.5) | {"error": [1, 3], "mean_error": [2, 6]}
    )
    before = before.drop(columns="skill")
    cells = scoring.row(before.assign(error=[1.5, 4.5], r=0.75), before)
    assert (cells["Skill"], cells["r"]) == ("−0.250 ± 0.000", "+0.250 ± 0.000")


def test_a_model_with_changed_settings_can_be_adapted(cohort, tmp_path):
    people = cohort.select(range(8))
    diffgan.trained(Store(tmp_path), "paper", {"epochs": 0, "width": 8}, people)
    adapted = train(people, Options(epochs=0, init=next(tmp_path.glob("*.safetensors"))))
    assert adapted.card.settings["width"] == 8
