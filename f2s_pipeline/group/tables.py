"""The group level's tables, from the people's summaries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from f2s_pipeline.errors import InputError, some
from f2s_pipeline.group import quality
from f2s_pipeline.group.contrast import TOP_SHARES, Contrast, contrast
from f2s_pipeline.group.summary import (
    EMPIRICAL,
    KINDS,
    PREDICTED,
    Summary,
    agreement,
    mean_of_known,
    mixed_settings,
)
from f2s_pipeline.io.participants import Groups
from f2s_pipeline.io.records import SKIPPED

_FEWEST_IN_A_GROUP = 2
NOT_ATTEMPTED = "the participant level has not been run on it to the end"
UNUSED_DWI = "it is in no connectome: --tractography was not run on it, or it has only b0 volumes"
_NOT_RUN = {"bold": NOT_ATTEMPTED, "dwi": UNUSED_DWI}


@dataclass(frozen=True)
class Group:
    people: Sequence[Summary]
    atlas: str
    regions: tuple[str, ...]
    status: pd.DataFrame
    quality: pd.DataFrame
    graphs: pd.DataFrame
    means: dict[str, tuple[np.ndarray, int]]  # by kind: the edges, and how many people
    agreement: pd.DataFrame | None


@dataclass(frozen=True)
class Comparison:
    groups: Groups
    covariates: Sequence[str]
    permutations: int
    contrasts: dict[str, Contrast]  # by kind
    included: dict[str, list[str]]  # the people, by kind
    notes: list[str]  # who and what was left out


def gather(people: Sequence[Summary], inputs: Mapping[str, set[str]], atlas: str) -> Group:
    """`inputs` names each person's runs in the input dataset."""
    first_with = {person.regions: person.id for person in people[::-1] if person.regions}
    if len(first_with) > 1:
        raise InputError(f"{some(first_with.values())} have results on different regions")
    regions = next(iter(first_with), ())
    statuses = [
        (person.id, run, *person.statuses.get(run, (SKIPPED, _NOT_RUN[run.rsplit("_", 1)[-1]])))
        for person in people
        for run in sorted({*inputs.get(person.id, ()), *person.statuses})
    ]
    columns = ["participant_id", "run", "datatype", *quality.MEASURES]
    measures = pd.DataFrame([row for person in people for row in person.quality], columns=columns)
    edges = {kind: [p.edges[kind] for p in people if kind in p.edges] for kind in KINDS}
    return Group(
        people=people,
        atlas=atlas,
        regions=regions,
        status=pd.DataFrame(statuses, columns=["participant_id", "run", "status", "reason"]),
        quality=measures.assign(outlier_in=quality.mark_outliers(measures)),
        graphs=pd.DataFrame([row for person in people for row in person.graphs]),
        means={
            kind: (mean_of_known(np.array(rows, float)), len(rows))
            for kind, rows in edges.items()
            if rows
        },
        agreement=agreement(people),
    )


def compare_groups(
    people: Sequence[Summary],
    groups: Groups,
    covariates: Sequence[str],
    permutations: int,
    seed: int,
) -> Comparison:
    """Contrast predicted and empirical connectomes, each over the people who have one."""
    members = [person for person in people if person.id in groups.first.index]
    if members and (mixed := mixed_settings(members)):
        raise InputError(f"groups cannot be compared, as {mixed[0]}; run everyone alike first")
    contrasts, included = {}, {}
    notes: list[str] = []
    for kind in (PREDICTED, EMPIRICAL):
        edges = {person.id: person.edges[kind] for person in members if kind in person.edges}
        first = groups.first[list(edges)].to_numpy(bool)
        size, name = min(zip((first.sum(), (~first).sum()), groups.names, strict=True))
        try:
            if size < _FEWEST_IN_A_GROUP:
                raise InputError(
                    f"group {name} has {size}, and a contrast needs {_FEWEST_IN_A_GROUP}"
                )
            others = groups.covariates.loc[list(edges)].to_numpy()
            found = contrast(np.array([*edges.values()], float), first, others, permutations, seed)
        except InputError as error:
            notes += [f"{kind}: {error}"] if edges or kind == PREDICTED else []
            continue
        contrasts[kind], included[kind] = found, list(edges)
        if lacking := [who for who, own in edges.items() if np.isnan(own).any()]:
            notes.append(
                f"{kind}: {np.isnan(found.p).sum()} connections, not measured in {some(lacking)}"
            )
    if not contrasts:
        raise InputError("; ".join(notes))
    return Comparison(
        groups, covariates, permutations, contrasts, included, groups.left_out + notes
    )


def edge_table(found: Contrast, regions: Sequence[str]) -> pd.DataFrame:
    """Every edge, with the ranks of the ten most raised and the ten most lowered."""
    ends = (np.array(regions)[end] for end in np.triu_indices(len(regions), 1))
    table = pd.DataFrame(dict(zip(("region_1", "region_2"), ends, strict=True)))
    table = table.assign(difference=found.difference, t=found.t, p_fwe=found.p)
    for sign, word in ((1, "raised"), (-1, "lowered")):
        top = found.top_edges(sign)
        table[f"{word}_rank"] = pd.Series(np.arange(1, len(top) + 1), top, dtype="Int64")
    return table


def region_table(found: Contrast, regions: Sequence[str]) -> pd.DataFrame:
    """Every region, the most changed first."""
    table = pd.DataFrame(
        {"region": regions, "change": found.change, "strength_p_fwe": found.strength_p}
    )
    for share in TOP_SHARES:
        table[f"top_{100 * share:.0f}_percent"] = table.index.isin(found.top_regions(share))
    return table.sort_values("change", ascending=False, kind="stable")
