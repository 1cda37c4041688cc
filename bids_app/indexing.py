"""One participant's files by their entities, and the metadata that they inherit."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from f2s_pipeline import limits, naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import Metadata, read_json, require_file

IMAGES = [".nii", ".nii.gz"]
_FOLDERS = {"anat", "dwi", "figures", "fmap", "func", "log"}


class Index:
    """One participant's files of one data type. A BIDSLayout would take 0.2 s for each."""

    def __init__(self, bids_dir: Path, participant: str, datatype: str) -> None:
        others, found = _FOLDERS - {datatype}, []
        for folder, folders, names in os.walk(bids_dir / f"sub-{participant}", followlinks=True):
            folders[:] = [name for name in folders if name not in others and name[0] != "."]
            found += [Path(folder, name) for name in names if name[0] != "."]
        self._files = sorted(found)

    def files(self, **query: Any) -> list[Path]:
        """As in pybids: a list is any of its values, None is absent, and "*" is present."""
        return [path for path in self._files if all(_has(path, *item) for item in query.items())]

    def magnitudes(self, suffix: str, filters: Metadata) -> list[Path]:
        """The images with this suffix, less the phase and other parts of complex ones."""
        images = self.files(**filters | {"suffix": suffix, "extension": IMAGES})
        return [path for path in images if naming.entities(path).get("part", "mag") == "mag"]


def _has(path: Path, entity: str, wanted: Any) -> bool:
    if isinstance(wanted, list):
        return any(_has(path, entity, one) for one in wanted)
    found = _value(path, entity)
    if wanted is None or found is None:
        return wanted is found
    if entity in ("run", "chunk"):
        return wanted == "*" or found.lstrip("0") == str(wanted).lstrip("0")
    return str(wanted) in ("*", found)


def _value(path: Path, entity: str) -> str | None:
    """From the file's own name: a folder called task-x must not leak in."""
    stem, found = naming.stem(path), naming.entities(path)
    usual = {
        "suffix": stem.rpartition("_")[2],
        "extension": path.name.removeprefix(stem),
        "session": found.get("ses"),
        "task": found.get("task"),
        "desc": found.get("desc"),
    }
    if entity in usual:
        return usual[entity]
    match = re.search(entity_patterns()[entity], f"/{path.name}")
    return match[1] if match else None


@cache
def entity_patterns() -> dict[str, str]:
    """pybids's names for the entities, which filter files use. It is slow to import."""
    import bids

    paths = bids.config.get_option("config_paths")
    return {
        entity["name"]: entity["pattern"]
        for name in ("bids", "derivatives")
        for entity in json.loads(Path(paths[name]).read_text())["entities"]
    }


def identity(path: Path, ignored: Iterable[str] = ()) -> frozenset[tuple[str, str]]:
    found = naming.entities(path)
    return frozenset(
        (key, found[key].lstrip("0") if key == "run" else found[key])
        for key in found.keys() - ignored
    )


def is_raw(image: Path) -> bool:
    return not {"desc", "space"} & set(naming.entities(image))


def require_fetched(paths: Iterable[Path | None]) -> None:
    for path in filter(None, paths):
        if not path.exists():
            require_file(path)


def inherited(image: Path, bids_dir: Path, ending: str) -> Iterator[Path]:
    """The files with this ending, such as bold.json, that apply to an image; the nearest first.

    pybids's own inheritance would mix up files that differ in an entity that it does not know.
    """
    own = identity(image)
    for folder in image.parents[: len(image.relative_to(bids_dir).parts)]:
        found = _ending_in(folder, ending, folder.stat().st_mtime_ns)
        yield from (path for path in found if identity(path) <= own)


@lru_cache(maxsize=64)
def _ending_in(folder: Path, ending: str, changed: int) -> tuple[Path, ...]:
    """The most specific first. Every run asks for the top folder, which holds every participant."""
    name = re.compile(rf"([a-z]+-[A-Za-z0-9+]+_)*{re.escape(ending)}")
    found = sorted(path for path in folder.glob(f"*{ending}") if name.fullmatch(path.name))
    return tuple(sorted(found, key=lambda path: -len(naming.entities(path))))


def repetition_time(bold: Path, bids_dir: Path) -> float | None:
    """From the nearest sidecar that gives it. Headers are too often wrong to be asked."""
    return next(filter(None, map(_timing, inherited(bold, bids_dir, "bold.json"))), None)


def _timing(sidecar: Path) -> float | None:
    metadata = read_json(sidecar)
    seconds, onsets = metadata.get("RepetitionTime"), metadata.get("VolumeTiming")
    try:
        if seconds is None and onsets:
            seconds = (onsets[-1] - onsets[0]) / (len(onsets) - 1)
        if seconds is None or 0 < float(seconds) <= limits.MAX_REPETITION_TIME:
            return seconds and float(seconds)
    except (TypeError, ValueError, ZeroDivisionError):
        pass
    raise InputError(
        f"its RepetitionTime, {seconds!r}, is not a plausible number of seconds", sidecar
    )
