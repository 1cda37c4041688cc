from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import errors, sidecar, write_pairs

from f2s_bids_app.commands import evaluate
from f2s_pipeline.connectivity import shares
from f2s_pipeline.evaluation.comparison import compare
from f2s_pipeline.evaluation.scores import score_people, summarise, verdict


def read(folder):
    summary = pd.read_csv(folder / "summary.tsv", sep="\t", index_col="score")
    return pd.read_csv(folder / "per_person.tsv", sep="\t"), summary


def test_scores_follow_their_definitions(cohort):
    measured, mean = cohort.shares[:10], cohort.shares[10:].mean(axis=0)
    predicted = shares(cohort.shares[10:20] + 0.1 * measured)
    found = summarise(score_people(predicted, measured, mean), np.arange(10))["value"]
    departures = [np.sqrt(rows) - np.sqrt(rows).mean(axis=0) for rows in (measured, predicted)]
    match = np.corrcoef(*departures)[:10, 10:]
    assert dict(found) == pytest.approx(
        {
            "r": np.diag(np.corrcoef(predicted, measured), 10).mean(),
            "skill": 1 - np.sum((predicted - measured) ** 2) / np.sum((mean - measured) ** 2),
            "individual_r": np.diag(match).mean(),
            "top1": np.mean(match.argmax(axis=1) == np.arange(10)),
            "rank": np.diag(match.argsort(axis=1).argsort(axis=1)).mean() / 9,
        }
    )


def test_the_group_mean_scores_chance(cohort):
    mean = cohort.shares[10:].mean(axis=0)
    found = summarise(score_people(np.tile(mean, (10, 1)), cohort.shares[:10], mean), np.arange(10))
    assert list(found["value"][1:]) == pytest.approx([0, 0, 0.1, 0.5])
    assert "did not beat" in verdict(found.loc["skill"], 10, 10)


def test_relatives_are_resampled_together():
    people = pd.DataFrame({"r": np.repeat(np.arange(10.0), 4), "error": 1, "mean_error": 2})
    alone, related = (summarise(people, np.arange(40) // size).loc["r"] for size in (1, 4))
    assert related["upper"] - related["lower"] > 1.7 * (alone["upper"] - alone["lower"])


def test_cross_validation_shows_the_mean_and_the_control(cohort, tmp_path, f2s, monkeypatch):
    pairs = write_pairs(tmp_path, cohort.select(range(40)), family_id=np.arange(40) // 2)
    train, trained = evaluate.train, []
    monkeypatch.setattr(evaluate, "train", lambda c, *a: trained.append(c) or train(c, *a))
    status, log = f2s("evaluate", pairs, tmp_path / "out", "--folds", 2, "--epochs", 1)
    people, summary = read(tmp_path / "out")
    assert status == 0
    assert "the model beat the group mean" in log
    assert sidecar(tmp_path / "out/summary.tsv")["Verdict"] in log

    assert people.groupby("predictor").size().to_dict() == {
        "model": 40,
        "group_mean": 40,
        "permuted": 40,
    }
    fold = people.groupby("participant_id")["fold"].first()
    assert list(fold[::2]) == list(fold[1::2])
    for number, seen in enumerate(trained, 1):
        assert {person.id for person in seen.people} == set(fold.index[fold != number])

    graph = [
        "degree",
        "strength",
        "clustering",
        "betweenness",
        "local_efficiency",
        "global_efficiency",
    ]
    scores = ["mae", "r", "skill", "individual_r", "top1", "rank", "coverage"]
    assert set(summary.index) >= {*scores, *(f"{name}_error" for name in graph)}
    assert summary.notna().all(axis=None)
    skill = summary.loc["skill"]
    assert (
        skill["permuted"]
        < skill["group_mean"]
        == 0
        < skill["model_lower"]
        < skill["model"]
        < skill["model_upper"]
    )
    assert summary.loc["mae", "model"] < summary.loc["mae", "group_mean"]
    assert summary.loc["coverage", ["model", "group_mean"]].between(0.86, 0.94).all()
    assert sorted(path.name for path in (tmp_path / "out").iterdir())[0] == "evaluation.html"
    assert summary["model"].filter(like="interval_q").between(0.025, 0.075).all()


def test_a_given_model_on_too_few_people_to_identify(cohort, model_file, tmp_path, f2s):
    pairs = write_pairs(tmp_path, cohort.select(range(60, 65)))
    partial = pd.read_csv(tmp_path / "sub-simulated060_sc.tsv", sep="\t", index_col="Node")
    partial.iloc[2:, 2:].to_csv(tmp_path / "sub-simulated060_sc.tsv", sep="\t")
    status, log = f2s("evaluate", pairs, tmp_path / "out", "--model", model_file)
    assert (status, "Too few people were held out (5)" in log) == (0, True)
    people, summary = read(tmp_path / "out")
    assert (
        summary.drop(columns="people").loc[["individual_r", "top1", "rank"]].isna().all(axis=None)
    )
    assert summary.drop(["individual_r", "top1", "rank"]).notna().all(axis=None)
    assert (people.query("predictor == 'model'")["skill"] > 0).all()


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"fold": np.arange(16) % 2, "family_id": np.arange(16) // 2}, "in more than one fold"),
        ({"fold": ["n/a", *range(15)]}, "sub-simulated000 has no fold"),
        ({"fold": 1}, "the same fold"),
    ],
)
def test_folds_that_cannot_be_used_are_refused(columns, cause, cohort, tmp_path, f2s):
    status, log = f2s(
        "evaluate", write_pairs(tmp_path, cohort.select(range(16)), **columns), tmp_path / "out"
    )
    assert status == 2
    assert cause in errors(log)[0]


def test_a_persons_score_does_not_depend_on_how_many_runs_others_have(cohort, model):
    def score(runs_of_the_other):
        one, other = cohort.people[60:62]
        people = (
            replace(one, scans=tuple(cohort.scans[60:62])),
            replace(other, scans=other.scans * runs_of_the_other),
        )
        return compare(model, replace(cohort, people=people)).loc[0, "error"]

    assert score(1) == score(3)
