"""Confounds tables as fMRIPrep writes them."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from f2s_pipeline import naming
from f2s_pipeline.bold.denoise import Columns, Design, choose_design
from f2s_pipeline.bold.strategies import STRATEGIES
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import read_json
from f2s_pipeline.io.tables import parse_numbers, read_records


class ConfoundsFile(Mapping[str, np.ndarray]):
    """Columns by name. Only those that are asked for have to be complete."""

    def __init__(self, path: Path, volumes: int) -> None:
        self.path, self._cells = path, read_records(path, ("trans_x", "csf"))
        if len(self._cells) != volumes:
            raise InputError(
                f"has {len(self._cells)} rows, but the run has {volumes} volumes", path
            )

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells.columns)

    def __len__(self) -> int:
        return self._cells.shape[1]

    def __contains__(self, name: object) -> bool:
        return name in self._cells.columns

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self:
            raise InputError(f"has no column {name}", self.path)
        column = parse_numbers(self._cells[[name]], self.path)[:, 0]
        gaps = ~np.isfinite(column)
        gaps[0] = np.isinf(column[0])  # a difference starts with n/a
        if gaps.any():
            line = self._cells.index[gaps.argmax()]
            raise InputError(f"column {name} has no value on line {line}", self.path)
        return column

    def anatomical_components(self) -> list[str]:
        """The CompCor columns from white matter and CSF together. Only the sidecar tells which."""
        described = read_json(naming.sidecar(self.path))
        return [
            name
            for name in self
            if name.startswith("a_comp_cor_") and described.get(name, {}).get("Mask") == "combined"
        ]


def read_design(
    name: str,
    volumes: int,
    repetition_time: float | None,
    table: Path | None,
    from_image: Columns | None,
) -> Design:
    """A strategy's design from fMRIPrep's `table`; without one, from the image's own confounds."""
    if (strategy := STRATEGIES[name]) is None:
        return Design({}, np.ones(volumes, bool))
    if not repetition_time:
        raise InputError("denoising needs its RepetitionTime, which no JSON sidecar gives")
    if table:
        confounds = ConfoundsFile(table, volumes)
        components = confounds.anatomical_components() if strategy.compcor else []
        return choose_design(confounds, strategy, repetition_time, components=components)
    if from_image is None:
        raise InputError(f"{name} denoising needs confounds or image_confounds")
    components = [column for column in from_image if column.startswith("a_comp_cor_")]
    return choose_design(
        from_image, strategy, repetition_time, components=components, from_image=True
    )
