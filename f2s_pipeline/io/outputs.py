"""An output folder, read back."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from f2s_pipeline import naming
from f2s_pipeline.connectivity import shares, to_edges
from f2s_pipeline.errors import InputError
from f2s_pipeline.io import records
from f2s_pipeline.io.dataset import lock, removed_runs, retire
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

    @property
    def is_whole(self) -> bool:
        return True

    @cached_property
    def registration(self) -> Metadata | None:
        """How a scan that was not in the template's space got its labels."""
        sidecar = naming.sidecar(self.path(naming.LABELS))
        return read_json(sidecar).get("Registration") if sidecar.is_file() else None


class BoldResult(Result):
    @property
    def runs(self) -> set[str]:
        return {naming.run(Path(f"{self.name}_bold"))}

    @property
    def is_whole(self) -> bool:
        """Whether the file that is written last is there: the prediction, if a model was used."""
        return bool(self.prediction) or "ModelSHA256" not in self.denoising

    @cached_property
    def denoising(self) -> Metadata:
        return read_json(naming.sidecar(self.path(naming.TIMESERIES)))

    @cached_property
    def prediction(self) -> Metadata:
        """Nothing, if there was no model for the atlas."""
        predicted = self.path(naming.PREDICTED)
        return read_json(naming.sidecar(predicted)) if predicted.is_file() else {}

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
    def runs(self) -> set[str]:
        images = diffusion_sources(self.tracking)
        return set(map(naming.run, images or {Path(f"{self.name}_dwi")}))

    @property
    def shares(self) -> np.ndarray:
        return shares(self.edges(naming.EMPIRICAL))


def diffusion_sources(about: Metadata) -> set[Path]:
    """The images that a connectome's sidecar cites."""
    return {Path(uri.split(":")[-1]) for uri in about.get("Sources", []) if "_dwi.nii" in uri}


Kind = TypeVar("Kind", BoldResult, DiffusionResult)


@dataclass(frozen=True)
class PersonResults:
    id: str
    atlas: str
    bold: list[BoldResult]
    diffusion: list[DiffusionResult]
    statuses: dict[str, tuple[str, str]]

    @property
    def predicted(self) -> list[BoldResult]:
        return [run for run in self.bold if run.prediction]

    @property
    def regions(self) -> tuple[str, ...]:
        tables = [run.numbers(naming.FC) for run in self.bold]
        tables += [scan.numbers(naming.EMPIRICAL) for scan in self.diffusion]
        if len(headers := {table.columns or () for table in tables}) > 1:
            raise InputError(f"{self.id} has results on different regions")
        return next(iter(headers), ())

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


def read_person(output_dir: Path, person: str, atlas: str = naming.AAL90) -> PersonResults:
    """A person's current results: one for each run, none of one that failed or was removed."""
    recorded = records.read_statuses(output_dir, person, atlas)
    removed = removed_runs(output_dir, recorded)
    statuses = {
        run: status
        for run, status in recorded.items()
        if status[0] != records.DONE and run not in removed
    }

    def current(kind: type[Kind], datatype: str, ending: str) -> list[Kind]:
        paths, found = naming.find(output_dir, datatype, f"atlas-{atlas}_{ending}", person), []
        for path in sorted(paths, key=lambda path: -path.stat().st_mtime_ns):  # of several spaces
            result = kind(output_dir, path.parent, path.name.removesuffix(f"_{ending}"))
            if result.is_whole and not result.runs & (statuses.keys() | removed):
                statuses.update(dict.fromkeys(result.runs, (records.DONE, "")))
                found.append(result)
        return sorted(found, key=lambda result: result.prefix)

    bold = current(BoldResult, "func", naming.FC)
    diffusion = current(DiffusionResult, "dwi", naming.EMPIRICAL)
    return PersonResults(person, atlas, bold, diffusion, dict(sorted(statuses.items())))


def retire_removed(output_dir: Path, person: str, atlas: str) -> set[str]:
    """Move aside the results of runs that are no longer in the input, and return those runs."""
    removed = removed_runs(output_dir, records.read_statuses(output_dir, person, atlas))
    for run in removed:
        with lock(output_dir, person):
            files = (output_dir / naming.folder(Path(run))).glob("sub-*")
            own = [path for path in files if naming.atlas(path) in (None, atlas)]
            retire([path for path in own if naming.is_of_run(path, run)], output_dir)
            (output_dir / naming.statuses(person, atlas) / f"{run}.json").unlink(missing_ok=True)
    return removed


def list_atlases(output_dir: Path) -> list[str]:
    """Those that have results; failing that, those that were tried."""
    results = naming.find(output_dir, "func", naming.FC)
    results += naming.find(output_dir, "dwi", naming.EMPIRICAL)
    paths = results or output_dir.glob("atlas-*_dseg.tsv")
    return sorted({atlas for path in paths if (atlas := naming.atlas(path))})
