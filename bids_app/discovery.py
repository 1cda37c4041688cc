"""Find preprocessed runs, and the files that go with them."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import bids
from bids.layout import BIDSLayout, BIDSLayoutIndexer, Query

from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import SPACES
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.files import Metadata, read_json, require_file

_IMAGES = [".nii", ".nii.gz"]
_GRID = ("space", "cohort", "res")
_NOT_THE_RUN = (*_GRID, "desc", "echo", "part")
_NOT_FUNCTIONAL = re.compile(r"^(/ses-[^/]+)?/(anat|dwi|fmap|figures|log)$")
_LONGEST_REPETITION_TIME = 30


@dataclass(frozen=True)
class Run:
    bold: Path
    mask: Path | None
    confounds: Path | None
    repetition_time: float | None


@dataclass(frozen=True)
class Refusal:
    """A run that cannot be used."""

    error: InputError


def list_participants(bids_dir: Path, wanted: Sequence[str] | None) -> list[str]:
    if not bids_dir.is_dir():
        raise InputError("no such folder", bids_dir)
    if wanted:
        if absent := [label for label in wanted if not (bids_dir / f"sub-{label}").is_dir()]:
            raise InputError(f"has no participant {some(absent)}", bids_dir)
        return sorted(set(wanted))
    folders = (path for path in bids_dir.glob("sub-*") if path.is_dir())
    found = sorted(
        path.name[4:] for path in folders if re.fullmatch("sub-[A-Za-z0-9+]+", path.name)
    )
    if not found:
        raise InputError("has no sub-* folders, so it is not a BIDS dataset", bids_dir)
    return found


def read_filters(path: Path) -> Metadata:
    """The "bold" query of a filter file as fMRIPrep takes it: null is absent, and "*" is any."""
    query = read_json(path).get("bold")
    if not isinstance(query, dict):
        raise InputError('must have an object under the key "bold"', path)
    known = [entity["name"] for entity in _config()["entities"]]
    if unknown := set(query) - {*known, "datatype"}:
        raise InputError(
            f"has unknown entities ({some(unknown)}); pybids knows {some(known, 20)}", path
        )

    def meaning(value: Any) -> Any:
        if isinstance(value, list):
            return [meaning(one) for one in value]
        return Query.NONE if value is None else Query.ANY if value == "*" else value

    return {key: meaning(value) for key, value in query.items() if key != "datatype"}


def find_runs(
    bids_dir: Path, participant: str, filters: Metadata, space: str | None
) -> Iterator[Run | Refusal]:
    """One result per acquisition. Only this participant's folder is indexed."""
    indexer = BIDSLayoutIndexer(ignore=[_NOT_FUNCTIONAL], index_metadata=False)
    layout = BIDSLayout(
        bids_dir / f"sub-{participant}", validate=False, config=[_config()], indexer=indexer
    )

    def files(**query: Any) -> list[Path]:
        return [Path(name) for name in layout.get(return_type="filename", **query)]

    masks = files(suffix="mask", extension=_IMAGES)
    masks = [mask for mask in masks if "brain" in map(naming.entities(mask).get, ("desc", "label"))]
    tables = files(suffix=["timeseries", "regressors"], desc="confounds", extension=".tsv")
    versions = defaultdict(list)
    for bold in files(**filters | {"suffix": "bold", "extension": _IMAGES}):
        found = naming.entities(bold)
        if found.get("part", "mag") == "mag" and {"desc", "space"} & set(found):
            versions[_identity(bold, _NOT_THE_RUN)].append(bold)
    for candidates in versions.values():
        try:
            bold = _choose(candidates, [space] if space else SPACES)
            if bold.parent != bids_dir / naming.folder(bold):
                raise InputError(f"is not in {naming.folder(bold)}, where its name puts it", bold)
            mask = _companion(bold, masks, ("desc", "label", "part"))
            confounds = _companion(bold, tables, _NOT_THE_RUN)
            for path in filter(None, (bold, mask, confounds)):
                if not path.exists():
                    require_file(path)
            yield Run(bold, mask, confounds, _repetition_time(bold, bids_dir))
        except InputError as error:
            yield Refusal(error)


@cache
def _config() -> Metadata:
    """pybids's entities, held to the file's own name: a folder called task-x must not leak in."""
    paths = bids.config.get_option("config_paths")
    entities = [
        entity | {"pattern": entity["pattern"] + r"(?=[^/\\]*$)"}
        for name in ("bids", "derivatives")
        for entity in json.loads(Path(paths[name]).read_text())["entities"]
        if entity["name"] != "datatype"
    ]
    return {"name": "f2s", "entities": entities}


def _identity(path: Path, ignored: Iterable[str]) -> frozenset[tuple[str, str]]:
    found = naming.entities(path)
    return frozenset(
        (key, found[key].lstrip("0") if key == "run" else found[key])
        for key in found.keys() - ignored
    )


def _choose(versions: list[Path], spaces: Sequence[str]) -> Path:
    """Of one run's images, the one in the most usual space, at 2 mm if there is a choice."""
    found = {path: naming.entities(path) for path in versions}
    whole = [path for path in versions if "echo" not in found[path]]
    if not whole:
        raise InputError(
            "this run has only single echoes; f2s needs their combination", versions[0]
        )
    plain = [path for path in whole if found[path].get("desc", "preproc") == "preproc"]
    if not plain:
        raise InputError("this run has no desc-preproc image", whole[0])
    usable = [path for path in plain if found[path].get("space") in spaces]
    if not usable:
        present = sorted({found[path].get("space", "native") for path in plain})
        cause = f"this run is only in space {', '.join(present)}; accepted: {', '.join(spaces)}"
        raise InputError(cause, plain[0])
    return min(
        usable,
        key=lambda path: (
            spaces.index(found[path]["space"]),
            found[path].get("res", "").lstrip("0") != "2",
            "desc" not in found[path],
            path.name,
        ),
    )


def _companion(bold: Path, candidates: list[Path], ignored: Sequence[str]) -> Path | None:
    """The file with the run's entities; failing that, with all but its resolution."""
    for loose in (ignored, (*ignored, "res")):
        for path in sorted(candidates, reverse=True):  # _timeseries before the older _regressors
            if _identity(path, loose) == _identity(bold, loose):
                return path
    return None


def _repetition_time(bold: Path, bids_dir: Path) -> float | None:
    """From the nearest sidecar that gives it. Headers are too often wrong to be asked.

    pybids's own inheritance would mix up files that differ in an entity that it does not know.
    """
    own = _identity(bold, ())
    for folder in bold.parents[: len(bold.relative_to(bids_dir).parts)]:
        sidecars = [path for path in folder.glob("*bold.json") if _identity(path, ()) <= own]
        sidecars = [path for path in sidecars if not path.name.startswith(".")]
        for sidecar in sorted(sidecars, key=lambda path: -len(naming.entities(path))):
            if (seconds := _timing(sidecar)) is not None:
                return seconds
    return None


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
