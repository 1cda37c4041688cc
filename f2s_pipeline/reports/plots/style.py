"""The look that the plots share."""

import re
from collections.abc import Sequence
from functools import cache

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.transforms import blended_transform_factory

from f2s_pipeline.atlas import layout

WIDTH = 11  # inches
BLUE, ORANGE, GREY, RED = "#0072b2", "#e69f00", "#8c8c8c", "#c23b22"
# Okabe and Ito's palette, which is safe for colour-blind readers.
LOBE_COLOURS = dict(
    zip(layout.LOBES, (BLUE, ORANGE, "#222222", "#009e73", "#cc79a7", "#56b4e9"), strict=True)
)
PREDICTOR_COLOURS = {"model": BLUE, "group_mean": ORANGE, "permuted": GREY}

styled = mpl.rc_context(
    {
        "font.size": 10,
        "axes.titlesize": 11,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "image.interpolation": "nearest",
    }
)


def plain(text: str) -> str:
    """Keep a user's dollar signs from being read as mathematics."""
    return text.replace("$", r"\$")


@cache
def _blocks(regions: tuple[str, ...]) -> dict[tuple[str, str], list[int]]:
    return layout.blocks(regions)


def display_order(regions: Sequence[str]) -> np.ndarray:
    """By hemisphere and lobe, where those are known."""
    blocks = _blocks(tuple(regions))
    return np.concatenate(list(blocks.values())) if blocks else np.arange(len(regions))


def lobe_colours(regions: Sequence[str]) -> list[str]:
    colour = {
        i: LOBE_COLOURS[lobe] for (_, lobe), block in _blocks(tuple(regions)).items() for i in block
    }
    return [colour.get(index, GREY) for index in range(len(regions))]


def mark_regions(
    axes: Axes, regions: Sequence[str], *, rows: bool, names: bool, band: float = 0.025
) -> None:
    """Along the rows or the columns: a band in the lobes' colours, and the hemispheres."""
    blocks, count = _blocks(tuple(regions)), len(regions)
    axis = axes.yaxis if rows else axes.xaxis
    if not blocks:
        _mark_halves(axes, regions, rows=rows, hidden=rows and not names)
        return
    sizes = np.array([len(block) for block in blocks.values()])
    edges, across = np.r_[0, sizes.cumsum()] - 0.5, np.array([-band - 0.005, -0.005])
    index, colours = (
        np.arange(len(sizes))[None],
        ListedColormap([LOBE_COLOURS[lobe] for _, lobe in blocks]),
    )
    mesh = (across, edges, index.T) if rows else (edges, across, index)
    frames = (axes.transAxes, axes.transData) if rows else (axes.transData, axes.transAxes)
    limits = axes.axis()
    axes.pcolormesh(
        *mesh, cmap=colours, transform=blended_transform_factory(*frames), clip_on=False
    )
    axes.axis(limits)
    (axes.axhline if rows else axes.axvline)(count / 2 - 0.5, color="black", linewidth=0.6)
    if names:
        axis.set_ticks(
            edges[:-1] + sizes / 2, [f"{lobe} {side[0]}" for side, lobe in blocks], fontsize=8
        )
    else:
        axis.set_ticks(
            [] if rows else [count / 4, 3 * count / 4], [] if rows else list(layout.HEMISPHERES)
        )
    axis.set_tick_params(length=0, pad=11)


def _mark_halves(axes: Axes, regions: Sequence[str], *, rows: bool, hidden: bool) -> None:
    """Another atlas's hemispheres, if its names put the left one first; or else region numbers."""
    axis, half = axes.yaxis if rows else axes.xaxis, len(regions) // 2
    left = [bool(re.search(r"(?i)(^|[_ -])(lh?|left)([_ -]|$)", name)) for name in regions]
    if all(left[:half]) and not any(left[half:]):
        (axes.axhline if rows else axes.axvline)(half - 0.5, color="black", linewidth=0.6)
        axis.set_ticks([half / 2, 3 * half / 2], list(layout.HEMISPHERES))
        axis.set_tick_params(length=0)
    if hidden:
        axis.set_ticks([])
