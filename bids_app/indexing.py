"""One participant's files by their entities, and the metadata that they inherit."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import bids
from bids.layout import BIDSLayout, BIDSLayoutIndexer

from f2s_pipeline import naming
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import Metadata, read_json, require_file

IMAGES = [".nii", ".nii.gz"]
_FOLDERS = {"anat", "dwi", "figures", "fmap", "func", "log"}
_LONGEST_REPETITION_TIME = 30


class Index:
    """Only one participant's folders of one data type are read."""

    def __init__(self, bids_dir: Path, participant: str, datatype: str) -> None:
        others = re.compile(rf"^(/ses-[^/]+)?/({'|'.join(sorted(_FOLDERS - {datatype}))})$")
        indexer = BIDSLayoutIndexer(ignore=[others], index_metadata=False)
        self._layout = BIDSLayout(
            bids_dir / f"sub-{participant}", validate=False, config=[config()], indexer=indexer
        )

    def files(self, **query: Any) -> list[Path]:
        return [Path(name) for name in self._layout.get(return_type="filename", **query)]

    def magnitudes(self, suffix: str, filters: Metadata) -> list[Path]:
        """The images with this suffix, less the phase and other parts of complex ones."""
        images = self.files(**filters | {"suffix": suffix, "extension": IMAGES})
        return [path for path in images if naming.entities(path).get("part", "mag") == "mag"]


@cache
def config() -> Metadata:
    """pybids's entities, held to the file's own name: a folder called task-x must not leak in."""
    paths = bids.config.get_option("config_paths")
    entities = [
        entity | {"pattern": entity["pattern"] + r"(?=[^/\\]*$)"}
        for name in ("bids", "derivatives")
        for entity in json.loads(Path(paths[name]).read_text())["entities"]
        if entity["name"] != "datatype"
    ]
    return {"name": "f2s", "entities": entities}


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
        found = [path for path in folder.glob(f"*{ending}") if identity(path) <= own]
        found = [path for path in found if not path.name.startswith(".")]
        yield from sorted(found, key=lambda path: -len(naming.entities(path)))


def repetition_time(bold: Path, bids_dir: Path) -> float | None:
    """From the nearest sidecar that gives it. Headers are too often wrong to be asked."""
    return next(filter(None, map(_timing, inherited(bold, bids_dir, "bold.json"))), None)


def _timing(sidecar: Path) -> float | None:
    metadata = read_json(sidecar)
    seconds, onsets = metadata.get("RepetitionTime"), metadata.get("VolumeTiming")
    try:
        if seconds is None and onsets:
            seconds = (onsets[-1] - onsets[0]) / (len(onsets) - 1)
        if seconds is None or 0 < float(seconds) <= _LONGEST_REPETITION_TIME:
            return seconds and float(seconds)
    except (TypeError, ValueError, ZeroDivisionError):
        pass
    raise InputError(
        f"its RepetitionTime, {seconds!r}, is not a plausible number of seconds", sidecar
    )
