"""The choices that shape a run's results."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from f2s_pipeline.atlas.choice import find_atlas
from f2s_pipeline.atlas.packaged import Atlas
from f2s_pipeline.bold.strategies import strategy_of
from f2s_pipeline.dwi.methods import DEFAULT_STREAMLINES, PROBABILISTIC
from f2s_pipeline.errors import blame
from f2s_pipeline.io.atlases import AAL90_FILES, AtlasFiles
from f2s_pipeline.io.files import checksum
from f2s_pipeline.model.card import STARTER, ModelCard, read_card


@dataclass(frozen=True)
class Settings:
    model: Path | None = None  # by default the starter model on AAL90, and none on another atlas
    denoise: str | None = None  # by default the model's recipe
    samples: int = 1
    seed: int = 0
    device: str = "auto"
    tracking: str = PROBABILISTIC
    streamlines: int = DEFAULT_STREAMLINES
    save_tractogram: bool = False
    threads: int = 1  # for each scan's tractography; they change no result
    atlas: AtlasFiles = AAL90_FILES  # or a name or an image, for find_atlas

    def __post_init__(self) -> None:
        object.__setattr__(self, "atlas", find_atlas(self.atlas))
        if self.model is None and self.atlas == AAL90_FILES:
            object.__setattr__(self, "model", STARTER)

    @cached_property
    def card(self) -> ModelCard | None:
        return read_card(self.model) if self.model else None

    @cached_property
    def model_checksum(self) -> str | None:
        return checksum(Path(self.model)) if self.model else None

    @property
    def strategy(self) -> str:
        return self.denoise or strategy_of(self.card.denoise if self.card else None)

    @property
    def atlas_inputs(self) -> dict[str, Path]:
        """For the interfaces that read the atlas."""
        files = {"atlas": self.atlas.image, "atlas_table": self.atlas.table}
        return {k: v for k, v in files.items() if v and self.atlas != AAL90_FILES}

    @cached_property
    def parcellation(self) -> Atlas:
        return self.atlas.read()

    def require_usable(self) -> None:
        """The atlas must be readable, and any model must be for its regions."""
        atlas = self.parcellation
        if self.model and self.card:
            with blame(self.model):
                atlas.require_regions(self.card.regions)

    @property
    def digest(self) -> str:
        """Goes into node names, so that jobs with other settings can share a work folder."""
        return short_hash(self.model_checksum, self.strategy, self.samples, self.seed, self.device)


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]
