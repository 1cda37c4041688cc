"""Each person's results reduced to what the group level needs. Every person counts once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.connectivity import shares, to_matrix
from f2s_pipeline.errors import some
from f2s_pipeline.evaluation import graph, scores
from f2s_pipeline.group import quality
from f2s_pipeline.io import records
from f2s_pipeline.io.outputs import PersonResults, read_person

KINDS = FC, PREDICTED, EMPIRICAL = "FC", "predictedSC", "empiricalSC"
Row = dict[str, Any]


@dataclass(frozen=True)
class Summary:
    id: str
    statuses: dict[str, tuple[str, str]]
    edges: dict[str, np.ndarray] = field(default_factory=dict)  # by kind, averaged over runs
    pair: tuple[np.ndarray, ...] | None = None  # a prediction, its tractography, the model's mean
    quality: list[Row] = field(default_factory=list)
    graphs: list[Row] = field(default_factory=list)
    settings: dict[str, set[str]] = field(default_factory=dict)  # which must agree across people
    interpretation: list[str] = field(default_factory=list)
    regions: tuple[str, ...] = ()


def mean_of_known(rows: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """The mean over rows; NaN only where every row is."""
    count = (~np.isnan(rows)).sum(axis=0)
    return np.nansum(rows, axis=0) / np.where(count, count, np.nan)


def summarise_person(output_dir: Path, label: str, atlas: str) -> Summary:
    person = read_person(output_dir, label, atlas)
    regions, predicted = person.regions, person.predicted
    edges = {
        FC: [run.edges(naming.FC) for run in person.bold],
        PREDICTED: [run.edges(naming.PREDICTED) for run in predicted],
        EMPIRICAL: [scan.shares for scan in person.diffusion],
    }
    measured = [("func", run, quality.measure_bold(run)) for run in person.bold]
    measured_dwi = [("dwi", scan, quality.measure_diffusion(scan)) for scan in person.diffusion]
    return Summary(
        id=label,
        edges={
            kind: mean_of_known(rows).astype(np.float32) for kind, rows in edges.items() if rows
        },
        pair=_pair(person),
        quality=[
            {"participant_id": label, "run": result.name, "datatype": datatype} | measures
            for datatype, result, measures in [*measured, *measured_dwi]
        ],
        graphs=_graphs(person),
        statuses=person.statuses,
        regions=regions,
        settings={
            "model": {run.prediction.get("ModelSHA256", "none")[:12] for run in person.bold},
            "denoising strategy": {
                (run.prediction or run.denoising)["DenoiseStrategy"] for run in person.bold
            },
            "number of streamlines": {
                str(scan.tracking["Streamlines"]) for scan in person.diffusion
            },
            "tracking method": {scan.tracking["TrackingMethod"] for scan in person.diffusion},
        },
        interpretation=predicted[0].prediction["Interpretation"] if predicted else [],
    )


def mixed_settings(people: Sequence[Summary]) -> list[str]:
    used: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for person in people:
        for name, values in person.settings.items():
            for value in sorted(values):
                used[name][value].append(person.id)
    return [
        f"more than one {name} was used "
        f"({'; '.join(f'{value} for {some(who, 3)}' for value, who in sorted(users.items()))})"
        for name, users in used.items()
        if len(users) > 1
    ]


def agreement(people: Sequence[Summary]) -> pd.DataFrame | None:
    """How predictions, and their model's mean, score against tractography: a row for each."""
    paired = {person.id: person.pair for person in people if person.pair}
    if not paired:
        return None
    predicted, measured, mean = np.array(list(paired.values()), np.float64).swapaxes(0, 1)
    tables = [
        scores.score_people(rows, measured, mean).assign(
            participant_id=list(paired), predictor=name
        )
        for name, rows in (("model", predicted), ("group_mean", mean))
    ]
    return pd.concat(tables, ignore_index=True)


def _pair(person: PersonResults) -> tuple[np.ndarray, ...] | None:
    for run in person.fullest_runs():
        scan = person.partner(run)
        if run.prediction and scan and (sampler := run.snapshot(records.SAMPLER)):
            rows = np.nan_to_num(run.edges(naming.PREDICTED)), scan.shares, sampler["population"]
            return tuple(row.astype(np.float32) for row in rows)
    return None


def _graphs(person: PersonResults) -> list[Row]:
    """Whole-brain means. The expected connectome is dense, so samples stand for it."""
    samples = []
    for run in person.fullest_runs():
        zero = run.prediction.get("ZeroThreshold")
        samples += [edges * (edges >= zero) for edges in map(run.edges, run.samples)]
    sources = {"samples": samples, "empirical": [scan.shares for scan in person.diffusion]}
    return [
        {"participant_id": person.id, "source": source}
        | pd.DataFrame(map(_whole_brain, connectomes)).mean().to_dict()
        for source, connectomes in sources.items()
        if connectomes
    ]


def _whole_brain(edges: np.ndarray) -> dict[str, float]:
    weights, measured = to_matrix(np.nan_to_num(shares(edges))), ~np.isnan(to_matrix(edges))
    present = measured.sum(axis=1) > 1
    weights = weights[np.ix_(present, present)]
    found = {name: measure(weights) for name, measure in graph.MEASURES.items()}
    # Shares sum to 1, so mean strength is the same for everyone: its spread stands in.
    return {"strength_sd": float(found.pop("strength").std())} | {
        name: float(values.mean()) for name, values in found.items()
    }
