"""The one reader and writer of tables."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from f2s_pipeline import limits, naming
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.files import Metadata, read_text, require_file, write_atomically, write_json

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a", "null"})
_SEPARATORS = ("\t", ";", ",")
_COUNTER_HEADINGS = frozenset({"", "index", "node", "time", "volume", "frame"})


@dataclass(frozen=True)
class Numbers:
    """A table of numbers, with the names of its columns and rows where the file gives them."""

    values: np.ndarray
    columns: tuple[str, ...] | None = None
    rows: tuple[str, ...] | None = None


def heading(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.lower())


def read_records(path: Path) -> pd.DataFrame:
    """A table with a header, as text. Headings are in lower case; the index is the line number."""
    cells = _read_cells(path)
    header = [heading(text) for text in cells.iloc[0]]
    _refuse_repeats([name for name in header if name], path)
    return cells.iloc[1:].set_axis(header, axis=1)


def parse_numbers(cells: pd.DataFrame, path: Path) -> np.ndarray:
    """Text cells as floats, with NaN for the missing ones."""
    text = cells.to_numpy()
    try:
        values, mark = text.astype(np.float64), "."
    except ValueError:
        parsed = [to_number(cell) for cell in text.ravel()]
        if None in parsed:
            row, column = divmod(parsed.index(None), text.shape[1])
            cause = f"line {cells.index[row]}: {text[row, column]!r} is not a number"
            raise InputError(cause, path) from None
        values = np.array(parsed, np.float64).reshape(text.shape)
        mark = "," if any("," in cell for cell in text.ravel()) else "."
    if _may_mark_thousands(mark, "\n".join(text.ravel())):
        row, cell = next((i, c) for i, line in enumerate(text) for c in line if mark in c)
        cause = f"the {mark!r} in {cell!r} may mark decimals or thousands; write plain numbers"
        raise InputError(f"line {cells.index[row]}: {cause}", path)
    return values


def read_numbers(path: Path) -> Numbers:
    """A numeric table from delimited text, .npy or .mat."""
    if path.suffix.lower() in (".npy", ".mat"):
        return Numbers(_read_array(path))
    cells = _read_cells(path)
    header = None
    if _is_heading(cells.to_numpy()):
        header, cells = list(cells.iloc[0]), cells.iloc[1:]
    if cells.shape[0] == 0 or cells.shape[1] < 2:
        raise InputError("holds no table of numbers", path)
    rows = None
    if _is_heading(cells.to_numpy().T) or (header and header[0].lower() in _COUNTER_HEADINGS):
        rows, cells = list(cells.iloc[:, 0]), cells.iloc[:, 1:]
        if header:  # R leaves out the corner cell
            header = header[:-1] if header[0] and not header[-1] else header[1:]
    return Numbers(parse_numbers(cells, path), _names(header, path), _names(rows, path))


def write_numbers(path: Path, table: Numbers, metadata: Metadata, digits: int = 7) -> list[Path]:
    """Write a TSV and its sidecar. Row names, if any, go in a first column called Node."""
    template = "\t".join([f"%.{digits}g"] * table.values.shape[1])
    lines = [(template % tuple(row)).replace("nan", "n/a") for row in table.values.tolist()]
    header = [_quoted(name) for name in table.columns or ()]
    if table.rows:
        header = ["Node", *header]
        lines = [f"{_quoted(name)}\t{line}" for name, line in zip(table.rows, lines, strict=True)]
    text = "\n".join(["\t".join(header), *lines, ""])
    return [write_json(naming.sidecar(path), metadata), write_atomically(path, text.encode())]


def write_records(path: Path, table: pd.DataFrame, metadata: Metadata) -> list[Path]:
    """Write a TSV of mixed columns and its sidecar."""
    table = table.replace(r"^([=@+-])", r"'\1", regex=True).replace(
        "", "n/a"
    )  # no spreadsheet formulas
    text = table.to_csv(
        sep="\t", index=False, na_rep="n/a", float_format="%.6g", lineterminator="\n"
    )
    return [write_json(naming.sidecar(path), metadata), write_atomically(path, text.encode())]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if re.search(r'^#|["\t\n]', name) else name


def _check_size(path: Path) -> None:
    require_file(path)
    if path.stat().st_size > limits.MAX_TABLE_BYTES:
        raise InputError(
            f"is over the limit of {limits.MAX_TABLE_BYTES >> 20} MB for a table", path
        )


def _read_cells(path: Path) -> pd.DataFrame:
    """The table's cells as stripped text, without blank lines, comments or a title."""
    _check_size(path)
    text = re.sub(r"(?m)^#( .*)?$", "", read_text(path))
    lines = [line for line in text.splitlines() if line.strip()]
    if not lines or "\0" in text:
        raise InputError("holds no table in UTF-8 text", path)
    separator = next((s for s in _SEPARATORS if 2 * sum(s in x for x in lines) > len(lines)), None)
    width = max(len(line.split(separator)) for line in lines)
    try:
        raw = pd.read_csv(
            io.StringIO(text),
            sep=separator or r"\s+",
            names=range(width),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).to_numpy()
    except (pd.errors.ParserError, csv.Error) as error:
        raise InputError(f"is not a readable table ({error})", path) from error
    cells = np.frompyfunc(str.strip, 1, 1)(raw)
    filled = cells != ""
    counts = filled.sum(axis=1)
    # What stands above the first row that spans most of the table is a title.
    first = np.argmax(2 * counts > np.median(counts[counts > 0])) if counts.any() else 0
    keep = np.flatnonzero(counts[first:]) + first
    keep = np.r_[[i for i in range(first) if _is_data(cells[i][filled[i]])], keep].astype(int)
    if not keep.size:
        raise InputError("holds no table", path)
    return pd.DataFrame(cells[keep][:, filled[keep].any(axis=0)], index=keep + 1, dtype=object)


