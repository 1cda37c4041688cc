"""Connections on a glass brain."""

from functools import cache

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter

from f2s_pipeline.atlas import layout
from f2s_pipeline.atlas.packaged import load_aal90, load_tissues
from f2s_pipeline.reports.plots.style import LOBE_COLOURS, WIDTH, lobe_colours, plain, styled

# The world axes across and up each view, its letters at left and right, and its place on the page.
_VIEWS = (((1, 2), "PA", (0.0, 0.33)), ((0, 2), "LR", (0.335, 0.27)), ((0, 1), "LR", (0.61, 0.25)))


# It has no pale middle, in which thin lines would be lost.
_SIGNED = LinearSegmentedColormap.from_list(
    "signed", [(0, "#08306b"), (0.499, "#5aa2e0"), (0.501, "#f4845f"), (1, "#8b0000")]
)


@styled
def plot_glass_brain(
    edges: np.ndarray,
    *,
    shown: np.ndarray | None = None,
    colour: np.ndarray | None = None,
    label: str = "Share of streamlines",
    sizes: np.ndarray | None = None,
) -> Figure:
    """AAL90 edges from the side, from behind and from above.

    `shown` indexes those to draw, by default the 150 strongest. Width follows `edges`, as does
    colour unless `colour` gives other values. `sizes`, from 0 to 1, scales the regions' dots.
    """
    size = np.nan_to_num(np.abs(edges))
    shown = np.argsort(size)[-150:] if shown is None else shown[np.argsort(size[shown])]
    values, centres = (edges if colour is None else colour)[shown], layout.centres()
    top = np.abs(values).max(initial=1e-12)
    signed = bool((values < 0).any())
    norm = Normalize(-top, top) if signed else Normalize(values.min(initial=top), top)
    ends = np.transpose(np.triu_indices(len(centres), 1))[shown]
    widths = 0.9 + 3 * size[shown] / size[shown].max(initial=1e-12)
    dots = 22 if sizes is None else 8 + 130 * sizes

    figure = Figure((WIDTH, 3.6))
    for plane, letters, (left, width) in _VIEWS:
        axes = figure.add_axes((left, 0.1, width, 0.89), aspect="equal")
        axes.contour(*_silhouette(plane), [0.5], colors="#777777", linewidths=1)
        palette = _SIGNED if signed else mpl.colormaps["viridis_r"]
        lines = LineCollection(
            list(centres[ends][..., plane]),
            array=values,
            cmap=palette,
            norm=norm,
            linewidths=widths,
        )
        axes.add_collection(lines)
        axes.scatter(
            centres[:, plane[0]],
            centres[:, plane[1]],
            dots,
            lobe_colours(load_aal90().regions),
            edgecolors="white",
            linewidths=0.5,
            zorder=3,
        )
        for place, letter in zip((0.08, 0.92), letters, strict=True):
            axes.text(place, 0.9, letter, transform=axes.transAxes, ha="center", color="#555555")
        axes.set_axis_off()
    figure.colorbar(lines, figure.add_axes((0.885, 0.2, 0.012, 0.68)), label=plain(label))
    keys = [
        Line2D([], [], marker="o", linestyle="", color=c, label=lobe)
        for lobe, c in LOBE_COLOURS.items()
    ]
    figure.legend(handles=keys, loc="lower center", ncols=len(keys), handletextpad=0)
    return figure


@cache
def _silhouette(plane: tuple[int, int]) -> tuple[np.ndarray, ...]:
    brain = load_tissues()
    (through,) = {0, 1, 2} - set(plane)
    places = [
        brain.affine[a, 3] + brain.affine[a, a] * np.arange(brain.data.shape[a]) for a in plane
    ]
    return *places, gaussian_filter((brain.data > 0).any(axis=through).astype(float), 1).T
