"""Simulated inputs, each made once and kept."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.cohort import Person
from f2s_pipeline.connectivity import Scan, shares, to_matrix
from f2s_pipeline.io import results
from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.opened import open_predictor
from f2s_pipeline.simulation import raw
from f2s_pipeline.simulation.dataset import region_centres, simulate_dataset
from f2s_pipeline.simulation.heads import Head
from f2s_pipeline.simulation.paired import simulate_paired_dataset
from f2s_pipeline.simulation.people import simulate_counts, simulate_series
from f2s_pipeline.simulation.results import write_results

VOLUMES = 200
_DISTINCT = 20  # of a large group's people; the others are their files under other ids


def _kept(make: Callable[["Inputs", Path, int], None]) -> Callable[["Inputs", int], Path]:
    @wraps(make)
    def folder_of(inputs: "Inputs", size: int) -> Path:
        folder = inputs.root / f"{make.__name__}-{size}"
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir(parents=True)
            make(inputs, draft, size)
            draft.rename(folder)
        return folder

    return folder_of


@dataclass(frozen=True)
class Inputs:
    root: Path
    voxel_mm: float = 2

    @_kept
    def run(self, folder: Path, volumes: int) -> None:
        """At 2 mm it is 97 × 115 × 97 float32, gzipped: 0.75 GB per 200 volumes."""
        simulate_dataset(folder, people=1, volumes=volumes, voxel_mm=self.voxel_mm)

    @_kept
    def runs(self, folder: Path, people: int) -> None:
        _multiply(self.run(VOLUMES), folder, people)

    @_kept
    def small_runs(self, folder: Path, people: int) -> None:
        if people == 1:
            simulate_dataset(folder, people=1, volumes=80, voxel_mm=5)
        else:
            _multiply(self.small_runs(1), folder, people)

    @_kept
    def raw_run(self, folder: Path, volumes: int) -> None:
        """A T1w at 2 mm and a moving run at 4 mm."""
        random = np.random.default_rng(0)
        head = Head.random(random)
        raw.simulate_t1w(folder, head, random)
        raw.simulate_run(folder / "sub-01/func/sub-01_task-rest", head, random, volumes=volumes)

    @_kept
    def diffusion(self, folder: Path, people: int) -> None:
        simulate_paired_dataset(folder, people=people, with_dwi=people)

    @_kept
    def pairs(self, folder: Path, people: int) -> None:
        """Series and connectomes on AAL90, as TSVs, with their pairs table."""
        rows, regions = [], load_aal90().regions
        for person in _people(people):
            series = person.scans[0].series
            functional = results.write_series(folder / person.id, series, regions, {})[-1]
            structural = folder / f"{person.id}_sc.tsv"
            results.write_matrix(structural, to_matrix(person.shares), regions, {})
            rows.append((person.id, functional.name, structural.name))
        table = pd.DataFrame(rows, columns=["participant_id", "functional", "structural"])
        table.to_csv(folder / "pairs.tsv", sep="\t", index=False)

    @_kept
    def finished(self, folder: Path, people: int) -> None:
        """`bids` has a participants table, and `results` everyone's fMRI and DWI results."""
        originals, output = _people(min(people, _DISTINCT)), folder / "results"
        for person in originals:
            write_results(output, person, open_predictor(STARTER, "cpu"))
        ids, random = [_id(index) for index in range(people)], np.random.default_rng(0)
        for index, original in enumerate(originals):
            files = list(output.glob(f"**/{original.id}/**/*.*"))
            for label in ids[index + _DISTINCT :: _DISTINCT]:
                _link(files, output, output, original.id, label)
        table = pd.DataFrame({"participant_id": ids, "group": np.resize(["a", "b"], people)})
        (folder / "bids").mkdir()
        table["age"] = random.uniform(20, 80, people)
        table.to_csv(folder / "bids/participants.tsv", sep="\t", index=False)


def _id(index: int) -> str:
    return f"sub-{index + 1:05}"


def _people(count: int) -> list[Person]:
    random, people = np.random.default_rng(0), []
    for index, counts in enumerate(simulate_counts(region_centres(load_aal90()), count, random)):
        scan = Scan.from_series(simulate_series(counts, VOLUMES, random))
        people.append(Person(_id(index), (scan,), shares(counts), _id(index)))
    return people


def _multiply(source: Path, folder: Path, people: int) -> None:
    """A dataset of one participant under many ids."""
    shutil.copy(source / "dataset_description.json", folder)
    files = list((source / "sub-01").rglob("*.*"))
    for index in range(people):
        _link(files, source, folder, "sub-01", _id(index))


def _link(files: list[Path], source: Path, folder: Path, original: str, label: str) -> None:
    for file in files:
        link = folder / str(file.relative_to(source)).replace(original, label)
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(file, link)
