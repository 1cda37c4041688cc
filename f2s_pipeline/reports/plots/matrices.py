"""Connectivity as matrices. Connectomes are upper triangles."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, PowerNorm, SymLogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.reports.plots.style import (
    BLUE,
    ORANGE,
    WIDTH,
    display_order,
    mark_regions,
    plain,
    styled,
)

_FEW_REGIONS = 50  # with fewer, strong edges hold over 1% each
_NOT_MEASURED = "#c8c8c8"


class Panel(NamedTuple):
    title: str
    edges: np.ndarray
    scale: Literal["shares", "correlation", "difference", "percent"] = "shares"


@styled
def plot_matrices(panels: Sequence[Panel], regions: Sequence[str]) -> Figure:
    """Up to three matrices side by side. Shares are on a log scale; white is 0, grey unknown."""
    figure = Figure((WIDTH, 4.25))
    left = 0.1 + 0.15 * (3 - len(panels))
    for index, panel in enumerate(panels):
        start = left + 0.303 * index
        axes = figure.add_axes((start, 0.235, 0.268, 0.268 * WIDTH / 4.25))
        image, units = _show(axes, panel, regions)
        axes.set_title(plain(panel.title))
        mark_regions(axes, regions, rows=True, names=index == 0)
        mark_regions(axes, regions, rows=False, names=False)
        bar = figure.add_axes((start + 0.02, 0.115, 0.228, 0.025))
        figure.colorbar(image, bar, orientation="horizontal").minorticks_off()
        if panel.scale == "difference" and (top := image.norm.vmax):
            ticks = top * np.array([-1, -0.1, 0, 0.1, 1])
            bar.set_xticks(
                ticks, [f"{tick:.0e}".replace("e-0", "e-") if tick else "0" for tick in ticks]
            )
        bar.set_xlabel(units, fontsize=9, labelpad=1)
        bar.tick_params(labelsize=8)
    return figure


@styled
def plot_sampler(
    steps: Sequence[int], states: np.ndarray, connectomes: np.ndarray, regions: Sequence[str]
) -> Figure:
    """The paper's Fig. 4: the sampler's state at each step, and that state as a connectome."""
    figure = Figure((WIDTH, 3.7))
    grid = figure.subplots(
        2,
        len(steps),
        gridspec_kw={
            "left": 0.03,
            "right": 0.9,
            "top": 0.92,
            "bottom": 0.02,
            "wspace": 0.05,
            "hspace": 0.05,
        },
    )
    order = display_order(regions)
    for column, step in enumerate(steps):
        state = to_matrix(states[column].astype(float))[np.ix_(order, order)]
        images = (
            grid[0, column].imshow(state, cmap="RdBu_r", vmin=-2, vmax=2),
            _show(grid[1, column], Panel("", connectomes[column]), regions)[0],
        )
        grid[0, column].set_title(f"t = {step}")
        for axes in grid[:, column]:
            axes.set(xticks=[], yticks=[], frame_on=False)
    for row, (name, units) in enumerate(
        (("State", "Sampler's units"), ("As a connectome", "Share of streamlines"))
    ):
        grid[row, 0].set_ylabel(name)
        bar = figure.add_axes((0.91, 0.52 - 0.46 * row, 0.01, 0.36))
        figure.colorbar(images[row], bar, label=units).minorticks_off()
    return figure


@styled
def plot_agreement(predictors: Mapping[str, np.ndarray], measured: np.ndarray) -> Figure:
    """The paper's Fig. 6, for each of two predictors: every edge against tractography."""
    figure = Figure((WIDTH, 3.9))
    known = ~np.isnan(measured)
    top = 1.1 * max(rows[known].max() for rows in (measured, *predictors.values()))
    ticks = [
        tick
        for tick in (0, 0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
        if tick == 0 or top / 50 < tick < top
    ]
    root = PowerNorm(0.5, 0, top)
    for index, (name, predicted) in enumerate(predictors.items()):
        axes = figure.add_axes((0.17 + 0.41 * index, 0.15, 0.27, 0.27 * WIDTH / 3.9))
        axes.plot([0, 1], [0, 1], color="black", linewidth=0.6)
        points = root(measured[known]), root(predicted[known])
        axes.plot(
            *points, ".", color=(BLUE, ORANGE)[index], markersize=3, alpha=0.4, rasterized=True
        )
        r = np.corrcoef(measured[known], predicted[known])[0, 1]
        axes.set(
            title=f"{plain(name)}: r = {r:.3f}",
            xlabel="Tractography's share",
            ylabel="Predicted share",
        )
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_ticks(root(ticks), [f"{tick:g}" for tick in ticks], fontsize=8)
    return figure


def _show(axes: Axes, panel: Panel, regions: Sequence[str]) -> tuple[AxesImage, str]:
    order, edges = display_order(regions), panel.edges.astype(float)
    largest = float(np.nanmax(np.abs(edges))) or 1.0
    typical = float(np.nanpercentile(np.abs(edges), 99)) or largest
    top = 10.0 ** round(np.log10(largest))
    colours, norm, units = {
        "shares": (
            "magma_r",
            LogNorm(1e-6, 0.1 if len(regions) < _FEW_REGIONS else 0.01),
            "Share of streamlines",
        ),
        "correlation": ("RdBu_r", Normalize(-1, 1), "Pearson's r"),
        "difference": ("RdBu_r", SymLogNorm(top / 100, 0.5, -top, top), "Difference in share"),
        "percent": ("RdBu_r", Normalize(-typical, typical), "Per cent"),
    }[panel.scale]
    matrix = to_matrix(edges)[np.ix_(order, order)]
    if panel.scale == "shares":
        matrix = np.where(matrix == 0, 1e-12, np.maximum(matrix, 1.001e-6))
    palette = mpl.colormaps[colours].with_extremes(bad=_NOT_MEASURED)
    if panel.scale == "shares":
        palette = palette.with_extremes(under="white")
    axes.set_frame_on(False)
    return axes.imshow(matrix, cmap=palette, norm=norm), units
