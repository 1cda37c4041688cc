"""The paper's eight metrics beside skill and individual r, as `f2s evaluate` defines them."""

import numpy as np
import pandas as pd
import torch

from benchmarks.paper.store import Arrays, Store
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.connectivity import shares, to_matrix
from f2s_pipeline.evaluation.graph import MEASURES
from f2s_pipeline.evaluation.scores import score_people, summarise
from f2s_pipeline.model.marginals import fit_marginals

# Each score's heading and decimals.
COLUMNS = {
    "mae": ("MAE", 5),
    "r": ("r", 3),
    "skill": ("Skill", 3),
    "individual_r": ("Individual r", 3),
    "degree": ("Degree", 2),
    "strength": ("Strength", 3),
    "clustering": ("Clustering", 5),
    "betweenness": ("Betweenness", 4),
    "local_efficiency": ("Local efficiency", 5),
    "global_efficiency": ("Global efficiency", 4),
}


def score(
    store: Store, train: Cohort, test: Cohort, expected: np.ndarray, drawn: np.ndarray | None = None
) -> pd.DataFrame:
    """A row per test person.

    Graph measures need zeros. They are taken on `drawn`, or else on the expected connectome without
    the edges that most training people lack.
    """
    marginals, measured = fit_marginals(torch.as_tensor(train.shares).float()), test.shares
    unit, zero = float(marginals.largest), float(marginals.smallest) / 2
    if drawn is None:
        drawn = shares(expected * (marginals.absent_below <= 0).numpy())
    ours, theirs = (
        store.call(graph_measures, shares(edges * (edges >= zero)) / unit)
        for edges in (drawn, measured)
    )
    return score_people(expected, measured, train.shares.mean(axis=0)).assign(
        mae=np.abs(expected - measured).mean(axis=1) / unit,
        **{name: np.abs(ours[name] - theirs[name]).mean(axis=1) for name in MEASURES},
    )


def graph_measures(connectomes: np.ndarray) -> Arrays:
    """Each as (people, regions), or (people, 1) if it is of the whole brain."""
    distinct, which = np.unique(connectomes, axis=0, return_inverse=True)
    return {
        name: np.vstack([measure(weights) for weights in to_matrix(distinct)])[which.ravel()]
        for name, measure in MEASURES.items()
    }


def row(people: pd.DataFrame, reference: pd.DataFrame | None = None) -> dict[str, str]:
    """Each score ± half its 95% bootstrap interval; or its change from `reference`'s, by person."""
    summary = summarise(people if reference is None else change(people, reference), people.index)
    sign = "" if reference is None else "+"
    return {
        heading: f"{value:{sign}z.{digits}f} ± {(upper - lower) / 2:.{digits}f}".replace("-", "−")
        for name, (heading, digits) in COLUMNS.items()
        for value, lower, upper in [summary.loc[name]]
    }


def change(people: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Differences, with the errors set so that the skill they give is the difference in skill."""
    difference, baseline = people - reference, people["mean_error"]
    return difference.assign(error=baseline + difference["error"], mean_error=baseline)


def markdown(title: str, rows: dict[str, dict[str, str]]) -> str:
    headings = list(next(iter(rows.values())))
    lines = [[title, *headings], ["---"] * (1 + len(headings))]
    lines += [[name, *cells.values()] for name, cells in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
