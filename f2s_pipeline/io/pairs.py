"""A cohort from paired files."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from f2s_pipeline import limits, naming
from f2s_pipeline.atlas.packaged import AAL90, load_aal90
from f2s_pipeline.cohort import Cohort, Person, fill_unmeasured
from f2s_pipeline.connectivity import shares
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io import connectomes
from f2s_pipeline.io.pairing import FILES, OPTIONAL, list_pairs
from f2s_pipeline.io.tables import Numbers, heading, read_numbers

log = logging.getLogger("f2s")
Content = TypeVar("Content")


class _Files:
    """A cohort's files, each parsed once. An optional one that cannot be used is left out."""

    def __init__(self, pairs: pd.DataFrame, atlas: str | None) -> None:
        self._optional = set(pairs.loc[pairs[OPTIONAL] != "", list(FILES)].to_numpy().ravel())
        self._spare = min(pairs[column].nunique() for column in FILES) // 2
        self.tables: dict[Path, Numbers] = {}
        readers: dict[str, Callable[[Path], Numbers]] = {
            "structural": partial(connectomes.read_structural_table, atlas=atlas),
            "functional": read_numbers,
        }
        for column, read in readers.items():
            for file in pairs[column].unique():
                with self._leaving_out(file):
                    self.tables[file] = _within_limit(read(file), file)

    def take(
        self, files: Iterable[Path], convert: Callable[[Numbers, Path], Content]
    ) -> dict[Path, Content]:
        """Each usable file's content. Its table is let go."""
        taken = {}
        for file in files:
            if file in self.tables:
                with self._leaving_out(file):
                    taken[file] = convert(self.tables.pop(file), file)
        return taken

    @contextmanager
    def _leaving_out(self, file: Path) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self._spare -= 1
            # Where most files are at fault, so is an option or the folder.
            if file not in self._optional or self._spare < 0:
                raise
            log.warning("Left out %s", error)


def read_pairs(
    path: Path,
    atlas: str | None = None,
    regions: Sequence[str] | None = None,
    structural_dir: Path | None = None,
) -> Cohort:
    """Read a pairs table or a derivative folder. Without `regions`, the files say what they are."""
    table, aal90 = list_pairs(path, atlas, structural_dir), load_aal90().regions
    atlas = atlas or naming.atlas(table["functional"].iloc[0])
    files = _Files(table, atlas)
    headers = {
        file: numbers.columns or numbers.rows or numbers.values.shape[1]
        for file, numbers in files.tables.items()
    }
    if regions is None:
        regions = aal90 if atlas == AAL90 else _regions_in(headers)
        if {*map(heading, regions)} == {*map(heading, aal90)}:
            regions, atlas = aal90, AAL90
    _require_one_order(headers, regions)
    found = (_person(rows, regions, files, path) for _, rows in table.groupby("participant_id"))
    people = [person for person in found if person]
    _refuse_copies(people, path)
    cohort = Cohort(tuple(people), tuple(regions), atlas)
    if cohort.families < len(cohort):
        log.info(
            "%d people are in %d families, which are held out whole.", len(cohort), cohort.families
        )
    else:
        log.info("No two of the %d people share a family_id: they count as unrelated.", len(cohort))
    return cohort


def _within_limit(table: Numbers, file: Path) -> Numbers:
    if (size := min(table.values.shape)) > limits.MAX_REGIONS:
        raise _wrong_size(size, file)
    return table


def _wrong_size(regions: int, file: Path) -> InputError:
    allowed = f"{limits.MIN_REGIONS} to {limits.MAX_REGIONS:,}"
    return InputError(f"has {regions:,} regions; a model takes {allowed}", file)


def _regions_in(headers: dict[Path, tuple[str, ...] | int]) -> tuple[str, ...]:
    """The files' names, in the order of the fullest; with none, the matrices' size."""
    file, first = next(iter(headers.items()))
    named = sorted(
        (names for names in headers.values() if isinstance(names, tuple)), key=len, reverse=True
    )
    counts = Counter(heading(name) for names in named for name in names)
    spelling = {heading(name): name for names in named[::-1] for name in names}
    # A name that few files have is a mistake in those, and reading them will say so.
    regions = tuple(spelling[name] for name, count in counts.items() if 4 * count >= len(named))
    size = len(regions) or (first if isinstance(first, int) else 0)
    if not limits.MIN_REGIONS <= size <= limits.MAX_REGIONS:
        raise _wrong_size(size, file)
    return regions or connectomes.numbered_regions(size)


def _require_one_order(headers: dict[Path, tuple[str, ...] | int], regions: Sequence[str]) -> None:
    """Files without names go by position, which means nothing if those with names disagree."""
    named = {file: names for file, names in headers.items() if isinstance(names, tuple)}
    if not named or not (unnamed := [file for file in headers if file not in named]):
        return
    place = {heading(name): index for index, name in enumerate(regions)}
    for file, names in named.items():
        places = [place[name] for name in map(heading, names) if name in place]
        if places != sorted(places):
            order = f"lists them in another order than {some(regions, 3)}"
            cause = f"has no region names, and {file.name} {order}"
            raise InputError(f"{cause}; give every file names, or one order", unnamed[0])
    log.warning(
        "%d files have no region names; they are taken to be in the order of %s",
        len(unnamed),
        next(iter(named)),
    )


def _refuse_copies(people: Sequence[Person], path: Path) -> None:
    """One person under two ids would be trained on and held out at once."""
    owners: dict[int, str] = {}
    for person in people:
        for array in (person.shares, *(scan.fc for scan in person.scans)):
            if (owner := owners.setdefault(hash(array.tobytes()), person.id)) != person.id:
                kind = "connectome" if array is person.shares else "fMRI"
                raise InputError(f"{owner} and {person.id} have the very same {kind}", path)


def _person(rows: pd.DataFrame, regions: Sequence[str], files: _Files, path: Path) -> Person | None:
    label = rows["participant_id"].iloc[0]

    def only(column: str) -> str | None:
        values = sorted(set(rows[column]) - {""})
        if len(values) > 1:
            raise InputError(f"{label} has more than one {column}: {some(values)}", path)
        return values[0] if values else None

    edges = files.take(rows["structural"], partial(connectomes.to_structural, regions=regions))
    scans = files.take(rows["functional"], partial(connectomes.to_functional, regions=regions))
    usable = rows[rows["structural"].isin(edges) & rows["functional"].isin(scans)]
    if usable.empty:
        log.warning("Left out %s: no usable pair", label)
        return None
    measured = shares(np.stack([edges[file] for file in usable["structural"].unique()]))
    average = np.where(
        np.isnan(measured).all(axis=0), np.nan, fill_unmeasured(measured).mean(axis=0)
    )
    family = only("family_id")
    return Person(
        id=label,
        scans=tuple(scans[file] for file in usable["functional"].unique()),
        shares=average,
        family=f"family {family}" if family else label,
        fold=only("fold"),
    )
