"""The group's page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.atlas import layout
from f2s_pipeline.evaluation import scores
from f2s_pipeline.group import quality, summary
from f2s_pipeline.group.contrast import TOP_SHARES, Contrast, overlap
from f2s_pipeline.group.tables import UNUSED_DWI, Comparison, Group, edge_table, region_table
from f2s_pipeline.io.group_files import NOT_INDEPENDENT
from f2s_pipeline.io.records import DONE
from f2s_pipeline.reports import plots
from f2s_pipeline.reports.models import USE_TITLE, show_scores
from f2s_pipeline.reports.page import Page
from f2s_pipeline.reports.plots import Panel

ALPHA = 0.05
_TITLES = {
    summary.FC: "Functional",
    summary.PREDICTED: "Predicted",
    summary.EMPIRICAL: "Tractography",
}


def write_group_page(group: Group, comparison: Comparison | None, path: Path) -> Path:
    page, regions = Page("Group"), group.regions
    pages = {person.id: naming.page(person.id, group.atlas) for person in group.people}
    links = {person: name for person, name in pages.items() if path.with_name(name).is_file()}
    _overview(page, group, links)
    if group.means:
        page.heading("Mean connectomes")
        panels = [
            Panel(
                f"{_TITLES[kind]} (n = {people})",
                edges,
                "correlation" if kind == summary.FC else "shares",
            )
            for kind, (edges, people) in group.means.items()
        ]
        page.figure(plots.plot_matrices(panels, regions), "Each person counts once.")
    if group.agreement is not None:
        _agreement(page, group, group.agreement)
    if comparison:
        _comparison(page, comparison, regions)
    if not group.graphs.empty:
        page.heading("Graph measures")
        page.figure(
            plots.plot_distributions(group.graphs, list(group.graphs.columns[2:]), "source"),
            "Each person's whole-brain means. Samples hold random variation as well as what the "
            "fMRI tells.",
        )
    if not group.quality.empty:
        _quality(page, group.quality, links)
    return page.save(path)


def _overview(page: Page, group: Group, links: Mapping[str, str]) -> None:
    unused = group.status["reason"] == UNUSED_DWI
    counts = ", ".join(
        f"{count} {status}" for status, count in group.status["status"].value_counts().items()
    )
    unfinished, outliers = (
        group.status[(group.status["status"] != DONE) & ~unused],
        (group.quality["outlier_in"] != "").sum(),
    )
    mixed = [
        f"Results are not comparable: {text}." for text in summary.mixed_settings(group.people)
    ]
    lines = [f"Runs: {counts}.", f"Runs that are outliers in quality: {outliers}.", *mixed]
    lines += (
        [f"Of the skipped runs, {unused.sum()} are DWI that was not tracked."]
        if unused.any()
        else []
    )
    page.callout(
        f"Participants: {len(group.people)}. Atlas: {group.atlas}",
        lines,
        "bad" if len(unfinished) or outliers or mixed else "good",
    )
    for interpretation in {
        tuple(person.interpretation): None for person in group.people if person.interpretation
    }:
        page.callout(USE_TITLE, interpretation)
    if len(unfinished):
        page.heading("Runs that are not done")
        page.table(unfinished.sort_values("status", kind="stable"), links)


def _agreement(page: Page, group: Group, table: pd.DataFrame) -> None:
    pairs = np.array([person.pair for person in group.people if person.pair], float)
    predicted, measured, mean = map(summary.mean_of_known, pairs.swapaxes(0, 1))
    page.heading("Predicted against tractography")
    page.paragraph(
        f"People with both: {len(pairs)}. If the model was trained on any of them, these scores "
        "are "
        "too good; f2s evaluate gives honest ones."
    )
    page.figure(
        plots.plot_agreement(
            {"Mean prediction": predicted, "The model's population mean": mean}, measured
        ),
        "Every connection of the group's mean connectome, on square-root axes. Averaging hides "
        "the individual, whom the scores below are about.",
    )
    show_scores(
        page,
        {
            name: scores.summarise(
                rows.drop(columns=["participant_id", "predictor"]), np.arange(len(rows))
            )
            for name, rows in table.groupby("predictor", sort=False)
        },
    )


def _comparison(page: Page, comparison: Comparison, regions: Sequence[str]) -> None:
    (first, second), contrasts = comparison.groups.names, comparison.contrasts
    page.heading(f"{first} less {second}, by {comparison.groups.column}")
    findings = [
        f"{_TITLES[kind]} ({found.people[0]} against {found.people[1]} people): "
        f"{(found.p <= ALPHA).sum()} connections and "
        f"{(found.strength_p <= ALPHA).sum()} regions' strengths differ at a corrected p of "
        f"{ALPHA}."
        for kind, found in contrasts.items()
    ]
    page.callout("Result", [*findings, *[NOT_INDEPENDENT] * (summary.PREDICTED in contrasts)])
    page.paragraph(
        f"Covariates: {', '.join(comparison.covariates) or 'none'}. The p-values come from "
        f"{comparison.permutations:,} "
        "permutations, and control the family-wise error over connections, and separately over "
        "regions. "
        "There are always top regions and connections, even by chance: go by the p-values."
    )
    if comparison.notes:
        page.table(pd.DataFrame({"Left out": comparison.notes}))
    panels = [
        Panel(_TITLES[kind], found.difference, "difference") for kind, found in contrasts.items()
    ]
    page.figure(
        plots.plot_matrices(panels, regions),
        f"Red is stronger in {first}. Each matrix has its own scale.",
    )
    if len(contrasts) == 2:
        page.table(
            pd.DataFrame(
                overlap(*contrasts.values()).items(),
                columns=["Agreement of predicted with tractography", ""],
            )
        )
        page.paragraph(
            "Strong connections vary most, so the lists overlap even when the groups do not "
            "differ. They overlap more if the model was trained on these people."
        )
    for kind, found in contrasts.items():
        page.heading(_TITLES[kind], 3)
        _extremes(page, found, regions)


def _extremes(page: Page, found: Contrast, regions: Sequence[str]) -> None:
    top, sizes = np.r_[found.top_edges(1), found.top_edges(-1)], np.zeros(len(regions))
    sizes[found.top_regions(TOP_SHARES[1])], sizes[found.top_regions(TOP_SHARES[0])] = 0.4, 1
    if layout.blocks(regions):
        page.figure(
            plots.plot_glass_brain(
                found.difference, shown=top, label="Difference in share", sizes=sizes
            ),
            "The ten most raised and the ten most lowered connections. Large dots are the 10% most "
            "changed regions, and middling ones the next 10%.",
        )
    page.table(edge_table(found, regions).iloc[top, :5])
    page.table(region_table(found, regions).query("top_20_percent").drop(columns="top_20_percent"))


def _quality(page: Page, table: pd.DataFrame, links: Mapping[str, str]) -> None:
    page.heading("Quality")
    for datatype, rows in table.groupby("datatype", sort=False):
        rows = rows.drop(columns="datatype").dropna(axis=1, how="all")
        measures = [name for name in quality.MEASURES if name in rows]
        marked = pd.DataFrame({name: rows["outlier_in"].str.contains(name) for name in measures})
        page.heading({"func": "fMRI", "dwi": "DWI"}[datatype], 3)
        page.figure(
            plots.plot_distributions(rows, measures, marked=marked),
            "Each run. Outliers are red, and stand first in the table.",
        )
        rows = rows.assign(run=rows["run"].str.partition("_")[2].str.replace("_", " "))
        ordered = rows.sort_values("outlier_in", key=lambda marks: marks == "", kind="stable")
        page.table(ordered[["participant_id", "run", "outlier_in", *measures]], links)
