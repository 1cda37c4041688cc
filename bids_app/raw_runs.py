"""A raw run's echoes, and the T1w that goes with it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from f2s_bids_app.indexing import Index, inherited, is_raw, repetition_time, require_fetched
from f2s_pipeline import naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import Metadata, read_json

NO_T1W = "it has no T1w, so the atlas is placed less exactly"
_LONGEST_ECHO_TIME = 0.5


@dataclass(frozen=True)
class RawRun:
    bold: Path  # or the first echo
    later_echoes: list[Path]
    echo_times: list[float]  # empty for a single echo
    repetition_time: float | None
    t1w: Path | None

    @property
    def files(self) -> list[Path]:
        return list(filter(None, (self.bold, *self.later_echoes, self.t1w)))


@dataclass(frozen=True)
class Anatomy:
    """A participant's raw T1w images. They are indexed only if a scan asks for one."""

    bids_dir: Path
    participant: str
    filters: Metadata | None = None

    @cached_property
    def images(self) -> list[Path]:
        index = Index(self.bids_dir, self.participant, "anat")
        return list(filter(is_raw, index.magnitudes("T1w", self.filters or {})))

    def t1w_for(self, scan: Path) -> Path | None:
        """The session's own, else any; without a contrast agent if possible; the first by name."""
        session = naming.entities(scan).get("ses")

        def drawbacks(path: Path) -> tuple[bool, bool, str]:
            found = naming.entities(path)
            return found.get("ses") != session, "ce" in found, path.name

        return min(self.images, key=drawbacks, default=None)


def raw_run(images: list[Path], anatomy: Anatomy) -> RawRun:
    """`images` are one run's: its echoes, or the whole of it, which is then preferred."""
    by_echo = {naming.entities(path).get("echo"): path for path in sorted(images)}
    echoes, times = [by_echo[None]] if None in by_echo else list(by_echo.values()), []
    if len(echoes) > 1:
        timed = sorted((_echo_time(path, anatomy.bids_dir), path) for path in echoes)
        times, echoes = [time for time, _ in timed], [path for _, path in timed]
    bold, *later = echoes
    run = RawRun(bold, later, times, repetition_time(bold, anatomy.bids_dir), anatomy.t1w_for(bold))
    require_fetched(run.files)
    return run


def _echo_time(echo: Path, bids_dir: Path) -> float:
    for sidecar in inherited(echo, bids_dir, "bold.json"):
        if (seconds := read_json(sidecar).get("EchoTime")) is None:
            continue
        if isinstance(seconds, float) and 0 < seconds <= _LONGEST_ECHO_TIME:
            return seconds
        raise InputError(
            f"its EchoTime, {seconds!r}, is not a plausible number of seconds", sidecar
        )
    raise InputError("combining the echoes needs its EchoTime, which no JSON sidecar gives", echo)
