"""Functional and structural tables, matched to a list of regions."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from f2s_pipeline import limits, naming
from f2s_pipeline.bold import strategies
from f2s_pipeline.connectivity import Scan, to_edges
from f2s_pipeline.errors import InputError, blame, some
from f2s_pipeline.io.files import read_json
from f2s_pipeline.io.other_tools import read_qsirecon, xcpd_outliers
from f2s_pipeline.io.tables import Numbers, heading, read_numbers

log = logging.getLogger("f2s")
_ROUNDING = 5e-3


def numbered_regions(count: int) -> tuple[str, ...]:
    """Stand-ins for the names of regions that no file names. They match by position."""
    return tuple(f"Region{number:03}" for number in range(1, count + 1))


def read_functional(path: Path, regions: Sequence[str]) -> Scan:
    """A time series or a correlation matrix, with what its sidecar says of it."""
    return to_functional(read_numbers(path), path, regions)


def to_functional(table: Numbers, path: Path, regions: Sequence[str]) -> Scan:
    """The same from a `table` that has been read from `path`."""
    if path.name.endswith("_timeseries.tsv"):
        table = replace(table, values=table.values[~xcpd_outliers(path, len(table.values))])
    with blame(path):
        scan = _to_scan(table, regions)
    sidecar = naming.sidecar(path)
    metadata = read_json(sidecar) if sidecar.is_file() else {}
    recipe, spacing = metadata.get("DenoiseStrategy"), metadata.get("RepetitionTime")
    from_image = str(metadata.get("ConfoundsSource")).startswith("the image")
    recipe = recipe and strategies.recipe(recipe, from_image=from_image)
    volumes = metadata.get("NumberOfVolumes") if scan.series is None else len(scan.series)
    seconds = None
    if spacing is not None and volumes is not None:
        if not all(isinstance(number, int | float) and number > 0 for number in (spacing, volumes)):
            raise InputError("RepetitionTime and NumberOfVolumes must be positive numbers", sidecar)
        if (seconds := float(spacing * volumes)) < limits.MIN_SECONDS:
            raise InputError(f"too short: {seconds:.0f} s; {limits.MIN_SECONDS} s are needed", path)
    return replace(scan, denoise=recipe and str(recipe), seconds=seconds)


def as_scan(table: Any, regions: Sequence[str]) -> Scan:
    """An array or a DataFrame, checked and matched to `regions` as a file would be."""
    values, names = np.array(table, np.float64), tuple(getattr(table, "columns", ()))
    if values.ndim != 2:
        raise InputError(f"a series or a matrix has two dimensions, not {values.ndim}")
    return _to_scan(
        Numbers(values, names if names and isinstance(names[0], str) else None), regions
    )


def _to_scan(table: Numbers, regions: Sequence[str]) -> Scan:
    scan = Scan(_correlations(table, regions)) if _is_matrix(table) else _series(table, regions)
    scan.require_regions(len(regions))
    return scan


def read_structural_table(path: Path, atlas: str | None) -> Numbers:
    return (path.suffix.lower() == ".mat" and read_qsirecon(path, atlas)) or read_numbers(path)


def read_structural(path: Path, regions: Sequence[str], atlas: str | None = None) -> np.ndarray:
    """A connectome's upper triangle, symmetrised. Edges that were not measured are NaN."""
    return to_structural(read_structural_table(path, atlas), path, regions)


def to_structural(table: Numbers, path: Path, regions: Sequence[str]) -> np.ndarray:
    """The same from a `table` that has been read from `path`."""
    with blame(path):
        matrix = _square(table, regions)
    np.fill_diagonal(matrix, np.nan)
    if np.isinf(matrix).any() or (matrix < 0).any():
        raise InputError(
            "has negative or infinite weights, so it is no structural connectome", path
        )
    triangles = [half for half in (to_edges(matrix), to_edges(matrix.T)) if (half > 0).any()]
    if not triangles:
        raise InputError("has no connections", path)
    edges = _mean_of_known(triangles[0], triangles[-1])
    if np.isnan(edges).mean() > 1 - limits.MIN_COVERAGE**2:
        raise InputError("most of its regions are missing", path)
    return edges


