"""The table that pairs each person's functional and structural files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline import limits, naming
from f2s_pipeline.atlas.packaged import AAL90, load_aal90
from f2s_pipeline.cohort import Cohort, Person, fill_unmeasured
from f2s_pipeline.connectivity import shares
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.connectomes import numbered_regions, read_functional, read_structural
from f2s_pipeline.io.tables import MISSING, read_numbers, read_records

FILES = ("functional", "structural")
COLUMNS = ("participant_id", *FILES)


def read_pairs(
    path: Path, atlas: str | None = None, regions: Sequence[str] | None = None
) -> Cohort:
    """Read a pairs table and every file in it. Without `regions`, the files say what they are."""
    if path.is_dir():
        raise InputError(f"is a folder; give a table with the columns {', '.join(COLUMNS)}", path)
    table = _read_table(path)
    aal90 = load_aal90().regions
    if regions is None:
        regions = aal90 if atlas == AAL90 else _regions_in(table)
        if {name.casefold() for name in regions} == {name.casefold() for name in aal90}:
            regions, atlas = aal90, AAL90
    named = naming.entities(table["functional"].iloc[0])
    people = [_person(rows, regions, path) for _, rows in table.groupby("participant_id")]
    return Cohort(tuple(people), tuple(regions), atlas or named.get("atlas", named.get("seg")))


def _read_table(path: Path) -> pd.DataFrame:
    table = read_records(path)
    if absent := [column for column in COLUMNS if column not in table]:
        raise InputError(f"has no column {some(absent)}; it has {some(table.columns)}", path)
    if table.empty:
        raise InputError("lists no pairs", path)
    table = table.reindex(columns=[*COLUMNS, "fold", "family_id"], fill_value="")
    for column in COLUMNS:
        if (blank := table[column].isin(["", "n/a"])).any():
            raise InputError(f"line {blank.idxmax()} has no {column}", path)
    for column in ("fold", "family_id"):  # a spreadsheet turns 1 into 1.0
        table[column] = table[column].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    ids = table["participant_id"].str.replace(r"(?i)^sub-", "", regex=True)
    table["participant_id"] = "sub-" + ids
    for _, spellings in ids.groupby(ids.str.casefold().str.lstrip("0")):
        if spellings.nunique() > 1:
            raise InputError(
                f"{some(spellings.unique())} may be one person; spell it one way", path
            )
    for column in FILES:
        table[column] = [
            (path.parent / name.replace("\\", "/")).absolute() for name in table[column]
        ]
        owners = table.groupby(column)["participant_id"].unique()
        if (shared := owners[owners.map(len) > 1]).size:
            raise InputError(f"{shared.index[0].name} is listed for {some(shared.iloc[0])}", path)
    return table


def _regions_in(table: pd.DataFrame) -> tuple[str, ...]:
    """The fullest list of names among the files; where there is none, the matrices' size."""
    regions: tuple[str, ...] = ()
    for column in reversed(FILES):
        for file in table[column].unique():
            numbers = read_numbers(file)
            regions = max(regions, numbers.columns or numbers.rows or (), key=len)
            _check_count(len(regions) or limits.MIN_REGIONS, file)
            if column == "structural":
                size = _check_count(len(numbers.values), file)
        if regions:
            return regions
    return numbered_regions(size)


def _check_count(count: int, file: Path) -> int:
    if not limits.MIN_REGIONS <= count <= limits.MAX_REGIONS:
        allowed = f"{limits.MIN_REGIONS} to {limits.MAX_REGIONS}"
        raise InputError(f"has {count} regions; a model takes {allowed}", file)
    return count


def _person(rows: pd.DataFrame, regions: Sequence[str], path: Path) -> Person:
    label = rows["participant_id"].iloc[0]

    def only(column: str) -> str | None:
        values = sorted(set(rows[column].str.casefold()) - MISSING)
        if len(values) > 1:
            raise InputError(f"{label} has more than one {column}: {some(values)}", path)
        return values[0] if values else None

    measured = shares(np.stack([read_structural(f, regions) for f in rows["structural"].unique()]))
    average = np.where(
        np.isnan(measured).all(axis=0), np.nan, fill_unmeasured(measured).mean(axis=0)
    )
    family = only("family_id")
    return Person(
        id=label,
        scans=tuple(read_functional(file, regions) for file in rows["functional"].unique()),
        shares=average,
        family=f"family {family}" if family else label,
        fold=only("fold"),
    )