def _is_data(cells: np.ndarray) -> bool:
    """Whether a short row ends in a number, as the tip of a triangular matrix does."""
    return cells.size > 0 and to_number(cells[-1]) is not None and to_number(cells[0]) is not None


def to_number(cell: str) -> float | None:
    try:
        return np.nan if cell.lower() in MISSING else float(cell.replace(",", "."))
    except ValueError:
        return None


def _may_mark_thousands(mark: str, cells: str) -> bool:
    """Whether whole numbers stand beside marks that all have three digits after them."""
    if mark == "," and "." in cells:
        return True
    if mark not in cells or re.search(rf"(?m)^-?(0|\d{{4,}})?[{mark}]|[{mark}](?!\d{{3}}$)", cells):
        return False
    return mark == "," or re.search(r"(?m)^-?[1-9]\d{0,2}$", cells) is not None


def _is_heading(cells: np.ndarray) -> bool:
    """Whether the first row labels the columns: with text, or with whole numbers that count up or
    that stand above fractions."""
    first, second = (
        [to_number(cell) for cell in row] for row in cells[[0, min(1, len(cells) - 1)]]
    )
    if 2 * first.count(None) > len(first):
        return True
    labels, below = np.array(first[1:], float), np.array(second[1:], float)
    if len(labels) < 3 or not np.isfinite(labels).all() or (labels % 1).any():
        return False
    distinct = len(set(labels)) == len(labels)
    return bool(
        (np.diff(labels) == 1).all() or (distinct and (below != below.round()).mean() > 0.7)
    )


def _names(labels: Sequence[str] | None, path: Path) -> tuple[str, ...] | None:
    """Labels that only count (0, 1, 2 or R's V1, V2, V3) name nothing."""
    numbers = [to_number(label.removeprefix("V")) for label in labels or ()]
    if labels is None or None not in numbers:
        if (np.diff(np.array(numbers, float)) <= 0).any():
            cause = "is labelled with numbers that do not ascend; sort them, or use names"
            raise InputError(cause, path)
        return None
    if "" in labels:
        raise InputError(f"has no name for column or row {labels.index('') + 1}", path)
    _refuse_repeats(labels, path)
    return tuple(labels)


def _refuse_repeats(names: Sequence[str], path: Path) -> None:
    folded = pd.Index([name.casefold() for name in names])
    if folded.has_duplicates:
        raise InputError(f"repeats the name {some(np.array(names)[folded.duplicated()])}", path)


def read_arrays(path: Path) -> dict[str, Any]:
    """The named contents of a .mat or .npy file."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    _check_size(path)
    try:
        return loadmat(path) if path.suffix.lower() == ".mat" else {"array": np.load(path)}
    except (OSError, ValueError, EOFError, IndexError, NotImplementedError, MatReadError) as error:
        raise InputError(f"cannot be read ({error})", path) from error


def _read_array(path: Path) -> np.ndarray:
    tables = {
        name: array
        for name, array in read_arrays(path).items()
        if isinstance(array, np.ndarray) and array.dtype.kind in "iuf" and array.ndim == 2
        if min(array.shape) > 1
    }
    if len(tables) != 1:
        raise InputError(f"must hold one 2D array of numbers, not {some(tables) or 'none'}", path)
    return tables.popitem()[1].astype(np.float64)