def _mean_of_known(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return (np.fmin(one, other) + np.fmax(one, other)) / 2


def _is_matrix(table: Numbers) -> bool:
    values = table.values
    if table.rows and table.columns:
        return bool({*map(heading, table.rows)} & {*map(heading, table.columns)})
    if values.shape[0] != values.shape[1]:
        return False
    upper, lower = np.nan_to_num(to_edges(values)), np.nan_to_num(to_edges(values.T))
    if not upper.any() or not lower.any() or np.allclose(np.diag(values), 1, atol=_ROUNDING):
        return True
    if np.allclose(upper, lower, rtol=0, atol=_ROUNDING * min(1, np.abs(upper).max())):
        return True
    if table.columns or table.rows:
        return False
    raise InputError(
        "is square but not symmetric, so it is no correlation matrix; "
        "if it is a time series, add a header with the regions' names"
    )


def _positions(names: Sequence[str] | None, count: int, regions: Sequence[str]) -> np.ndarray:
    """Where each of a table's `count` regions stands in `regions`."""
    place = {heading(name): index for index, name in enumerate(regions)}
    unknown = [name for name in names or () if heading(name) not in place]
    if names and not unknown:
        return np.array([place[heading(name)] for name in names])
    if names and tuple(regions) != numbered_regions(len(regions)):
        raise InputError(f"has unknown regions ({some(unknown)}); expected {some(regions, 3)}")
    if count != len(regions):
        raise InputError(f"has {count} columns where {len(regions)} regions are expected")
    if names:
        log.warning("the model's regions have no names, so %s go by position", some(names, 2))
    return np.arange(count)


def _square(table: Numbers, regions: Sequence[str]) -> np.ndarray:
    """A matrix in the order of `regions`. One triangle alone is mirrored first."""
    values, size = table.values, len(table.values)
    if values.shape != (size, size):
        raise InputError(f"must be a square matrix, but is {size} × {values.shape[1]}")
    rows = _positions(table.rows or table.columns, size, regions)
    columns = _positions(table.columns or table.rows, size, regions)
    if set(rows) != set(columns):
        raise InputError("its rows and its columns name different regions")
    values = values[:, np.argsort(columns)[np.argsort(np.argsort(rows))]]
    above = np.tri(size, k=-1, dtype=bool).T
    for empty in (above, above.T):
        if not np.nan_to_num(values[empty]).any():
            values = np.where(empty, values.T, values)
    matrix = np.full((len(regions), len(regions)), np.nan)
    matrix[np.ix_(rows, rows)] = values
    return matrix


def _correlations(table: Numbers, regions: Sequence[str]) -> np.ndarray:
    fc = _square(table, regions)
    diagonal = np.nan_to_num(np.diag(fc), posinf=2)
    np.fill_diagonal(fc, np.nan)
    odd_diagonal = (diagonal != 0) & (np.abs(diagonal - 1) > _ROUNDING)
    if odd_diagonal.any() or (np.abs(fc) > 1 + _ROUNDING).any():
        raise InputError("is a matrix, but not of Pearson's r (is it Fisher's z or a covariance?)")
    if (np.abs(fc - fc.T) > _ROUNDING).any():
        raise InputError("is not symmetric, so it is no correlation matrix")
    fc = _mean_of_known(fc, fc.T).clip(-1, 1)
    present = np.nan_to_num(fc).any(axis=0)
    np.fill_diagonal(fc, 1)
    pairs = np.outer(present, present)
    if (gaps := np.argwhere(np.isnan(fc) & pairs)).size:
        raise InputError(f"has no value between {regions[gaps[0, 0]]} and {regions[gaps[0, 1]]}")
    return np.where(pairs, fc, np.nan)


def _series(table: Numbers, regions: Sequence[str]) -> Scan:
    values, names = table.values, table.columns
    if table.rows and not names:
        values, names = values.T, table.rows
    if not names and values.shape[0] == len(regions) != values.shape[1]:
        raise InputError("seems to have a row per region; a time series has a column per region")
    series = np.full((len(values), len(regions)), np.nan)
    series[:, _positions(names, values.shape[1], regions)] = values
    absent = np.isnan(series)
    censored = absent.all(axis=1)
    gaps = np.argwhere(~np.isfinite(series) & ~absent.all(axis=0) & ~censored[:, None])
    if gaps.size:
        volume, region = gaps[0]
        raise InputError(f"{regions[region]} has no finite value at volume {volume + 1}")
    series = series[~censored]
    if not limits.MIN_DEGREES_OF_FREEDOM < len(series) <= limits.MAX_VOLUMES:
        allowed = f"{limits.MIN_DEGREES_OF_FREEDOM + 1} to {limits.MAX_VOLUMES:,}"
        raise InputError(f"has {len(series):,} volumes; a series needs {allowed}")
    return Scan.from_series(series)
