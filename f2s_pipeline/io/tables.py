"""The one reader and writer of tables."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io import arrays
from f2s_pipeline.io.files import Metadata, encode_json, read_text, write_together

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a", "null"})
_SEPARATORS = ("\t", ";", ",")
_COUNTER_HEADINGS = frozenset({"", "index", "node", "time", "volume", "frame"})
_CONTENT = re.compile(r'[^\s,;"]')
_SAMPLED_LINES = 25
_TOO_MANY_FOR_CHANCE = 10  # whole numbers in ascending order


@dataclass(frozen=True)
class Numbers:
    """A table of numbers, with the names of its columns and rows where the file gives them."""

    values: np.ndarray
    columns: tuple[str, ...] | None = None
    rows: tuple[str, ...] | None = None


@dataclass(frozen=True)
class _Lines:
    """A table's lines by their numbers, without blank ones, comments or a title."""

    path: Path
    texts: dict[int, str]
    separator: str
    comments: tuple[str, ...] = ()  # those above the table

    def cells(self, row: int) -> list[str]:
        return self.split(list(self.texts.values())[row])

    def split(self, line: str) -> list[str]:
        try:
            (row,) = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
        except csv.Error as error:
            raise InputError(f"is not a readable table ({error})", self.path) from error
        return [cell.strip() for cell in row]

    def below_header(self) -> "_Lines":
        return replace(self, texts=dict(list(self.texts.items())[1:]))

    def parse(self, *, as_text: bool) -> pd.DataFrame:
        """Indexed by line. Unless `as_text`, columns of plain numbers come as numbers."""
        width = 1 + max(line.count(self.separator) for line in self.texts.values())
        arrays.require_shape((len(self.texts), width), self.path)
        try:
            cells = pd.read_csv(
                io.BytesIO("\n".join(self.texts.values()).encode()),
                sep=self.separator,
                names=range(width),
                index_col=False,
                dtype=object if as_text else None,
                na_filter=False,
                skipinitialspace=True,
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            raise InputError(f"is not a readable table ({error})", self.path) from error
        cells.index = pd.Index(list(self.texts)[: len(cells)])
        return cells


@lru_cache(maxsize=2**14)
def heading(text: str) -> str:
    """A name as it compares, whatever its letter case and the marks between its words."""
    return re.sub(r"[\s-]+", "_", text.casefold())


def read_cells(path: Path) -> pd.DataFrame:
    """A table as text, without its empty columns. The index is the line number."""
    return _without_empty_columns(_as_text(_read_lines(path).parse(as_text=True)))


def read_records(path: Path, keys: Collection[str] = ()) -> pd.DataFrame:
    """A table with a header, as text. Headings are in lower case; the index is the line number.

    A line with one of the headings `keys` is the header, whatever stands above it.
    """
    lines = _read_lines(path, keys)
    cells = _as_text(lines.parse(as_text=True))
    if (surplus := (cells.to_numpy()[:, len(lines.cells(0)) :] != "").any(axis=1)).any():
        cause = f"line {cells.index[surplus.argmax()]} has more cells than the header has names"
        raise InputError(f"{cause}; name each column, and quote cells with a separator", path)
    cells = _without_empty_columns(cells)
    header = [heading(text) for text in cells.iloc[0]]
    _refuse_repeats([name for name in header if name], path)
    return cells.iloc[1:].set_axis(header, axis=1)


def parse_numbers(cells: pd.DataFrame, path: Path) -> np.ndarray:
    """Text cells as floats, with NaN for the missing ones."""
    text = cells.to_numpy()
    parsed = [to_number(cell) for cell in text.ravel()]
    if None in parsed:
        row, column = divmod(parsed.index(None), text.shape[1])
        raise InputError(f"line {cells.index[row]}: {text[row, column]!r} is not a number", path)
    joined = "\n".join(text.ravel())
    if _may_mark_thousands(mark := "," if "," in joined else ".", joined):
        row, cell = next((i, c) for i, line in enumerate(text) for c in line if mark in c)
        cause = f"the {mark!r} in {cell!r} may mark decimals or thousands; write plain numbers"
        raise InputError(f"line {cells.index[row]}: {cause}", path)
    return np.array(parsed, np.float64).reshape(text.shape)


def read_numbers(path: Path) -> Numbers:
    """A numeric table from delimited text, .npy or .mat."""
    if path.suffix.lower() in arrays.SUFFIXES:
        values, names = arrays.read_table(path)
        return Numbers(values, _names(names, path))
    header, lines = _take_header(_read_lines(path))
    _require_full_rows(header, lines)
    body = "\n".join(lines.texts.values())
    cells = lines.parse(as_text="." in body and not _marks_decimals(".", body))
    is_text = np.array([dtype.kind not in "iuf" for dtype in cells.dtypes])
    text = _as_text(cells.iloc[:, is_text])
    titles = dict(enumerate(header))
    empty = set(text.columns[(text.to_numpy() == "").all(axis=0)])
    places = [place for place in cells.columns if place not in empty or titles.get(place)]
    if len(places) < 2:
        raise InputError("holds no table of numbers", path)

    columns, rows = [titles.get(place, "") for place in places] if header else None, None
    first, second = ((text if is_text[place] else cells)[place].tolist() for place in places[:2])
    if _labels_rows(first, second, columns):
        rows, places = [str(label) for label in first], places[1:]
        if columns:  # R leaves out the corner cell
            columns = columns[:-1] if columns[0] and not columns[-1] else columns[1:]
    values, unparsed = np.empty(cells.shape), [place for place in places if is_text[place]]
    values[:, ~is_text] = (cells.iloc[:, ~is_text] if is_text.any() else cells).to_numpy(float)
    values[:, unparsed] = parse_numbers(text[unparsed], path)
    return Numbers(values.take(places, axis=1), _names(columns, path), _names(rows, path))


def write_numbers(path: Path, table: Numbers, metadata: Metadata, digits: int = 7) -> list[Path]:
    """Write a TSV and its sidecar. Row names, if any, go in a first column called Node."""
    return write_together(encode_numbers(path, table, metadata, digits))


def encode_numbers(
    path: Path, table: Numbers, metadata: Metadata, digits: int
) -> dict[Path, bytes]:
    # Each number is formatted once, which halves the time of a symmetric matrix.
    bits, places = np.unique(table.values.astype(np.float64).view(np.int64), return_inverse=True)
    texts = f"%.{digits}g " * len(bits) % tuple(bits.view(np.float64).tolist())
    cells = np.array(texts.replace("nan", "n/a").split(), object)[places]
    lines = list(map("\t".join, cells.reshape(table.values.shape).tolist()))
    header = [_quoted(name) for name in table.columns or ()]
    if table.rows:
        header = ["Node", *header]
        lines = [f"{_quoted(name)}\t{line}" for name, line in zip(table.rows, lines, strict=True)]
    text = "\n".join(["\t".join(header), *lines, ""])
    return {naming.sidecar(path): encode_json(metadata), path: text.encode()}


def write_records(path: Path, table: pd.DataFrame, metadata: Metadata) -> list[Path]:
    """Write a TSV of mixed columns and its sidecar."""
    table = table.replace(r"^([=@+-])", r"'\1", regex=True).replace(
        "", "n/a"
    )  # no spreadsheet formulas
    text = table.to_csv(
        sep="\t", index=False, na_rep="n/a", float_format="%.6g", lineterminator="\n"
    )
    return write_together({naming.sidecar(path): encode_json(metadata), path: text.encode()})


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"' if re.search(r'^#|["\t\n]', name) else name


