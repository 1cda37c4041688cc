"""People with both fMRI and a structural connectome, and how they are split."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from f2s_pipeline import limits
from f2s_pipeline.connectivity import Scan, to_matrix
from f2s_pipeline.errors import InputError

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Person:
    id: str
    scans: tuple[Scan, ...]
    shares: np.ndarray  # (edges,); NaN where not measured
    family: str  # relatives share it; so they share a fold
    fold: str | None = None


@dataclass(frozen=True)
class Cohort:
    people: tuple[Person, ...]
    regions: tuple[str, ...]
    atlas: str | None = None

    def __len__(self) -> int:
        return len(self.people)

    @property
    def scans(self) -> list[Scan]:
        return [scan for person in self.people for scan in person.scans]

    @property
    def families(self) -> int:
        return len({person.family for person in self.people})

    @property
    def shares(self) -> np.ndarray:
        return np.stack([person.shares for person in self.people])

    @property
    def unmeasured(self) -> list[str]:
        """The regions that no connectome has."""
        measured = to_matrix(np.isfinite(self.shares).sum(axis=0)).sum(axis=0)
        return [self.regions[index] for index in np.flatnonzero(measured == 0)]

    def select(self, indices: Iterable[int]) -> "Cohort":
        return replace(self, people=tuple(self.people[index] for index in indices))

    def split(self, folds: int, seed: int) -> np.ndarray:
        """Each person's fold: as even as they can be with every family kept together."""
        sizes = Counter(person.family for person in self.people)
        shuffled = np.random.default_rng(seed).permutation(sorted(sizes))
        filled, fold_of = np.zeros(folds, int), {}
        for family in sorted(shuffled, key=lambda family: -sizes[family]):
            fold_of[family] = filled.argmin()
            filled[fold_of[family]] += sizes[family]
        return np.array([fold_of[person.family] for person in self.people])

    def test_folds(self, count: int | None, seed: int) -> np.ndarray:
        """Each person's fold by name: the cohort's own, unless it has none or `count` is set."""
        if count or not any(person.fold for person in self.people):
            identifiable = len(self) // limits.MIN_TO_IDENTIFY  # in folds that allow every score
            count = count or (identifiable if 3 <= identifiable < DEFAULT_FOLDS else DEFAULT_FOLDS)
            if count > self.families:
                raise InputError(f"{self.families} unrelated people cannot fill {count} folds")
            return (self.split(count, seed) + 1).astype(str)
        fold_of: dict[str, str] = {}
        for person in self.people:
            if not person.fold:
                raise InputError(f"{person.id} has no fold, but others have")
            if fold_of.setdefault(person.family, person.fold) != person.fold:
                raise InputError(f"{person.family} is in more than one fold, which would leak")
        if len(set(fold_of.values())) < 2:
            raise InputError("everyone is in the same fold")
        return np.array([person.fold for person in self.people])


def fill_unmeasured(shares: np.ndarray) -> np.ndarray:
    """Give edges that were not measured the others' mean, so that every row sums to 1."""
    known = ~np.isnan(shares)

    def edge_means(rows: np.ndarray) -> np.ndarray:
        return np.nansum(rows, axis=0) / known.sum(axis=0).clip(min=1)

    scaled, mean = shares, edge_means(shares)
    for _ in range(0 if known.all() else 10):  # a partial row's shares are of a smaller whole
        scaled = shares * (known @ mean / mean.sum())[:, None]
        mean = edge_means(scaled)
    filled = np.where(known, scaled, mean)
    return filled / filled.sum(axis=1, keepdims=True)
