"""The results as Markdown."""

from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.speed.features import Row

_HEADINGS = (
    "Work",
    "Through",
    "Sizes",
    "Usual",
    "Larger",
    "Growth of time, memory",
    "Peer, at the usual size",
    "Times as fast",
    "Target",
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.megabytes:,.0f} MB"


class Result(NamedTuple):
    costs: list[Cost]  # by size; none if the row was not measured
    peer: Cost | None = None
    peer_name: str = ""


def markdown(results: Iterable[tuple[Row, Result]]) -> str:
    lines = [_HEADINGS, ["---"] * len(_HEADINGS), *(_cells(*pair) for pair in results)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cells(row: Row, result: Result) -> list[str]:
    costs, peer = result.costs, result.peer
    sizes = f"{', '.join(f'{size:,}' for size in row.sizes)} {row.unit}" if row.unit else ""
    usual, larger, growth = str(costs[0]) if costs else "not measured", "", ""
    if len(costs) > 1:
        larger, growth = (
            str(costs[1]),
            ", ".join(f"{b / a:.1f}×" for a, b in zip(*costs, strict=True)),
        )
    ratio = peer.seconds / costs[0].seconds if peer else None
    against = [f"{result.peer_name}: {peer}", f"{ratio:.1f}×"] if peer else ["", ""]
    return [
        row.work,
        row.interface,
        sizes,
        usual,
        larger,
        growth,
        *against,
        _target(row, costs, ratio),
    ]


def _target(row: Row, costs: list[Cost], ratio: float | None) -> str:
    if row.times_as_fast:
        target, met = f"≥ {row.times_as_fast}×", ratio >= row.times_as_fast if ratio else None
    elif row.within_seconds:
        target = f"≤ {row.within_seconds} s" + f" for {row.sizes[-1]:,}" * bool(row.unit)
        met = costs[-1].seconds <= row.within_seconds if costs else None
    else:
        return ""
    return f"{target}: " + {True: "met", False: "missed", None: "not measured"}[met]
