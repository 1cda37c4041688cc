"""The files in an output's group/ folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.evaluation.scores import with_skill
from f2s_pipeline.group.summary import FC, PREDICTED
from f2s_pipeline.group.tables import Comparison, Group, edge_table, region_table
from f2s_pipeline.io.files import Metadata
from f2s_pipeline.io.results import SHARES, SOFTWARE, write_matrix
from f2s_pipeline.io.tables import write_records

NOT_INDEPENDENT = (
    "A difference in predicted structural connectivity derives from the fMRI. "
    "It is not independent evidence about white matter."
)


def write_group(folder: Path, group: Group, comparison: Comparison | None, seed: int) -> list[Path]:
    """Write the tables, and return them with their sidecars."""
    regions = group.regions
    interpretation = next((p.interpretation for p in group.people if p.interpretation), [])
    tables: dict[str, tuple[pd.DataFrame, Metadata]] = {
        "status": (
            group.status,
            {"Description": "Each input run: done, skipped or failed, and why."},
        ),
        "quality": (
            group.quality,
            {
                "Description": "Each run's quality. outlier_in names the measures in which it is "
                "far worse than the others."
            },
        ),
        "graph_measures": (
            group.graphs,
            {
                "Description": "Each person's whole-brain means, with weights in shares of "
                "streamlines and lengths 1 / weight.",
                "Interpretation": interpretation,
            },
        ),
    }
    if group.agreement is not None:
        about = {
            "Description": "Predicted against empirical connectomes, beside the model's mean. "
            "They are too good if the model was trained on these people."
        }
        tables["agreement"] = (
            with_skill(group.agreement),
            about | {"Interpretation": interpretation},
        )
    matrices: dict[str, tuple[np.ndarray, Metadata]] = {
        f"stat-mean_desc-{kind}": (
            edges,
            {
                "Description": f"The mean over {people} people, each counted once.",
                "RelationshipMeasure": kind,
                "Units": "r" if kind == FC else SHARES,
            }
            | ({"Interpretation": interpretation} if kind == PREDICTED else {}),
        )
        for kind, (edges, people) in group.means.items()
    }
    if comparison:
        for kind, found in comparison.contrasts.items():
            design = {
                "Description": f"{' less '.join(comparison.groups.names)}, by "
                f"{comparison.groups.column}.",
                "Interpretation": [NOT_INDEPENDENT, *interpretation] if kind == PREDICTED else [],
                "People": found.people,
                "Covariates": list(comparison.covariates),
                "Permutations": comparison.permutations,
                "Seed": seed,
                "Units": SHARES,
            }
            matrices[f"stat-difference_desc-{kind}"] = (
                found.difference,
                design | {"RelationshipMeasure": kind},
            )
            tables[f"contrast_desc-{kind}_edges"] = edge_table(found, regions), design
            tables[f"contrast_desc-{kind}_regions"] = region_table(found, regions), design

    written = []
    for name, (table, described) in tables.items():
        if not table.empty:
            written += write_records(folder / f"{name}.tsv", table, described | SOFTWARE)
    for name, (edges, described) in matrices.items():
        written += write_matrix(
            folder / f"atlas-{group.atlas}_{name}_relmat.tsv", to_matrix(edges), regions, described
        )
    return written


def outdated(folder: Path, written: Sequence[Path]) -> list[Path]:
    """What an earlier run wrote there and this one did not. Users' own files are not among it."""
    patterns = (
        "quality",
        "graph_measures",
        "agreement",
        "contrast_desc-*SC_*",
        "atlas-*_stat-*_relmat",
    )
    found = [path for pattern in patterns for path in folder.glob(f"{pattern}.tsv")]
    return [path for path in naming.with_sidecars(found) if path not in written]
