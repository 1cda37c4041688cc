"""Training that is safe by default."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import one, scores_of, sidecar, write_pairs

from f2s_pipeline.connectivity import Scan, shares, to_edges, to_matrix
from f2s_pipeline.evaluation.comparison import compare
from f2s_pipeline.evaluation.scores import score_people
from f2s_pipeline.model import checkpoint
from f2s_pipeline.model.card import read_card
from f2s_pipeline.model.network.adversarial import Trainer
from f2s_pipeline.model.training import Options, train
from f2s_pipeline.simulation.people import simulate_cohort


def expected(model, cohort):
    return [model.predict(person.scans[0], samples=0).expected for person in cohort.people[48:]]


def test_intervals_hold_their_tails(model, cohort):
    people = compare(model, cohort.select(range(48, 72))).query("predictor == 'model'")
    assert people[["below_interval", "above_interval"]].mean().between(0.035, 0.065).all()
    predictions = [model.predict(person.scans[0]) for person in cohort.people[48:]]
    errors = np.array([p.expected for p in predictions]) - cohort.shares[48:]
    assert np.std(errors) == pytest.approx(
        np.sqrt(np.mean([p.std**2 for p in predictions])), rel=0.25
    )


def test_samples_are_no_closer_to_training_people_than_new_people_are(model, cohort):
    def nearest(rows):
        return (
            np.linalg.norm(np.sqrt(rows)[:, None] - np.sqrt(cohort.shares[:48]), axis=2)
            .min(1)
            .mean()
        )

    samples = [model.predict(p.scans[0], name=p.id).samples[0] for p in cohort.people[48:]]
    assert 0.98 < nearest(samples) / nearest(cohort.shares[48:]) < 1.15


def test_the_network_learns_a_link_that_no_linear_anchor_can(cohort):
    """Here a tract is strong where its coupling is far from usual, in either direction."""
    random = np.random.default_rng(0)
    couplings = random.normal(size=cohort.shares.shape)
    people = [
        replace(
            person,
            scans=(Scan(np.eye(20) + to_matrix(0.05 * own)),),
            shares=shares(cohort.shares.mean(axis=0) * (1 + np.abs(own))),
        )
        for person, own in zip(cohort.people, couplings, strict=True)
    ]
    bent = replace(cohort, people=tuple(people))
    linear, full = (train(bent.select(range(48)), Options(epochs=epochs)) for epochs in (0, 60))
    assert linear.card.network_weight == 0 < full.card.network_weight
    assert scores_of(expected(linear, bent), bent)["skill"] < 0.05
    assert scores_of(expected(full, bent), bent)["skill"] > 0.3


def test_training_stops_early_and_keeps_the_best_epoch(cohort, monkeypatch):
    losses, weights = iter([5, 4, 3, *[4] * 100]), []

    def scripted(trainer, _):
        weights.append(trainer.generator.to_gates.detach().clone())
        return next(losses)

    monkeypatch.setattr(Trainer, "held_out_loss", scripted)
    model = train(cohort.select(range(12)))
    assert model.card.learning_curve[-1]["epoch"] == 2 + model.card.settings["patience"]
    assert [model.generator.to_gates.equal(gates) for gates in weights[1:4]] == [False, True, False]


def test_an_interrupted_training_resumes_to_the_same_file(cohort, tmp_path, f2s, monkeypatch):
    pairs, epoch, run = write_pairs(tmp_path, cohort.select(range(16))), Trainer.epoch, []
    f2s("train", pairs, tmp_path / "whole", "--epochs", 6)

    def fragile(trainer, number):
        run.append(number)
        if run == [1, 2, 3, 4]:
            raise KeyboardInterrupt
        return epoch(trainer, number)

    monkeypatch.setattr(Trainer, "epoch", fragile)
    monkeypatch.setattr(checkpoint, "SECONDS_BETWEEN_SAVES", 0)
    assert f2s("train", pairs, tmp_path / "resumed", "--epochs", 6)[0] == 130
    assert not (tmp_path / "resumed").exists()
    (tmp_path / "other.checkpoint").write_bytes((tmp_path / "resumed.checkpoint").read_bytes())
    assert f2s("train", pairs, tmp_path / "resumed", "--epochs", 6)[0] == 0
    assert run == [1, 2, 3, 4, 4, 5, 6]
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert (
        "starting afresh" in f2s("train", pairs, tmp_path / "other", "--epochs", 6, "--seed", 1)[1]
    )
    assert list(tmp_path.glob("*.checkpoint")) == []


def test_adapting_helps_a_small_site_and_a_wrong_start_does_no_harm(model_file):
    everyone = simulate_cohort(people=100, regions=20, volumes=600, seed=0)

    def skill(cohort, init):
        site, new = cohort.select(range(48, 54)), cohort.select(range(64, 100))
        model = train(site, Options(epochs=1, init=init))
        assert ("had seen none of them" in model.card.verdict) == (init is not None)
        predicted = np.array([model.predict(scan, samples=0).expected for scan in new.scans])
        people = score_people(predicted, new.shares, site.shares.mean(axis=0))
        return 1 - people["error"].sum() / people["mean_error"].sum()

    assert skill(everyone, model_file) > skill(everyone, None) + 0.02
    elsewhere = simulate_cohort(people=100, regions=20, volumes=600, seed=1)
    assert skill(elsewhere, model_file) > skill(elsewhere, None) - 0.03


def test_several_runs_and_missing_regions(cohort):
    def damaged(index, person):
        series, matrix = person.scans[0].series.copy(), to_matrix(person.shares)
        series[:, index % 20] = np.nan
        if index % 3 == 0:
            matrix[index % 20] = matrix[:, index % 20] = np.nan
        runs = tuple(map(Scan.from_series, np.split(series, 1 + index % 2)))
        return replace(person, scans=runs, shares=shares(to_edges(matrix)))

    people = tuple(damaged(index, person) for index, person in enumerate(cohort.people))
    model = train(replace(cohort, people=people[:48]), Options(epochs=1))
    assert (model.card.people, model.card.runs) == (48, 72)
    predictions = [model.predict(person.scans[0]) for person in people[48:]]
    assert scores_of([p.expected for p in predictions], cohort)["skill"] > 0.3
    assert "no signal in Region009" in predictions[0].warnings[-1]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, None),
        (
            {"DenoiseStrategy": "compcor"},
            "denoised with compcor, and the training scans with simple",
        ),
        ({"RepetitionTime": 0.2}, "it lasts 120 s, and the training scans 1200 s"),
        ({"scrambled": True}, "times as far from their mean"),
    ],
)
def test_unlike_input_is_flagged_and_falls_back(change, said, cohort, tmp_path, f2s):
    usual = {"DenoiseStrategy": "simple", "RepetitionTime": 2}
    pairs, model = write_pairs(tmp_path, cohort.select(range(30))), tmp_path / "model"
    for path in tmp_path.glob("*timeseries.tsv"):
        path.with_suffix(".json").write_text(json.dumps(usual))
    f2s("train", pairs, model, "--epochs", 0)
    assert read_card(model).denoise == "simple"

    def departure(name, series, about):
        pd.DataFrame(series, columns=cohort.regions).to_csv(tmp_path / f"{name}.csv", index=False)
        (tmp_path / f"{name}.json").write_text(json.dumps(about))
        log = f2s("predict", tmp_path / f"{name}.csv", "--model", model, "-o", tmp_path / name)[1]
        table = one(tmp_path / name, "*predictedSC*.tsv")
        edges = to_edges(pd.read_csv(table, sep="\t", index_col=0).to_numpy())
        return np.linalg.norm(edges - cohort.shares[:30].mean(axis=0)), sidecar(table), log

    series = cohort.scans[50].series
    full = departure("usual", series, usual)[0]
    size, about, log = departure(
        "new", series[:, ::-1] if "scrambled" in change else series, usual | change
    )
    if said is None:
        assert (size, about["Warnings"], about["IndividualWeight"]) == (full, [], 1)
    else:
        assert said in log
        assert said in about["Warnings"][0]
        assert size < 0.8 * full
