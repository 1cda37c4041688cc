"""Two groups and their covariates, from participants.tsv."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.pairing import loosely
from f2s_pipeline.io.tables import MISSING, heading, parse_numbers, read_records, to_number


@dataclass(frozen=True)
class Groups:
    """Indexed by participant. People in neither group are not here."""

    column: str
    names: tuple[str, str]
    first: pd.Series
    covariates: pd.DataFrame  # numbers, with categories as indicator columns
    left_out: list[str]  # who and why


def read_groups(
    path: Path,
    people: Sequence[str],
    column: str,
    names: tuple[str, str],
    covariates: Sequence[str],
) -> Groups:
    """Ids match with or without sub- and leading zeros; columns and groups in any letter case."""
    table, wanted = (
        read_records(path, ["participant_id"]),
        [heading(name) for name in ("participant_id", column, *covariates)],
    )
    for name in wanted:
        if name not in table:
            raise InputError(f"has no column {name}; it has {some(table.columns, 20)}", path)
    table = table.loc[table["participant_id"] != "", list(dict.fromkeys(wanted))]
    table = table.assign(participant_id=loosely(table["participant_id"])).drop_duplicates()
    if (repeated := table["participant_id"].duplicated()).any():
        raise InputError(f"line {repeated.idxmax()} gives a participant other values again", path)
    if (keys := loosely(pd.Series(people, people))).duplicated().any():
        raise InputError(f"cannot tell apart {some(keys.index[keys.duplicated(keep=False)])}", path)
    left_out = [
        f"{who}: not in {path.name}" for who in keys.index[~keys.isin(table["participant_id"])]
    ]

    values, chosen = table[wanted[1]].map(_level), [_level(name) for name in names]
    if chosen[0] == chosen[1]:
        raise InputError(f"the two groups of the contrast are both {names[0]}")
    for name, level in zip(names, chosen, strict=True):
        if not (values == level).any():
            raise InputError(
                f"has no {name} in column {column}; it has {some(table[wanted[1]].unique(), 20)}",
                path,
            )
    ids = table["participant_id"].map(dict(zip(keys, keys.index, strict=True)))
    used = ids.notna() & values.isin(chosen)
    others = ids[ids.notna() & ~used].groupby(table[wanted[1]])  # where a mistyped group shows
    left_out += [f"{some(who)}: {column} is {value!r}" for value, who in others]
    for name in wanted[2:]:
        lacking = used & table[name].str.casefold().isin(MISSING)
        left_out += [f"{who}: no {name}" for who in ids[lacking]]
        used &= ~lacking
    columns = [_regressors(table.loc[used, [name]], path) for name in wanted[2:]]
    return Groups(
        column,
        names,
        (values[used] == chosen[0]).set_axis(ids[used]),
        pd.DataFrame(np.column_stack([np.empty((used.sum(), 0)), *columns]), ids[used]),
        left_out,
    )


def _level(text: str) -> str:
    """A spreadsheet turns 1 into 1.0."""
    return text.casefold().removesuffix(".0") if to_number(text) is not None else text.casefold()


def _regressors(cells: pd.DataFrame, path: Path) -> np.ndarray:
    """A column with any number in it must be all numbers: "89+" must not make age a category."""
    if any(to_number(cell) is not None for cell in cells.iloc[:, 0]):
        if not np.isfinite(numbers := parse_numbers(cells, path)).all():
            raise InputError(f"column {cells.columns[0]} has an infinite value", path)
        return numbers
    return pd.get_dummies(cells.iloc[:, 0].str.casefold(), drop_first=True).to_numpy(float)
