"""Print the tables of docs/paper.md.

Usage: F2S_DATA=... python -m benchmarks.paper SCRATCH_DIR [--only TABLE ...]
Finished work is kept in SCRATCH_DIR under its settings and data, so the same command resumes.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

from benchmarks import cohorts
from benchmarks.paper import loss_weights, probes, tables
from benchmarks.paper.scoring import markdown
from benchmarks.paper.store import Store


def ghent() -> tables.Splits:
    return [cohorts.split("ghent_dk68", fold) for fold in range(4)]


def hcp() -> tables.Splits:
    return [cohorts.split("hcp_schaefer200", 0)]


def inner() -> tables.Splits:
    """Of people whom no other table tests on."""
    return loss_weights.inner_splits(hcp()[0][0], regions=100)


TABLES = {
    "ghent": (tables.comparison, ghent),
    "hcp": (tables.comparison, hcp),
    "losses": (tables.ablation, ghent),
    "weights": (loss_weights.sweep, inner),
    "gradients": (partial(probes.table, probes.gradients), inner),
    "discriminator": (partial(probes.table, probes.discrimination), inner),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument(
        "--only", nargs="+", choices=TABLES, default=TABLES, metavar="TABLE", help="of %(choices)s"
    )
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    for name in arguments.only:
        build, splits = TABLES[name]
        print(markdown(name, build(Store(arguments.scratch), splits())), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
