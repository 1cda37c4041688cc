"""What is particular to XCP-D's and QSIRecon's outputs."""

import re
from pathlib import Path

import numpy as np

from f2s_pipeline import naming
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.arrays import read_mat, texts
from f2s_pipeline.io.tables import Numbers, parse_numbers, read_records

# MRtrix's and DSI Studio's streamline counts, the plainest first.
COUNTS = ("radius2_count", "count_end", "sift_radius2_count", "count_pass")
_OF_THE_SERIES = ("space", "cohort", "res", "den", "atlas", "seg", "stat", "desc")


def xcpd_outliers(series: Path, volumes: int) -> np.ndarray:
    """The volumes to drop. XCP-D either censors them, or interpolates them and keeps them in."""
    run = [f"{k}-{v}" for k, v in naming.entities(series).items() if k not in _OF_THE_SERIES]
    path = series.with_name("_".join([*run, "outliers.tsv"]))
    if path.is_file() and len(table := read_records(path)) == volumes:
        if "framewise_displacement" not in table:
            raise InputError("has no column framewise_displacement", path)
        return parse_numbers(table[["framewise_displacement"]], path)[:, 0] != 0
    return np.zeros(volumes, bool)


def read_qsirecon(path: Path, atlas: str | None) -> Numbers | None:
    """One atlas's counts from a *_connectivity.mat file; None if it is not such a file."""
    arrays = {name.removeprefix("atlas_"): array for name, array in read_mat(path).items()}
    atlases = [match[1] for name in arrays if (match := re.fullmatch("(.+)_region_labels", name))]
    if not atlases:
        return None
    wanted = [atlas.casefold()] if atlas else [atlases[0].casefold()] * (len(atlases) == 1)
    wanted += ["aal116"] * (atlas == "AAL90")
    name = next((name for choice in wanted for name in atlases if name.casefold() == choice), None)
    if name is None:
        cause = f"has no atlas {atlas}" if atlas else "has several atlases; choose with --atlas"
        raise InputError(f"{cause} (it has {some(atlases, 20)})", path)
    keys = [key for measure in COUNTS if (key := f"{name}_{measure}_connectivity") in arrays]
    if not keys:
        raise InputError(f"has no streamline counts for {name} ({', '.join(COUNTS)})", path)

    matrix = np.asarray(arrays[keys[0]], np.float64)
    labels = texts(arrays[f"{name}_region_labels"])
    rows = np.arange(len(labels))
    if len(matrix) != len(labels):  # MRtrix has a row for every number up to the largest label
        rows = np.ravel(arrays.get(f"{name}_region_ids", rows + 1)).astype(int) - 1
        matrix = np.pad(matrix, (0, max(0, rows.max() + 1 - len(matrix))), constant_values=np.nan)
    kept = slice(90 if atlas == "AAL90" else None)
    return Numbers(matrix[np.ix_(rows[kept], rows[kept])], tuple(labels[kept]), tuple(labels[kept]))
