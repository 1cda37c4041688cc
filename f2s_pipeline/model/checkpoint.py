"""Progress of one training run, kept on disk so that it survives a kill."""

import io
import logging
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from f2s_pipeline.io.files import write_atomically

log = logging.getLogger("f2s")
SECONDS_BETWEEN_SAVES = 10.0


class Checkpoint:
    """Named states in one file. With no path it keeps nothing.

    `fingerprint` stands for the data and the settings: a file with another one is not resumed.
    """

    def __init__(self, path: Path | None, fingerprint: str) -> None:
        self.path, self.saved_at = path, time.monotonic()
        self.states: dict[str, Any] = {"fingerprint": fingerprint}
        if path is None or not path.exists():
            return
        try:
            found = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, pickle.UnpicklingError):
            found = {}
        if isinstance(found, dict) and found.get("fingerprint") == fingerprint:
            log.info("Resuming from %s", path)
            self.states = found
        else:
            log.info("%s is not from these data and settings; starting afresh", path)

    def get(self, name: str) -> Any:
        return self.states.get(name)

    def put_when_due(self, name: str, state: Any) -> None:
        self.states[name] = state
        if self.path and time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            torch.save(self.states, content := io.BytesIO())
            write_atomically(self.path, content.getvalue())
            self.saved_at = time.monotonic()

    def remember(self, name: str, compute: Callable[[], Any]) -> Any:
        if name not in self.states:
            self.put_when_due(name, compute())
        return self.states[name]
