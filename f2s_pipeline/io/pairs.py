"""A cohort from paired files."""

from collections.abc import Sequence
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
from f2s_pipeline.io.tables import MISSING, read_numbers


def read_pairs(
    path: Path,
    atlas: str | None = None,
    regions: Sequence[str] | None = None,
    structural_dir: Path | None = None,
) -> Cohort:
    """Read a pairs table or a derivative folder. Without `regions`, the files say what they are."""
    table, aal90 = list_pairs(path, atlas, structural_dir), load_aal90().regions
    atlas = atlas or naming.atlas(table["functional"].iloc[0])
    if regions is None:
        regions = aal90 if atlas == AAL90 else _regions_in(table, atlas)
        if {name.casefold() for name in regions} == {name.casefold() for name in aal90}:
            regions, atlas = aal90, AAL90
    people = [_person(rows, regions, atlas, path) for _, rows in table.groupby("participant_id")]
    return Cohort(tuple(people), tuple(regions), atlas)


def _regions_in(table: pd.DataFrame, atlas: str | None) -> tuple[str, ...]:
    """The fullest list of names among the files; where there is none, the matrices' size."""
    regions: tuple[str, ...] = ()
    for file in table["structural"].unique():
        numbers = connectomes.read_structural_table(file, atlas)
        if not limits.MIN_REGIONS <= (size := len(numbers.values)) <= limits.MAX_REGIONS:
            allowed = f"{limits.MIN_REGIONS} to {limits.MAX_REGIONS}"
            raise InputError(f"has {size} regions; a model takes {allowed}", file)
        regions = max(regions, numbers.columns or numbers.rows or (), key=len)
    # Unnamed matrices take their names, and so their order, from a functional file of their size.
    for file in () if regions else table["functional"].unique():
        numbers = read_numbers(file)
        if len(names := numbers.columns or numbers.rows or ()) == size:
            return names
    return regions or connectomes.numbered_regions(size)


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
