"""Simulated people whose fMRI follows from their own connectome."""

import numpy as np

from f2s_pipeline.cohort import Cohort, Person
from f2s_pipeline.connectivity import Scan, shares, to_edges, to_matrix
from f2s_pipeline.io.connectomes import numbered_regions

_STREAMLINES_PER_EDGE, _FACTORS, _COUPLING = 100, 3, 0.8


def simulate_counts(places: np.ndarray, people: int, random: np.random.Generator) -> np.ndarray:
    """Streamline counts, (people, edges), that fall with the distance between `places`.

    People differ through a few shared patterns, and on each edge by itself.
    """
    distance = to_edges(np.linalg.norm(places[:, None] - places, axis=-1))
    typical = -6 * distance / distance.mean() + 0.5 * random.normal(size=distance.shape)
    patterns = random.normal(size=(_FACTORS, len(distance))) / _FACTORS**0.5
    shared = random.normal(size=(people, _FACTORS)) @ patterns
    rates = np.exp(typical + 0.35 * shared + 0.3 * random.normal(size=shared.shape))
    return random.poisson(_STREAMLINES_PER_EDGE * len(distance) * shares(rates))


def simulate_series(counts: np.ndarray, volumes: int, random: np.random.Generator) -> np.ndarray:
    """(volumes, regions): each region is its own noise plus what its neighbours pass to it."""
    weights = to_matrix(counts.astype(float))
    scale = weights.sum(axis=1).clip(min=1) ** -0.5
    spread = np.linalg.inv(np.eye(len(weights)) - _COUPLING * weights * np.outer(scale, scale))
    return random.normal(size=(volumes, len(weights))) @ spread


def simulate_cohort(people: int, regions: int, volumes: int = 300, seed: int = 0) -> Cohort:
    random = np.random.default_rng(seed)
    members = []
    for index, counts in enumerate(simulate_counts(random.random((regions, 3)), people, random)):
        scan = Scan.from_series(simulate_series(counts, volumes, random))
        label = f"sub-simulated{index:03}"
        members.append(Person(label, (scan,), shares(counts), family=label))
    return Cohort(tuple(members), numbered_regions(regions))
