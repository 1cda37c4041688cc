"""The choices that shape a run's results."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from f2s_pipeline.bold.strategies import DEFAULT_STRATEGY, STRATEGIES
from f2s_pipeline.dwi.methods import DEFAULT_STREAMLINES, PROBABILISTIC
from f2s_pipeline.io.files import checksum
from f2s_pipeline.model.card import STARTER, ModelCard, read_card


@dataclass(frozen=True)
class Settings:
    model: Path = STARTER
    denoise: str | None = None  # by default the model's recipe
    samples: int = 1
    seed: int = 0
    device: str = "auto"
    tracking: str = PROBABILISTIC
    streamlines: int = DEFAULT_STREAMLINES
    save_tractogram: bool = False
    threads: int = 1  # for each scan's tractography; they change no result

    @cached_property
    def card(self) -> ModelCard:
        return read_card(self.model)

    @cached_property
    def model_checksum(self) -> str:
        return checksum(Path(self.model))

    @property
    def strategy(self) -> str:
        recipe = (self.card.denoise or "").split(" ")[0]
        return self.denoise or (recipe if recipe in STRATEGIES else DEFAULT_STRATEGY)

    @property
    def digest(self) -> str:
        """Goes into node names, so that jobs with other settings can share a work folder."""
        return short_hash(self.model_checksum, self.strategy, self.samples, self.seed, self.device)


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
