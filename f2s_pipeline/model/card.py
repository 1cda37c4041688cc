"""The model card: what a model is, and what it can be trusted with. Reading one needs no torch."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from f2s_pipeline import __version__
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.files import require_file

FORMAT_VERSION = 1
STARTER = Path(__file__).parent / "data" / "starter-AAL90.safetensors"
TERMS = (
    "These weights fall under the terms of the data that they were trained on. The file holds no "
    "ids and no per-person arrays, but its weights can reveal who was in a small cohort: share it "
    "only as you would share those data."
)


_ANCHOR_ALONE = (
    "The expected connectome comes from the model's closed-form anchor, since held-out people "
    "showed no gain from the DiffGAN's correction. The DiffGAN draws the samples."
)


@dataclass(frozen=True)
class ModelCard:
    atlas: str | None
    regions: list[str]
    people: int
    runs: int
    denoise: str | None  # the training runs' most usual recipe
    scan_seconds: float | None  # their median length
    preset: str
    settings: dict[str, Any]
    seed: int
    network_weight: float  # of the DiffGAN's correction to the anchor, in the expected connectome
    held_out: dict[str, Any]
    verdict: str
    learning_curve: list[dict[str, float]]
    volumes: int | None = None  # the length of series that a paper-preset model takes
    calibration: dict[str, list[float]] | None = None  # tails by quartile of edge strength
    unmeasured: list[str] = field(default_factory=list)  # regions that no connectome had
    caveat: str | None = None
    adapted_from: str | None = None  # a checksum
    terms: str = TERMS
    software: str = f"f2s {__version__}"

    def to_metadata(self) -> dict[str, str]:
        # One key: safetensors writes several in an arbitrary order, which would vary the checksum.
        return {"f2s": json.dumps({"format_version": FORMAT_VERSION, "card": asdict(self)})}

    def statements(self) -> list[str]:
        """What must be said wherever the model's results are shown."""
        source = None if self.network_weight else _ANCHOR_ALONE
        gaps = f"No training connectome had {some(self.unmeasured)}, so nothing is predicted there."
        texts = self.caveat, self.verdict, source, gaps * bool(self.unmeasured)
        return [text for text in texts if text]


def read_card(path: Path | str) -> ModelCard:
    path = Path(path)
    require_file(path)
    try:
        with safe_open(path, "numpy") as file:
            stored = json.loads(file.metadata()["f2s"])
        if (version := stored["format_version"]) > FORMAT_VERSION:
            cause = f"is in model format {version}, and this f2s reads up to {FORMAT_VERSION}"
            raise InputError(f"{cause}; upgrade f2s", path)
        return ModelCard(**stored["card"])
    except SafetensorError as error:
        raise InputError(f"is damaged or is not a safetensors file ({error})", path) from error
    except (KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError("is not an f2s model: it has no model card", path) from error
