"""Find runs, and the files that go with them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

from f2s_bids_app.indexing import (
    IMAGES,
    Index,
    entity_patterns,
    identity,
    is_raw,
    repetition_time,
    require_fetched,
)
from f2s_bids_app.raw_runs import Anatomy, RawRun, raw_run
from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import SPACES
from f2s_pipeline.errors import InputError, Unsuitable, some
from f2s_pipeline.io.files import Metadata, read_json

_QUERIES = ("bold", "dwi", "t1w")


@dataclass(frozen=True)
class Run:
    bold: Path
    mask: Path | None
    confounds: Path | None
    repetition_time: float | None

    @property
    def files(self) -> list[Path]:
        return list(filter(None, (self.bold, self.mask, self.confounds)))


@dataclass(frozen=True)
class Refusal:
    """A run that cannot be used."""

    error: InputError
    images: Sequence[Path] = ()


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


def read_filters(path: Path, kind: str = "bold") -> Metadata:
    """One query of a filter file as fMRIPrep takes it: null is absent, and "*" is any."""
    queries = read_json(path)
    if not queries.keys() & _QUERIES or not isinstance(query := queries.get(kind, {}), dict):
        keys = " or ".join(f'"{key}"' for key in _QUERIES)
        raise InputError(f"must have an object under the key {keys}", path)
    known = entity_patterns()
    if unknown := set(query) - set(known):
        raise InputError(
            f"has unknown entities ({some(unknown)}); pybids knows {some(known, 20)}", path
        )
    return {key: value for key, value in query.items() if key != "datatype"}


def find_runs(
    bids_dir: Path,
    participant: str,
    filters: Metadata,
    space: str | None,
    t1w_filters: Metadata | None = None,
) -> Iterator[Run | RawRun | Refusal]:
    """One result per acquisition. Its own names tell whether it is raw or preprocessed."""
    index, anatomy = (
        Index(bids_dir, participant, "func"),
        Anatomy(bids_dir, participant, t1w_filters),
    )
    masks = index.files(suffix="mask", extension=IMAGES)
    masks = [mask for mask in masks if "brain" in map(naming.entities(mask).get, ("desc", "label"))]
    tables = index.files(suffix=["timeseries", "regressors"], desc="confounds", extension=".tsv")

    def preprocessed(candidates: list[Path]) -> Run:
        bold = _choose(candidates, [space] if space else SPACES)
        mask = companion(bold, masks, ("desc", "label", "part"))
        confounds = companion(bold, tables, naming.OF_ONE_IMAGE)
        require_fetched([bold, mask, confounds])
        return Run(bold, mask, confounds, repetition_time(bold, bids_dir))

    versions = defaultdict(list)
    for bold in index.magnitudes("bold", filters):
        versions[identity(bold, naming.OF_ONE_IMAGE)].append(bold)
    for images in versions.values():
        raw, derived = list(filter(is_raw, images)), list(filterfalse(is_raw, images))
        try:
            in_template = any(naming.entities(path).get("space") in SPACES for path in derived)
            run = raw_run(raw, anatomy) if raw and not in_template else preprocessed(derived)
            require_in_place(run.bold, bids_dir)
            yield run
        except InputError as error:
            yield Refusal(error, images)


def require_in_place(image: Path, bids_dir: Path) -> None:
    if image.parent != bids_dir / (folder := naming.folder(image)):
        raise InputError(f"is not in {folder}, where its name puts it", image)


def _choose(versions: list[Path], spaces: Sequence[str]) -> Path:
    """Of one run's images, the one in the most usual space, at 2 mm if there is a choice."""
    found = {path: naming.entities(path) for path in versions}
    whole = [path for path in versions if "echo" not in found[path]]
    if not whole:
        raise Unsuitable(
            "this run has only single echoes; f2s needs their combination", versions[0]
        )
    plain = [path for path in whole if found[path].get("desc", "preproc") == "preproc"]
    if not plain:
        raise Unsuitable("this run has no desc-preproc image", whole[0])
    usable = [path for path in plain if found[path].get("space") in spaces]
    if not usable:
        present = sorted({found[path].get("space", "native") for path in plain})
        cause = f"this run is only in space {', '.join(present)}; accepted: {', '.join(spaces)}"
        raise Unsuitable(cause, plain[0])
    return min(
        usable,
        key=lambda path: (
            spaces.index(found[path]["space"]),
            found[path].get("res", "").lstrip("0") != "2",
            "desc" not in found[path],
            path.name,
        ),
    )


def companion(image: Path, candidates: list[Path], ignored: Sequence[str]) -> Path | None:
    """The file with the run's entities; failing that, with all but its resolution."""
    for loose in (ignored, (*ignored, "res")):
        for path in sorted(candidates, reverse=True):  # _timeseries before the older _regressors
            if identity(path, loose) == identity(image, loose):
                return path
    return None
