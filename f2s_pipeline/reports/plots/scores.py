"""Scores and measures over people."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from f2s_pipeline.reports.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    PREDICTOR_COLOURS,
    RED,
    WIDTH,
    plain,
    styled,
)

_LOSSES = {
    "reconstruction": "Reconstruction",
    "held_out": "Reconstruction, held out",
    "consistency": "Consistency",
    "discriminator": "Discriminator",
    "adversarial": "Adversarial",
}


def _grid(count: int, across: int, height: float) -> tuple[Figure, list[Axes]]:
    down = math.ceil(count / across)
    figure = Figure((WIDTH, height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, index + 1) for index in range(count)]


def _words(name: str) -> str:
    return plain(name.replace("_", " "))


@styled
def plot_distributions(
    table: pd.DataFrame,
    measures: Sequence[str],
    by: str | None = None,
    marked: pd.DataFrame | None = None,
) -> Figure:
    """The paper's Figs. 7 and 8: a box and the points of each measure, for each value of `by`.

    Where `marked` is true for a row and a measure, the point is red.
    """
    figure, grid = _grid(len(measures), min(len(measures), 3 if by else 6), 2.7)
    groups = list(table.groupby(by, sort=False)) if by else [("", table)]
    jitter = pd.Series(np.random.default_rng(0).uniform(-0.22, 0.22, len(table)), table.index)
    for axes, measure in zip(grid, measures, strict=True):
        for place, (name, rows) in enumerate(groups):
            values = rows[measure].dropna().astype(float)
            colour = PREDICTOR_COLOURS.get(name, (BLUE, ORANGE, GREY)[place % 3])
            flags = (
                marked.loc[values.index, measure]
                if marked is not None
                else np.zeros(len(values), bool)
            )
            axes.scatter(
                place + jitter[values.index],
                values,
                10,
                np.where(flags, RED, colour),
                alpha=0.6,
                linewidths=0,
            )
            axes.boxplot(
                values,
                positions=[place],
                widths=0.6,
                showfliers=False,
                medianprops={"color": "black"},
            )
        axes.set_xticks(range(len(groups)), [_words(name) for name, _ in groups])
        axes.set_title(_words(measure))
        axes.ticklabel_format(axis="y", useOffset=False, style="plain")
    return figure


@styled
def plot_score_intervals(summaries: Mapping[str, pd.DataFrame]) -> Figure:
    """Each predictor's scores; a summary has a row per score, and value, lower and upper."""
    names = list(next(iter(summaries.values()))["value"].dropna().index)
    figure, grid = _grid(len(names), 5 if len(names) > 2 else 3, 2.4)
    for axes, score in zip(grid, names, strict=True):
        for place, (predictor, summary) in enumerate(summaries.items()):
            value, lower, upper = summary.loc[score, ["value", "lower", "upper"]].astype(float)
            axes.plot(
                [place, place], [lower, upper], color=PREDICTOR_COLOURS[predictor], linewidth=2
            )
            axes.plot(place, value, "o", color=PREDICTOR_COLOURS[predictor])
        axes.set_xticks(
            range(len(summaries)), [name.replace("_", "\n") for name in summaries], fontsize=9
        )
        axes.set(title=_words(score), xlim=(-0.5, len(summaries) - 0.5))
    return figure


@styled
def plot_learning_curves(curves: Sequence[Sequence[Mapping[str, float]]]) -> Figure:
    """The `learning_curve` of one or more model cards. A dot marks the best held-out loss."""
    figure, grid = _grid(len(_LOSSES), len(_LOSSES), 2.6)
    for axes, (name, title) in zip(grid, _LOSSES.items(), strict=True):
        for curve in curves:
            losses = pd.DataFrame(curve, columns=["epoch", name]).set_index("epoch")[name].dropna()
            axes.plot(losses, color=ORANGE if name == "held_out" else BLUE, linewidth=1)
            if name == "held_out":
                axes.plot(losses.idxmin(), losses.min(), "o", color="black", markersize=4)
        axes.set(xlabel="Epoch")
        axes.locator_params("x", integer=True)
        axes.set_title(title, fontsize=10)
        axes.ticklabel_format(axis="y", useOffset=False)
    return figure


@styled
def plot_calibration(below: Sequence[float], above: Sequence[float]) -> Figure:
    """The share of edges beyond each end of the 90% interval, by quartile of edge strength."""
    figure, grid = _grid(2, 2, 2.7)
    for axes, (title, shares) in zip(grid, {"Below": below, "Above": above}.items(), strict=True):
        bars = axes.bar(
            ["Weakest", "Second", "Third", "Strongest"], 100 * np.array(shares), 0.6, color=BLUE
        )
        axes.bar_label(bars, fmt="%.1f", label_type="center", color="white")
        axes.axhline(5, color="black", linestyle="--", linewidth=1)
        axes.set(
            title=f"{title} the interval",
            ylabel="Per cent of edges",
            xlabel="Quartile of edge strength",
        )
        axes.set_ylim(0, max(10, axes.get_ylim()[1]))
    return figure
