"""Diffusion images, their gradient tables, and tractograms."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from f2s_pipeline import limits
from f2s_pipeline.dwi.gradients import B0_THRESHOLD, Gradients, bvec_axes, make_gradients
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io.images import BoldImage
from f2s_pipeline.io.tables import parse_numbers, read_cells, to_number


@dataclass(frozen=True)
class DiffusionFiles:
    """An image and its gradients: a bvec with its bval, or an MRtrix table (.b) alone."""

    image: Path
    directions: Path
    bval: Path | None = None

    def table_axes(self) -> np.ndarray:
        """The world directions of the x, y and z in `directions`, as columns."""
        return bvec_axes(BoldImage(self.image).affine) if self.bval else np.eye(3)

    def read_gradients(self) -> Gradients:
        count = BoldImage(self.image).length
        table = _read_columns(self.directions, 3 if self.bval else 4, count)
        bvals = _read_columns(self.bval, 1, count)[:, 0] if self.bval else table[:, 3]
        if not (np.isfinite(bvals) & (bvals >= 0)).all():
            raise InputError("has a negative or missing b-value", self.bval or self.directions)
        if (gaps := np.flatnonzero(~np.isfinite(table).all(axis=1) & (bvals > B0_THRESHOLD))).size:
            raise InputError(f"has no direction for volume {gaps[0] + 1}", self.directions)
        with blame(self.directions):
            return make_gradients(bvals, table[:, :3] @ self.table_axes().T)

    def read(self) -> DiffusionScan:
        """Values that are not finite become 0."""
        image = BoldImage(self.image)
        shape = (*image.shape, image.length)
        if (size := math.prod(shape)) > limits.MAX_DIFFUSION_VALUES:
            cause = f"has {size:,} values; the limit is {limits.MAX_DIFFUSION_VALUES:,}"
            raise InputError(cause, self.image)
        gradients, data = self.read_gradients(), np.empty(shape, np.float32, order="F")
        for index, volume in enumerate(image.volumes()):
            data[..., index] = np.nan_to_num(volume, posinf=0, neginf=0)
        return DiffusionScan(data, image.affine, gradients)


def has_weighted_volumes(bval: Path) -> bool:
    return bool((_read_table(bval) > B0_THRESHOLD).any())


def write_scan(image: Path, scan: DiffusionScan) -> DiffusionFiles:
    """A NIfTI file, with a bval and a bvec beside it as BIDS has them."""
    start = image.with_name(image.name.split(".")[0])
    bvec, bval = Path(f"{start}.bvec"), Path(f"{start}.bval")
    image.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(bval, scan.gradients.bvals[None], "%g")
    np.savetxt(bvec, (scan.gradients.directions @ bvec_axes(scan.affine)).T, "%.8f")
    nib.save(nib.Nifti1Image(scan.data, scan.affine), image)
    return DiffusionFiles(image, bvec, bval)


def write_tractogram(path: Path, streamlines: Iterable[np.ndarray]) -> Path:
    """As MRtrix's .tck, in world mm. `streamlines` is read once and never held."""
    tractogram = nib.streamlines.LazyTractogram(
        lambda: iter(streamlines), affine_to_rasmm=np.eye(4)
    )
    nib.streamlines.TckFile(tractogram).save(path)
    return path


def _read_table(path: Path) -> np.ndarray:
    """Spaces part values too, even beside tabs, as when `paste` has joined two runs' tables."""
    cells = read_cells(path)
    rows = {line: " ".join(row).split("#")[0].split() for line, row in cells.iterrows()}
    numeric = [line for line, row in rows.items() if any(to_number(x) is not None for x in row)]
    rows = {line: row for line, row in rows.items() if row and line >= min(numeric, default=0)}
    if len({len(row) for row in rows.values()}) != 1:
        raise InputError("must have the same number of values on every line", path)
    return parse_numbers(pd.DataFrame(rows.values(), list(rows), dtype=object), path)


def _read_columns(path: Path, width: int, volumes: int) -> np.ndarray:
    """(volumes, width), from a file with either a line or a column per volume."""
    table = _read_table(path)
    if table.shape == (width, volumes):
        return table.T
    if table.shape == (volumes, width):
        return table
    raise InputError(
        f"has {table.shape[0]} × {table.shape[1]} values, but its image has {volumes} volumes and "
        f"needs {width} × {volumes}; convert the scan again, or cut both to the same volumes",
        path,
    )
