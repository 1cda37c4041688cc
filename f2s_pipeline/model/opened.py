"""The model that this process has loaded. torch is imported only when one is."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from f2s_pipeline.io.files import require_file

if TYPE_CHECKING:
    from f2s_pipeline.model.predictor import Predictor


def open_predictor(model: Path, device: str) -> "Predictor":
    """A process loads its model once for all its runs, and again if the file has changed."""
    require_file(model)
    return _load(model.absolute(), device, model.stat().st_ctime_ns)


@lru_cache(maxsize=1)
def _load(model: Path, device: str, changed: int) -> "Predictor":
    from f2s_pipeline.model.predictor import Predictor

    return Predictor(model, device)
