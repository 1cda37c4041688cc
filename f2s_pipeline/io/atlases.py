"""An atlas as a label image and a table of names."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline import limits, naming
from f2s_pipeline.atlas.packaged import AAL90_IMAGE, AAL90_TABLE, Atlas, load_aal90
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.images import Volume, read_volume
from f2s_pipeline.io.tables import heading, parse_numbers, read_cells, read_records, to_number

_NUMBERS = ("index", "id", "value", "number", "label")
_NAMES = ("name", "label", "region", "label_name", "region_name", "roi_name")
_SIDES = ("hemisphere", "hemi")


@dataclass(frozen=True)
class AtlasFiles:
    """An image in an adult MNI152 space. Without a table, its regions are numbered."""

    image: Path
    table: Path | None = None

    @property
    def name(self) -> str:
        return naming.atlas_label(self.image)

    def read(self) -> Atlas:
        """The regions are in the order of their labels, and are numbered afresh from 1."""
        if self == AAL90_FILES:
            return load_aal90()
        volume, present = _read_labels(self.image)
        names = _read_names(self.table) if self.table else dict.fromkeys(present, "")
        if unlisted := [label for label in present if label not in names]:
            cause = f"has no row for label {some(unlisted)} of {self.image.name}"
            raise InputError(f"{cause}; its index column must hold the image's values", self.table)
        if not limits.MIN_REGIONS <= len(names) <= limits.MAX_ATLAS_REGIONS:
            allowed = f"an atlas may have {limits.MIN_REGIONS} to {limits.MAX_ATLAS_REGIONS:,}"
            raise InputError(f"has {len(names):,} regions; {allowed}", self.table or self.image)
        values = sorted(names)
        labels = np.searchsorted([0, *values], volume.data).astype(np.min_scalar_type(len(values)))
        # A name that reads as a number, or as a missing value, could not head a column.
        regions = [
            names[v] if to_number(names[v]) is None else f"{self.name}_Label{v}" for v in values
        ]
        return Atlas(self.name, tuple(regions), Volume(labels, volume.affine))


AAL90_FILES = AtlasFiles(AAL90_IMAGE, AAL90_TABLE)


def _read_labels(path: Path) -> tuple[Volume, list[int]]:
    """The image, and the labels in it."""
    volume = read_volume(path)
    data = np.nan_to_num(volume.data, posinf=-1)
    values = np.unique(data)
    # nibabel stores floats in an integer image with a slope, which leaves each a little off.
    errors, distinct = np.abs(values - values.round()), len(set(values.round())) == len(values)
    if (odd := (values.round() < 0) | (errors > (0.45 if distinct else 0.01))).any():
        raise InputError(
            f"holds {values[odd][0]:g}, and labels are whole numbers from 0; was it resampled "
            "with interpolation, or saved in too small a data type?",
            path,
        )
    present = sorted({int(value) for value in values.round()} - {0})
    return Volume(data.round(), volume.affine), present


def _read_table(path: Path) -> pd.DataFrame:
    """A lookup table, as FreeSurfer's and Schaefer's are, has no header: an index, then a name."""
    cells = read_cells(path)
    if [to_number(cell) is None for cell in cells.iloc[0, :2]] == [False, True] and cells.iat[0, 0]:
        return cells.iloc[:, :2].set_axis(["index", "name"], axis=1)
    return read_records(path, (*_NUMBERS, *_NAMES))


def _read_names(path: Path) -> dict[int, str]:
    table = _read_table(path)
    number = next((column for column in _NUMBERS if column in table), None)
    name = next((column for column in _NAMES if column in table and column != number), None)
    if not (number and name):
        raise InputError(f"needs the columns index and name; it has {some(table.columns)}", path)
    table = table.assign(index=parse_numbers(table[[number]], path)[:, 0], name=table[name])
    table = table[table["index"] != 0]  # the background
    side = next((column for column in _SIDES if column in table), None)
    if side and table["name"].duplicated().any():
        table = table.assign(name=table["name"] + "_" + table[side])
    faults = {
        "its index is not a whole number": (table["index"] % 1 != 0) | (table["index"] < 0),
        "its index is repeated": table["index"].duplicated(),
        "its name is repeated": table["name"].map(heading).duplicated() & (table["name"] != ""),
        "a spreadsheet would run its name as a formula": table["name"].str.match("[=@+-]"),
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"line {rows.idxmax()}: {fault}", path)
    return dict(zip(map(int, table["index"]), table["name"], strict=True))
