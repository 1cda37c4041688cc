"""f2s's presets, with and without their losses."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.paper.store import Arrays, Store
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.model.models import Model
from f2s_pipeline.model.presets import PRESETS
from f2s_pipeline.model.storage import load_model
from f2s_pipeline.model.training import Options, train_to_file

ABLATIONS: dict[str, dict[str, Any]] = {
    "no adversarial loss": {"adversarial_weight": 0.0},
    # A term without weight need not be computed for the whole batch.
    "no consistency loss": {"consistency_weight": 0.0, "betweenness_batch": 1},
}


def trained(store: Store, preset: str, changes: dict[str, Any], people: Cohort) -> Model:
    """An interrupted training goes on from its checkpoint."""
    settings = replace(PRESETS[preset], **changes)
    path = store.path(preset, settings, people).with_suffix(".safetensors")
    if not path.exists():
        train_to_file(people, Options(preset, device="cpu", changes=changes), path)
    return load_model(path)


def predict(model: Model, people: Cohort, samples: int = 1) -> Arrays:
    """`expected` is (people, edges), and `samples` (samples, people, edges)."""
    results = [model.predict(p.scans[0], samples=samples, name=p.id) for p in people.people]
    return {
        "expected": np.stack([result.expected for result in results]),
        "samples": np.stack([result.samples for result in results], axis=1),
    }
