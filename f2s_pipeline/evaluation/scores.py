"""Scores of predicted connectomes. Arrays are (people, edges), in shares of streamlines."""

import numpy as np
import pandas as pd

from f2s_pipeline import limits

IDENTIFICATION = ("individual_r", "top1", "rank")
_RESAMPLES = 2000


def score_people(
    predicted: np.ndarray, measured: np.ndarray, group_mean: np.ndarray
) -> pd.DataFrame:
    """One row per person of a test fold. Edges that are NaN in `measured` are not scored.

    r: the paper's correlation. error, mean_error: the squared error of the prediction and of the
    training people's mean, from which skill follows. individual_r: the correlation of predicted and
    measured departures from the fold's mean. top1: whether the measured connectome is closest to
    its own prediction. rank: that prediction's percentile among the fold's.
    """
    known = ~np.isnan(measured)
    predicted, measured, baseline = (_on(known, rows) for rows in (predicted, measured, group_mean))
    scores = {
        "r": (_direction(predicted, known) * _direction(measured, known)).sum(axis=1),
        "error": np.square(predicted - measured).sum(axis=1),
        "mean_error": np.square(baseline - measured).sum(axis=1),
    }
    if len(measured) < limits.MIN_TO_IDENTIFY:
        return pd.DataFrame(scores | dict.fromkeys(IDENTIFICATION, np.nan))
    # Departures from the fold's mean also cancel what renormalising partial rows did to the mean.
    offset = np.sqrt(baseline)
    match = (
        _departures(np.sqrt(measured) - offset, known)
        @ _departures(np.sqrt(predicted) - offset, known).T
    )
    own = np.diag(match)[:, None]
    worse, tied = (match < own).sum(axis=1), (match == own).sum(axis=1)
    return pd.DataFrame(
        scores
        | {
            "individual_r": own[:, 0],
            "top1": ~(match > own).any(axis=1) / tied,
            "rank": (worse + (tied - 1) / 2) / (len(match) - 1),
        }
    )


def summarise(people: pd.DataFrame, families: np.ndarray) -> pd.DataFrame:
    """Each score's value and its 95% bootstrap interval. Whole families are resampled."""
    totals, counts = people.groupby(families).sum(), people.groupby(families).count()
    size = len(totals)
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    weights = pd.DataFrame(np.vstack([np.ones(size), draws]), columns=totals.index)
    means = (weights @ totals) / (weights @ counts)
    means.insert(1, "skill", 1 - means.pop("error") / means.pop("mean_error"))
    resampled = means[1:] if size > 1 else means[:0]
    return pd.DataFrame(
        {
            "value": means.loc[0],
            "lower": resampled.quantile(0.025),
            "upper": resampled.quantile(0.975),
        }
    )


def with_skill(people: pd.DataFrame) -> pd.DataFrame:
    """A table of people for reading: names first, and skill in place of the two errors."""
    skill, people = (
        1 - people["error"] / people["mean_error"],
        people.drop(columns=["error", "mean_error"]),
    )
    people.insert(people.columns.get_loc("r") + 1, "skill", skill)
    names = [name for name in ("participant_id", "fold", "predictor") if name in people]
    return people[[*names, *people.columns.drop(names)]].sort_values(
        "participant_id", kind="stable"
    )


def beats_the_mean(skill: pd.Series, families: int) -> bool:
    """Whether a skill's interval excludes zero. A bootstrap over very few cannot be believed."""
    return families >= limits.MIN_PEOPLE and bool(skill["lower"] > 0)


def verdict(skill: pd.Series, people: int, families: int, *, adapted: bool = False) -> str:
    removed = f"it removed {skill['value']:.1%} of the mean's squared error"
    if families < limits.MIN_PEOPLE:
        doubt = "to tell whether the model beats the group mean"
        return f"Too few people were held out ({people}) {doubt}; {removed}."
    outcome = "beat" if beats_the_mean(skill, families) else "did not beat"
    condition = " This holds only if the model that it was adapted from had seen none of them."
    return (
        f"On {people} held-out people the model {outcome} the group mean: {removed} (its skill; "
        f"95% interval {skill['lower']:.1%} to {skill['upper']:.1%}).{condition * adapted}"
    )


def _on(known: np.ndarray, rows: np.ndarray) -> np.ndarray:
    rows = np.where(known, rows, 0).astype(np.float64)
    return rows / rows.sum(axis=1, keepdims=True)


def _direction(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    rows = (rows - rows.mean(axis=1, keepdims=True, where=known)) * known
    length = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(length > 1e-12, length, np.inf)  # rounding noise has no direction


def _departures(roots: np.ndarray, known: np.ndarray) -> np.ndarray:
    return _direction(roots - roots.sum(axis=0) / known.sum(axis=0).clip(min=1), known)
