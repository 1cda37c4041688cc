"""Weighted graph measures, as the Brain Connectivity Toolbox defines them.

Each takes one symmetric matrix of weights with a zero diagonal. An edge's length is 1 / weight.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra


def degree(weights: np.ndarray) -> np.ndarray:
    return (weights > 0).sum(axis=1)


def strength(weights: np.ndarray) -> np.ndarray:
    return weights.sum(axis=1)


def clustering(weights: np.ndarray) -> np.ndarray:
    """Onnela's coefficient: the mean intensity of a region's possible triangles."""
    roots = np.cbrt(weights)
    return (roots @ roots * roots).sum(axis=1) / _pairs(degree(weights))


def betweenness(weights: np.ndarray) -> np.ndarray:
    """The share of all other pairs' shortest paths that pass each region (Brandes's recursion)."""
    size, lengths = len(weights), _lengths(weights)
    tail, head = np.nonzero((lengths <= _distances(lengths) * (1 + 1e-9)) & (weights > 0))
    length = lengths[tail, head]
    # Dijkstra adds lengths in the order of the path, so equal paths compare as exactly equal.
    distance = dijkstra(csr_array((length, (tail, head)), shape=weights.shape))
    arrives = (distance[:, tail] + length == distance[:, head]) & np.isfinite(distance[:, head])
    source, edge = np.nonzero(arrives)
    before, after = source * size + tail[edge], source * size + head[edge]

    def spread(start: np.ndarray, origin: np.ndarray, target: np.ndarray) -> np.ndarray:
        """The sum of what `start` sends along the shortest paths, over one hop or more."""
        total = np.zeros(size * size)
        while start.any():
            start = np.bincount(target, start[origin], size * size)
            total += start
        return total

    paths = spread(np.eye(size).ravel(), before, after)
    dependency = paths * spread(_reciprocal(paths), after, before)
    return dependency.reshape(size, size).sum(axis=0) / _pairs(size - 1)


def global_efficiency(weights: np.ndarray) -> np.ndarray:
    return _reciprocal(_distances(_lengths(weights))).sum() / _pairs(len(weights))


def local_efficiency(weights: np.ndarray) -> np.ndarray:
    """Wang and colleagues' (2016) form, over the paths that stay among a region's neighbours."""
    roots = np.cbrt(weights)
    lengths, totals = _lengths(roots), []
    for row in roots:
        near = np.flatnonzero(row)
        closeness = _reciprocal(_distances(lengths[np.ix_(near, near)]))
        totals.append(row[near] @ closeness @ row[near])
    return np.array(totals) / _pairs(degree(weights))


MEASURES = {
    measure.__name__: measure
    for measure in (degree, strength, clustering, betweenness, local_efficiency, global_efficiency)
}


def _pairs(count: np.ndarray | int) -> np.ndarray:
    return np.maximum(count * (count - 1), 1)


def _reciprocal(values: np.ndarray) -> np.ndarray:
    return np.divide(1, values, out=np.zeros(values.shape), where=values > 0)


def _lengths(weights: np.ndarray) -> np.ndarray:
    lengths = np.where(weights > 0, _reciprocal(weights), np.inf)
    np.fill_diagonal(lengths, 0)
    return lengths


def _distances(lengths: np.ndarray) -> np.ndarray:
    distances = lengths.copy()
    for via in range(len(distances)):
        np.minimum(distances, distances[:, via, None] + distances[via], out=distances)
    return distances
