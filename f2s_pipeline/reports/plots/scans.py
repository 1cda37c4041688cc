"""A scan's quality."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from f2s_pipeline import limits
from f2s_pipeline.bold.denoise import SCRUB_THRESHOLDS
from f2s_pipeline.connectivity import standardise
from f2s_pipeline.reports.plots.style import (
    BLUE,
    GREY,
    RED,
    WIDTH,
    display_order,
    mark_regions,
    styled,
)

_TRACES = {"framewise_displacement": "FD (mm)", "std_dvars": "DVARS"}
_ZOOM = 3


@styled
def plot_atlas_on_scan(image: np.ndarray, labels: np.ndarray) -> Figure:
    """The regions' borders over slices from `atlas.layout.cut_slices`."""

    def mosaic(slices: np.ndarray) -> np.ndarray:
        rows = [np.vstack(list(row)).T for row in np.split(slices, 2)]
        return np.vstack(rows[::-1]).repeat(_ZOOM, 0).repeat(_ZOOM, 1)

    grey, regions = mosaic(np.nan_to_num(image)), mosaic(labels)
    border = (regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, 1, 1))
    figure = Figure((WIDTH, 5.6), facecolor="black")
    axes = figure.add_axes((0, 0, 1, 1))
    inside = grey[regions > 0]
    low, high = min(0, np.percentile(inside, 1)), np.percentile(inside, 99.5)
    axes.imshow(
        grey, cmap="gray", vmin=low, vmax=1.1 * high, origin="lower", interpolation="bilinear"
    )
    axes.imshow(
        to_rgba_array("#ff3d00", 1.0) * border[..., None] ** [0, 0, 0, 1],
        origin="lower",
        interpolation="nearest",
    )
    for index, letters in enumerate(["LR"] * (len(image) - 1) + ["PA"]):
        for offset, letter in zip((0.07, 0.88), letters, strict=True):
            axes.text(
                (index % 3 + offset) / 3,
                0.94 - index // 3 / 2,
                letter,
                color="white",
                transform=axes.transAxes,
            )
    axes.set_axis_off()
    return figure


@styled
def plot_carpet(
    series: np.ndarray,
    regions: Sequence[str],
    coverage: np.ndarray,
    traces: Mapping[str, np.ndarray],
    censored: Sequence[int] = (),
) -> Figure:
    """Motion above the regions' series, with coverage beside them. `series` lacks the censored."""
    volumes, order = len(series) + len(censored), display_order(regions)
    carpet = np.full((volumes, len(regions)), np.nan)
    carpet[np.setdiff1d(np.arange(volumes), censored)] = standardise(series)
    present = [name for name in _TRACES if name in traces]
    height = 3.6 + 0.75 * len(present)
    figure = Figure((WIDTH, height))

    axes = figure.add_axes((0.1, 0.5 / height, 0.76, 3 / height), facecolor="#f3c9c0")
    axes.imshow(carpet[:, order].T, cmap="gray", vmin=-2.5, vmax=2.5, aspect="auto")
    axes.set_xlabel("Volume")
    mark_regions(axes, regions, rows=True, names=True, band=0.008)
    beside = figure.add_axes((0.88, 0.5 / height, 0.1, 3 / height))
    shown, steps = coverage[order], np.arange(len(regions) + 1) - 0.5
    lost = shown < limits.MIN_COVERAGE
    beside.stairs(shown, steps, orientation="horizontal", fill=True, color=GREY)
    beside.plot(shown[lost], np.flatnonzero(lost), "o", color=RED, markersize=3, clip_on=False)
    beside.axvline(limits.MIN_COVERAGE, color=RED, linewidth=0.8, linestyle="--")
    beside.set(xlim=(0, 1), ylim=axes.get_ylim(), yticks=[], xlabel="Coverage")

    for index, name in enumerate(reversed(present)):
        above = figure.add_axes((0.1, (3.62 + 0.75 * index) / height, 0.76, 0.6 / height))
        above.plot(traces[name], color=BLUE, linewidth=0.9)
        above.axhline(SCRUB_THRESHOLDS[name], color=RED, linewidth=0.8, linestyle="--")
        above.set(
            xlim=axes.get_xlim(),
            xticks=[],
            ylim=(0, 1.1 * max(np.nanmax(traces[name]), SCRUB_THRESHOLDS[name])),
            ylabel=_TRACES[name],
        )
        above.tick_params(labelsize=8)
    return figure
