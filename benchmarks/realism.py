"""How like real connectomes a set of drawn ones is. Arrays are (people, edges), in shares."""

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata, wasserstein_distance

from f2s_pipeline.connectivity import shares, to_matrix
from f2s_pipeline.evaluation import graph

MEASURES = ("density", "degree", "clustering", "betweenness", "efficiency")


def describe(connectomes: np.ndarray, unit: float) -> dict[str, np.ndarray]:
    """Each measure as (people, regions), or (people, 1) if it is of the whole brain."""
    rows = [
        (
            [np.mean(edges > 0)],
            graph.degree(weights := to_matrix(edges / unit)),
            graph.clustering(weights),
            graph.betweenness(weights),
            [graph.global_efficiency(weights)],
        )
        for edges in connectomes
    ]
    return dict(zip(MEASURES, map(np.array, zip(*rows, strict=True)), strict=True))


def distances(drawn: dict[str, np.ndarray], real: dict[str, np.ndarray]) -> dict[str, float]:
    """Wasserstein distances over people, in units of the real people's standard deviation.

    Regional measures are compared twice: as each person's mean over regions, and region by region.
    """

    def gap(ours: np.ndarray, theirs: np.ndarray) -> float:
        moved = [wasserstein_distance(a, b) for a, b in zip(ours.T, theirs.T, strict=True)]
        return float(np.mean(moved) / theirs.std(axis=0).mean())

    whole = {m: gap(drawn[m].mean(1)[:, None], real[m].mean(1)[:, None]) for m in MEASURES}
    regional = [gap(drawn[m], real[m]) for m in MEASURES]
    return whole | {"whole_brain": np.mean([*whole.values()]), "by_region": np.mean(regional)}


def nearest(connectomes: np.ndarray, training: np.ndarray) -> float:
    """The mean distance, in square-root shares, to the closest training person."""
    return float(cdist(np.sqrt(connectomes), np.sqrt(training)).min(axis=1).mean())


def independent_edges(training: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    donors = random.integers(len(training), size=(count, training.shape[1]))
    return shares(np.take_along_axis(training, donors, axis=0))


def gaussian_copula(training: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """The training people's marginals, joined by the correlations of their normal scores."""
    people = len(training)
    scores = ndtri(
        rankdata(training + 1e-15 * random.random(training.shape), axis=0) / (people + 1)
    )
    drawn = random.normal(size=(count, people)) @ (scores / np.linalg.norm(scores, axis=0))
    donors = (ndtr(drawn) * people).astype(int).clip(max=people - 1)
    return shares(np.take_along_axis(np.sort(training, axis=0), donors, axis=0))
