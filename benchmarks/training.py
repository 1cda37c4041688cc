"""Time `f2s train` with default settings, at the paper's size and on the whole HCP cohort.

Usage: F2S_DATA=... python benchmarks/training.py EMPTY_SCRATCH_DIR
"""

import sys
import time
from pathlib import Path

import cohorts
import numpy as np
from accuracy import train

from f2s_pipeline.model.card import read_card
from f2s_pipeline.simulation.people import simulate_cohort

simulated, hcp = (
    simulate_cohort(people=240, regions=90, volumes=187),
    cohorts.load("hcp_schaefer200"),
)
sizes = {
    "240 simulated people, 90 regions": (
        np.array([s.series for s in simulated.scans]),
        simulated.shares,
    ),
    "160 real people, 200 regions": (hcp["functional"], hcp["sc"]),
}
for index, (name, (functional, sc)) in enumerate(sizes.items()):
    start = time.perf_counter()
    model = train(Path(sys.argv[1], str(index)), functional, sc, [])
    seconds, epochs = time.perf_counter() - start, len(read_card(model).learning_curve) - 1
    print(f"{name}: {seconds:.0f} s, {epochs} epochs, {model.stat().st_size / 1e6:.0f} MB")
