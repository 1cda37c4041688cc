"""A cohort from paired files."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline import limits, naming
from f2s_pipeline.atlas.packaged import AAL90, load_aal90
from f2s_pipeline.cohort import Cohort, Person, fill_unmeasured
from f2s_pipeline.connectivity import shares
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io import connectomes
from f2s_pipeline.io.pairing import list_pairs
from f2s_pipeline.io.tables import MISSING, Numbers, read_numbers

log = logging.getLogger("f2s")


def read_pairs(
    path: Path,
    atlas: str | None = None,
    regions: Sequence[str] | None = None,
    structural_dir: Path | None = None,
) -> Cohort:
    """Read a pairs table or a derivative folder. Without `regions`, the files say what they are."""
    table, aal90 = list_pairs(path, atlas, structural_dir), load_aal90().regions
    atlas = atlas or naming.atlas(table["functional"].iloc[0])
    headers = _headers(table, atlas)
    if regions is None:
        regions = aal90 if atlas == AAL90 else _regions_in(headers)
        if {name.casefold() for name in regions} == {name.casefold() for name in aal90}:
            regions, atlas = aal90, AAL90
    _require_one_order(headers, regions)
    people = [_person(rows, regions, atlas, path) for _, rows in table.groupby("participant_id")]
    _refuse_copies(people, path)
    cohort = Cohort(tuple(people), tuple(regions), atlas)
    if cohort.families < len(cohort):
        log.info(
            "%d people are in %d families, which are held out whole.", len(cohort), cohort.families
        )
    else:
        log.info("No two of the %d people share a family_id: they count as unrelated.", len(cohort))
    return cohort


def _headers(table: pd.DataFrame, atlas: str | None) -> dict[Path, tuple[str, ...] | int]:
    """Each file's region names, or else its number of columns; structural files first."""
    readers: dict[str, Callable[[Path], Numbers]] = {
        "structural": partial(connectomes.read_structural_table, atlas=atlas),
        "functional": read_numbers,
    }
    headers: dict[Path, tuple[str, ...] | int] = {}
    for column, read in readers.items():
        for file in table[column].unique():
            numbers = read(file)
            headers[file] = numbers.columns or numbers.rows or numbers.values.shape[1]
    return headers


def _regions_in(headers: dict[Path, tuple[str, ...] | int]) -> tuple[str, ...]:
    """The files' names, in the order of the fullest; with none, the matrices' size."""
    file, first = next(iter(headers.items()))
    named = sorted(
        (names for names in headers.values() if isinstance(names, tuple)), key=len, reverse=True
    )
    counts = Counter(name.casefold() for names in named for name in names)
    spelling = {name.casefold(): name for names in named[::-1] for name in names}
    # A name that few files have is a mistake in those, and reading them will say so.
    regions = tuple(spelling[name] for name, count in counts.items() if 4 * count >= len(named))
    size = len(regions) or (first if isinstance(first, int) else 0)
    if not limits.MIN_REGIONS <= size <= limits.MAX_REGIONS:
        raise InputError(
            f"has {size} regions; a model takes {limits.MIN_REGIONS} to {limits.MAX_REGIONS}", file
        )
    return regions or connectomes.numbered_regions(size)


def _require_one_order(headers: dict[Path, tuple[str, ...] | int], regions: Sequence[str]) -> None:
    """Files without names go by position, which means nothing if those with names disagree."""
    named = {file: names for file, names in headers.items() if isinstance(names, tuple)}
    if not named or not (unnamed := [file for file in headers if file not in named]):
        return
    place = {name.casefold(): index for index, name in enumerate(regions)}
    for file, names in named.items():
        places = [place[name] for name in map(str.casefold, names) if name in place]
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


def _person(rows: pd.DataFrame, regions: Sequence[str], atlas: str | None, path: Path) -> Person:
    label = rows["participant_id"].iloc[0]

    def only(column: str) -> str | None:
        values = sorted(set(rows[column].str.casefold()) - MISSING)
        if len(values) > 1:
            raise InputError(f"{label} has more than one {column}: {some(values)}", path)
        return values[0] if values else None

    files = rows["structural"].unique()
    measured = shares(
        np.stack([connectomes.read_structural(file, regions, atlas) for file in files])
    )
    average = np.where(
        np.isnan(measured).all(axis=0), np.nan, fill_unmeasured(measured).mean(axis=0)
    )
    family = only("family_id")
    return Person(
        id=label,
        scans=tuple(
            connectomes.read_functional(file, regions) for file in rows["functional"].unique()
        ),
        shares=average,
        family=f"family {family}" if family else label,
        fold=only("fold"),
    )
