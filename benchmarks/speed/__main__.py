"""Time every feature through the command, Nipype and Python, and print a Markdown table.

Usage: python -m benchmarks.speed SCRATCH_DIR [FEATURE ...] [--plain-diffgan FILE]
Simulated inputs (9 GB) and results are kept in SCRATCH_DIR, so the same command resumes. A feature
that is named is measured again. A command that takes under 6 s is repeated, and its median counts.
"""

import argparse
import logging
import math
import re
import shutil
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.speed.features import NAMES, Features, OfSize, Row
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.measuring import measure
from benchmarks.speed.table import Cost, Result, markdown
from f2s_pipeline.io.files import read_json, write_json

_MOST_REPEATS, _ENOUGH_SECONDS = 3, 6
_ROUNDS = 5  # in turn with the peer, for work so short that one timing says little


class Trial(NamedTuple):
    seconds: float
    megabytes: float
    printed: str


@dataclass
class Bench:
    features: Features
    results: Path
    trials: dict[str, list[Trial]] = field(default_factory=dict)  # rows may share a command

    def path(self, feature: str, row: Row) -> Path:
        return (
            self.results
            / feature
            / (re.sub(r"\W+", "-", f"{row.work} {row.interface} {row.sizes}") + "json")
        )

    def complete(self, feature: str, row: Row) -> None:
        if self.path(feature, row).exists():
            return
        print(f"{row.work}, {row.interface}", file=sys.stderr)
        if row.printed and row.peer and not self.features.tiny:
            for rounds in range(1, _ROUNDS + 1):
                for make in (row.command, row.peer[1]):
                    self.run(make, row.sizes[0], rounds, math.inf)
        found = {"costs": [self.cost(row, row.command, size) for size in row.sizes]}
        if row.peer:
            found |= {"peer": self.cost(row, row.peer[1], row.sizes[0]), "peer_name": row.peer[0]}
        write_json(self.path(feature, row), found)

    def recall(self, feature: str, row: Row) -> Result:
        if not self.path(feature, row).exists():
            return Result([])
        found = read_json(self.path(feature, row))
        costs = [Cost(*cost) for cost in found["costs"]]
        return (
            Result(costs, Cost(*found["peer"]), found["peer_name"])
            if "peer" in found
            else Result(costs)
        )

    def run(self, make: OfSize, size: int, most: int, enough_seconds: float) -> list[Trial]:
        """Add to a command's trials until there are `most`, or they have taken long enough."""
        command = self.prepare(make, size)
        trials = self.trials.setdefault(repr(command), [])
        while len(trials) < most and sum(trial.seconds for trial in trials) < enough_seconds:
            with tempfile.TemporaryFile("w+") as output:
                seconds, megabytes = measure(
                    self.prepare(make, size) if trials else command, output
                )
                output.seek(0)
                trials.append(Trial(seconds, megabytes, output.read()))
        return trials

    def cost(self, row: Row, make: OfSize, size: int) -> Cost:
        most = 1 if row.printed or self.features.tiny else _MOST_REPEATS
        trials = self.run(make, size, most, _ENOUGH_SECONDS)
        times = [
            float(re.findall(row.printed, t.printed)[0]) / 1e3 if row.printed else t.seconds
            for t in trials
        ]
        return Cost(statistics.median(times), max(trial.megabytes for trial in trials))

    def prepare(self, make: OfSize, size: int) -> list[object]:
        shutil.rmtree(self.features.output, ignore_errors=True)  # and with it every cache
        self.features.output.mkdir(parents=True)
        return make(size)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("features", nargs="*", metavar="FEATURE", help=", ".join(NAMES))
    parser.add_argument(
        "--plain-diffgan",
        type=Path,
        metavar="FILE",
        help="a script that takes cpu or cuda, and prints 'training step X ms, 64 samples Y ms'",
    )
    parser.add_argument("--prepare", action="store_true", help="only make the inputs")
    parser.add_argument("--tiny", action="store_true", help="to try it; the figures mean nothing")
    arguments = parser.parse_args()
    if unknown := set(arguments.features) - set(NAMES):
        parser.error(f"no such feature: {', '.join(unknown)}")
    logging.disable(logging.WARNING)  # that simulated people are unlike the starter model's
    scratch = arguments.scratch.absolute() / ("tiny" if arguments.tiny else "")
    inputs = Inputs(scratch / "inputs", 6 if arguments.tiny else 2)
    features = Features(inputs, scratch / "output", arguments.plain_diffgan, arguments.tiny)
    bench = Bench(features, scratch / "results")

    for name in arguments.features or NAMES:
        if name in arguments.features and not arguments.prepare:
            shutil.rmtree(bench.results / name, ignore_errors=True)
        for row in getattr(features, name)():
            if row.needs_gpu and not torch.cuda.is_available():
                continue
            if arguments.prepare:
                for size in row.sizes:
                    bench.prepare(row.command, size)
            else:
                bench.complete(name, row)
    if not arguments.prepare:
        print(
            markdown(
                (row, bench.recall(name, row))
                for name in NAMES
                for row in getattr(features, name)()
            )
        )


if __name__ == "__main__":
    main()
