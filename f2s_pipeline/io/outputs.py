"""An output folder, read back."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from f2s_pipeline import naming
from f2s_pipeline.connectivity import shares, to_edges
from f2s_pipeline.io import records
from f2s_pipeline.io.files import Metadata, read_json
from f2s_pipeline.io.tables import Numbers, read_numbers


@dataclass(frozen=True)
class Result:
    """The files of one BOLD run or one diffusion scan. Each is read once, when it is needed."""

    output_dir: Path
    folder: Path
    prefix: str
    _tables: dict[str, Numbers] = field(default_factory=dict, compare=False, repr=False)

    @property
    def name(self) -> str:
        return naming.prefix(Path(self.prefix), None)

    @property
    def session(self) -> str | None:
        return naming.entities(Path(self.prefix)).get("ses")

    def path(self, ending: str) -> Path:
        return self.folder / f"{self.prefix}_{ending}"

    def numbers(self, ending: str) -> Numbers:
        if ending not in self._tables:
            self._tables[ending] = read_numbers(self.path(ending))
        return self._tables[ending]

    def table(self, ending: str) -> np.ndarray:
        return self.numbers(ending).values

    def edges(self, ending: str) -> np.ndarray:
        return to_edges(self.table(ending))

    def snapshot(self, kind: str) -> dict[str, np.ndarray]:
        return records.read_snapshot(self.output_dir, self.prefix, kind)

    @cached_property
    def registration(self) -> Metadata | None:
        """How a scan that was not in the template's space got its labels."""
        sidecar = naming.sidecar(self.path(naming.LABELS))
        return read_json(sidecar).get("Registration") if sidecar.is_file() else None


class BoldResult(Result):
    @cached_property
    def denoising(self) -> Metadata:
        return read_json(naming.sidecar(self.path(naming.TIMESERIES)))

    @cached_property
    def prediction(self) -> Metadata:
        return read_json(naming.sidecar(self.path(naming.PREDICTED)))

    @property
    def samples(self) -> list[str]:
        endings: list[str] = []
        while self.path(ending := naming.sample(len(endings) + 1)).is_file():
            endings.append(ending)
        return endings


class DiffusionResult(Result):
    @cached_property
    def tracking(self) -> Metadata:
        return read_json(naming.sidecar(self.path(naming.EMPIRICAL)))

    @property
    def shares(self) -> np.ndarray:
        return shares(self.edges(naming.EMPIRICAL))


@dataclass(frozen=True)
class PersonResults:
    id: str
    bold: list[BoldResult]
    diffusion: list[DiffusionResult]
    statuses: dict[str, tuple[str, str]]

    @property
    def parcellations(self) -> set[tuple[str, tuple[str, ...]]]:
        """The atlases of the results, each with its regions."""
        tables = [(run, naming.PREDICTED) for run in self.bold] + [
            (scan, naming.EMPIRICAL) for scan in self.diffusion
        ]
        return {
            (str(naming.atlas(r.path(ending))), r.numbers(ending).columns or ())
            for r, ending in tables
        }

    def fullest_runs(self) -> list[BoldResult]:
        """The run with the most usable volumes in each session."""
        by_length = sorted(self.bold, key=lambda run: -run.denoising["NumberOfVolumes"])[::-1]
        return sorted({run.session: run for run in by_length}.values(), key=lambda run: run.prefix)

    def partner(self, run: BoldResult) -> DiffusionResult | None:
        """The diffusion scan of a run's session."""
        fitting = (
            scan for scan in self.diffusion if naming.same_session(run.session, scan.session)
        )
        return next(fitting, None)


def read_person(output_dir: Path, person: str) -> PersonResults:
    def finished(datatype: str, last_written: str) -> list[tuple[Path, Path, str]]:
        paths = naming.find(output_dir, datatype, last_written, person)
        return [(output_dir, p.parent, p.name.removesuffix(f"_{last_written}")) for p in paths]

    return PersonResults(
        person,
        [BoldResult(*place) for place in finished("func", naming.PREDICTED)],
        [DiffusionResult(*place) for place in finished("dwi", naming.EMPIRICAL)],
        records.read_statuses(output_dir, person),
    )