def _read_lines(path: Path, keys: Collection[str] = ()) -> _Lines:
    arrays.require_size(path)
    if "\0" in (text := read_text(path)):
        raise InputError("holds no table in UTF-8 text", path)
    lines = {n: line for n, line in enumerate(text.split("\n"), 1) if _CONTENT.search(line)}
    comments = {n: lines.pop(n) for n in list(lines) if lines[n][:2] in ("#", "# ")}
    if not lines:
        raise InputError("holds no table", path)
    keyed = (n for n, line in lines.items() if _has_heading(line, keys))
    start = next(keyed, None) if keys else None
    sample = [lines[start]] if start else list(lines.values())[:: -1 - len(lines) // _SAMPLED_LINES]
    common = (s for s in _SEPARATORS if 2 * sum(s in line for line in sample) >= len(sample))
    if (separator := next(common, " ")) == " " and _has_empty_cells(list(lines.values())):
        separator, lines = "\t", {n: line.replace(" ", "\t") for n, line in lines.items()}
    elif separator == " ":
        lines = {n: " ".join(line.split()) for n, line in lines.items()}
    if start:
        return _Lines(path, {n: line for n, line in lines.items() if n >= start}, separator)

    # What stands above the first row that spans most of the table is a title.
    usual = np.median([len(_filled(line, separator)) for line in sample])
    for number in list(lines):
        if 2 * len(cells := _filled(lines[number], separator)) > usual:
            break
        if not _is_data(cells):
            del lines[number]
    above = [line[2:] for n, line in comments.items() if n < min(lines)]
    return _Lines(path, lines, separator, tuple(above))


def _has_empty_cells(lines: Sequence[str]) -> bool:
    """Whether spaces in a row stand around empty cells, as pandas writes them, and do not align."""
    header, *rows = (line.split(" ") for line in lines)
    even = all(header[1:]) and all(len(row) == len(header) for row in rows)
    return even and not all(all(row[1:]) and (row[0] or not header[0]) for row in rows)


def _require_full_rows(header: Sequence[str], lines: _Lines) -> None:
    """A short row is filled up at its end. That is right only for a lower triangle."""
    widths = np.array([line.count(lines.separator) + 1 for line in lines.texts.values()])
    steps = np.diff(widths)
    if len(steps) > 1 and (steps == -1).all():
        cause = "its rows get shorter; fill the lower half of an upper triangle with zeros"
        raise InputError(cause, lines.path)
    short = widths < max(len(header), np.median(widths))
    if lines.separator == " " and short.any() and not (steps == 1).all():
        line = list(lines.texts)[short.argmax()]
        raise InputError(f"line {line} has too few cells; write n/a in empty ones", lines.path)


def _filled(line: str, separator: str) -> list[str]:
    return [cell for cell in line.split(separator) if cell.strip(' "')]


def _has_heading(line: str, keys: Collection[str]) -> bool:
    return any(heading(cell.strip(' "')) in keys for cell in re.split("[\t;,]", line))


def _is_data(cells: Sequence[str]) -> bool:
    """Whether a short row starts and ends in a number, as the tip of a triangular matrix does."""
    return bool(cells) and None not in (to_number(cells[0]), to_number(cells[-1]))


def _as_text(cells: pd.DataFrame) -> pd.DataFrame:
    stripped = np.frompyfunc(lambda cell: str(cell).strip(), 1, 1)(cells.to_numpy(object))
    return pd.DataFrame(stripped, cells.index, cells.columns, dtype=object)


def _without_empty_columns(cells: pd.DataFrame) -> pd.DataFrame:
    text = cells.to_numpy()
    return pd.DataFrame(text[:, (text != "").any(axis=0)], cells.index, dtype=object)


def _take_header(lines: _Lines) -> tuple[list[str], _Lines]:
    """The header's cells, if there is one, and the lines of numbers."""
    if len(lines.texts) < 2:
        raise InputError("holds no table of numbers", lines.path)
    first = lines.cells(0)
    pairs = [pair for pair in zip_longest(first, lines.cells(1), fillvalue="") if any(pair)]
    if _is_heading(*zip(*pairs, strict=True)):
        return first, lines.below_header()
    # NumPy's savetxt puts the names in a comment.
    written = (
        names for text in lines.comments[::-1] for names in (lines.split(text), text.split())
    )
    return next((n for n in written if len(n) == len(first) and _is_heading(n, first)), []), lines


def to_number(cell: str) -> float | None:
    try:
        return np.nan if cell.lower() in MISSING else float(cell.replace(",", "."))
    except ValueError:
        return None


def _marks_decimals(mark: str, text: str) -> bool:
    """Whether some number has the mark where no mark of thousands can stand."""
    early = rf"(0|\d{{4,}})?[{mark}]\d"
    uneven = rf"\d+[{mark}](\d{{1,2}}\b|\d{{4}}|\d+[eE])"
    return re.search(rf"(?<!\w)({early}|{uneven})", text) is not None


def _may_mark_thousands(mark: str, cells: str) -> bool:
    """Whether whole numbers stand beside marks that all have three digits after them."""
    if mark == "," and "." in cells:
        return True
    if mark not in cells or _marks_decimals(mark, cells):
        return False
    return mark == "," or re.search(r"(?m)^-?[1-9]\d{0,2}$", cells) is not None


def _is_heading(first: Iterable[str | float], second: Iterable[str | float]) -> bool:
    """Whether a row labels the columns: with text, or with whole numbers that count up or that
    stand above fractions."""
    top, under = (
        [to_number(cell) if isinstance(cell, str) else cell for cell in row]
        for row in (first, second)
    )
    if 2 * top.count(None) > len(top):
        return True
    labels, below = np.array(top[1:], float), np.array(under[1:], float)
    if len(labels) < 3 or not np.isfinite(labels).all() or (labels % 1).any():
        return False
    distinct = len(set(labels)) == len(labels)
    ascending = len(labels) >= _TOO_MANY_FOR_CHANCE and (np.diff(labels) > 0).all()
    above_fractions = distinct and (below != below.round()).mean() > 0.7
    return bool(ascending or above_fractions or (np.diff(labels) == 1).all())


def _labels_rows(
    first: Sequence[str | float], second: Sequence[str | float], header: Sequence[str] | None
) -> bool:
    """Whether the first column labels the rows. Under a region's name, it holds that region."""
    if header and heading(header[0]) in _COUNTER_HEADINGS:
        return True
    if not _is_heading(first, second):
        return False
    if not header or not header[-1] or not _are_names(header[1:]):
        return True
    labels = [str(label) for label in first]
    return not _are_names(labels) or bool({*map(heading, labels)} & {*map(heading, header)})


def _are_names(labels: Iterable[str]) -> bool:
    """Labels that only count (0, 1, 2 or R's V1, V2, V3) name nothing."""
    return any(to_number(label.removeprefix("V")) is None for label in labels)


def _names(labels: Sequence[str] | None, path: Path) -> tuple[str, ...] | None:
    if labels is None or not _are_names(labels):
        numbers = [to_number(label.removeprefix("V")) for label in labels or ()]
        if (np.diff(np.array(numbers, float)) <= 0).any():
            cause = "is labelled with numbers that do not ascend; sort them, or use names"
            raise InputError(cause, path)
        return None
    if "" in labels:
        raise InputError(f"has no name for column or row {labels.index('') + 1}", path)
    _refuse_repeats(labels, path)
    return tuple(labels)


def _refuse_repeats(names: Sequence[str], path: Path) -> None:
    if len(set(folded := list(map(heading, names)))) < len(names):
        repeats = np.array(names)[pd.Index(folded).duplicated()]
        raise InputError(f"repeats the name {some(repeats)}", path)
