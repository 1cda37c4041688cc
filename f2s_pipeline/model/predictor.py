"""A model file applied to functional files."""

import logging
import os
from pathlib import Path
from typing import Any

from f2s_pipeline import naming
from f2s_pipeline.errors import blame
from f2s_pipeline.io.connectomes import read_functional
from f2s_pipeline.io.files import checksum
from f2s_pipeline.io.records import SAMPLER, write_snapshot
from f2s_pipeline.io.results import write_prediction
from f2s_pipeline.model.models import Prediction
from f2s_pipeline.model.storage import load_model

log = logging.getLogger("f2s")


def origin(functional: Path, folder: Path) -> dict[str, Any]:
    """What tells this input from others. Without a subject in its name, that takes its folder."""
    place = {"SourceFolder": os.path.relpath(functional.parent, folder)}
    return {"Sources": [functional.name]} | ({} if "sub" in naming.entities(functional) else place)


class Predictor:
    def __init__(self, model: Path, device: str = "auto") -> None:
        self.model, self.checksum = load_model(model, device), checksum(model)

    def prefix(self, functional: Path, atlas: str | None = None) -> str:
        return naming.prefix(functional, atlas or self.model.card.atlas)

    def predict_file(
        self,
        functional: Path,
        folder: Path,
        *,
        samples: int,
        seed: int,
        snapshot: bool = False,
        atlas: str | None = None,
    ) -> list[Path]:
        """Write one run's prediction into `folder`, and return each sidecar and its table.

        With `snapshot`, a file of what a report draws from comes before those. `atlas` names the
        results, where the model knows the same regions by another name.
        """
        card, name = self.model.card, self.prefix(functional, atlas)
        scan = read_functional(functional, card.regions)
        with blame(functional):
            prediction = self.model.predict(scan, samples=samples, seed=seed, name=name)
        for warning in prediction.warnings:
            log.warning("%s: %s", name, warning)
        about = {
            **origin(functional, folder),
            "DenoiseStrategy": scan.denoise,
            "ZeroThreshold": self.model.zero,
            "Seed": seed,
            "ModelSHA256": self.checksum,
        }
        drawn = (
            [write_snapshot(folder / name, SAMPLER, self._snapshot(prediction))] if snapshot else []
        )
        return drawn + write_prediction(folder / name, prediction, card, about)

    def _snapshot(self, prediction: Prediction) -> dict[str, Any]:
        population = self.model.group_mean().expected
        return {"population": population} | prediction.trajectory
