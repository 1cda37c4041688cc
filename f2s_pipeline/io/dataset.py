"""The files at the top of an output dataset."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
from filelock import FileLock

from f2s_pipeline import __version__, naming
from f2s_pipeline.atlas import packaged
from f2s_pipeline.atlas.packaged import Atlas
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.atlases import AAL90_FILES, AtlasFiles
from f2s_pipeline.io.files import Metadata, read_json, write_atomically, write_json

DESCRIPTION = "dataset_description.json"
BIDS_VERSION = "1.11.0"
# The links to the datasets of the fMRI and of the DWI, which may be two: fMRIPrep's and QSIPrep's.
SOURCE, DIFFUSION = "source", "diffusion"

_README = """\
# Structural connectomes predicted by f2s

In func/, the matrices whose description ends in SC were predicted from fMRI with DiffGAN-F2S
(arXiv 2309.16205). They measure no white matter. The JSON sidecar of each says which model made it,
and how that model scored beside its cohort's mean connectome on people it had not seen.
Any matrices in dwi/ come from diffusion tractography.
"""


def source_uri(path: Path, bids_dir: Path, link: str = SOURCE) -> str:
    return f"bids:{link}:{path.relative_to(bids_dir).as_posix()}"


def describe_dataset(output_dir: Path, bids_dir: Path, links: Sequence[str] = (SOURCE,)) -> None:
    """Make `output_dir` a BIDS derivative, unless it is another tool's. Users' edits are kept."""
    _description(output_dir, bids_dir, links)  # so that a refused folder gets no lock file
    with lock(output_dir):
        _describe(output_dir, bids_dir, links)


def _description(output_dir: Path, bids_dir: Path, links: Sequence[str]) -> Metadata:
    if not (output_dir / DESCRIPTION).exists():
        return {"Name": "f2s", "BIDSVersion": BIDS_VERSION, "DatasetType": "derivative"}
    _require_ours(description := read_json(output_dir / DESCRIPTION), output_dir, bids_dir, links)
    return description


def _describe(output_dir: Path, bids_dir: Path, links: Sequence[str]) -> None:
    path, description = output_dir / DESCRIPTION, _description(output_dir, bids_dir, links)
    source = os.path.relpath(bids_dir.resolve(), output_dir.resolve())  # no local path is published
    linked = description.get("DatasetLinks", {}) | dict.fromkeys(links, source)
    write_json(
        path,
        description
        | {
            "GeneratedBy": [{"Name": "f2s", "Version": __version__}],
            "SourceDatasets": [{"URL": f"bids:{link}:"} for link in linked],
            "DatasetLinks": linked,
        },
    )
    for name, text in {
        ".bidsignore": "\n".join([*naming.BIDSIGNORE, ""]),
        "README": _README,
    }.items():
        if not any(output_dir.glob(f"{name}*")):
            write_atomically(output_dir / name, text.encode())


def describe_atlas(output_dir: Path, files: AtlasFiles, atlas: Atlas) -> None:
    """Write the atlas's table and description, unless results there mean another by its name."""
    if files == AAL90_FILES:
        for file in (packaged.AAL90_TABLE, packaged.AAL90_DESCRIPTION):
            write_atomically(output_dir / file.name, file.read_bytes())
        return
    path = output_dir / f"atlas-{atlas.name}_description.json"
    about = read_json(path) if path.exists() else {}
    if about.get("RegionsSHA256", atlas.checksum) != atlas.checksum and any(
        naming.find(output_dir, kind, f"atlas-{atlas.name}_*") for kind in ("func", "dwi")
    ):
        cause = f"differs from the atlas {atlas.name} in {output_dir}, in its labels or their names"
        raise InputError(f"{cause}; rename it, or choose another folder", files.image)
    usual = {"Name": atlas.name, "License": "That of its source", "Species": "homo sapiens"}
    origin = f"From {files.image.name}, numbered from 1 and applied by world coordinates."
    write_json(path, usual | about | {"Description": origin, "RegionsSHA256": atlas.checksum})
    table = pd.DataFrame({"name": atlas.regions}, range(1, len(atlas.regions) + 1))
    text = table.to_csv(sep="\t", index_label="index", lineterminator="\n")
    write_atomically(output_dir / f"atlas-{atlas.name}_dseg.tsv", text.encode())


def linked_datasets(dataset: Path) -> list[Path]:
    return list(_links(dataset).values())


def _links(dataset: Path) -> dict[str, Path]:
    description = read_json(dataset / DESCRIPTION) if (dataset / DESCRIPTION).is_file() else {}
    links = description.get("DatasetLinks")
    places = links.items() if isinstance(links, dict) else ()
    return {
        link: (dataset / unquote(str(place).removeprefix("file://"))).resolve()
        for link, place in places
    }


def removed_runs(output_dir: Path, runs: Iterable[str]) -> set[str]:
    """Those of the runs that have been taken out of their folder in the source, and others not.

    A folder with no images left may only have been cleared to save space.
    """
    links, removed = _links(output_dir), set()
    for run in runs:
        suffix = run.rpartition("_")[2]
        if source := links.get(DIFFUSION if suffix == "dwi" else SOURCE):
            images = (source / naming.folder(Path(run))).glob(f"sub-*_{suffix}.nii*")
            if (present := set(map(naming.run, images))) and run not in present:
                removed.add(run)
    return removed


def require_results_of(output_dir: Path, bids_dir: Path) -> None:
    if not bids_dir.is_dir():
        raise InputError("no such folder", bids_dir)
    if not (output_dir / DESCRIPTION).is_file():
        raise InputError("holds no results of f2s; run the participant level first", output_dir)
    description = read_json(output_dir / DESCRIPTION)
    _require_ours(description, output_dir, bids_dir, ())
    if bids_dir.resolve() not in linked_datasets(output_dir):
        _require_ours(description, output_dir, bids_dir, list(description["DatasetLinks"]))


def _require_ours(
    description: Metadata, output_dir: Path, bids_dir: Path, links: Sequence[str]
) -> None:
    match description:
        case {"GeneratedBy": [{"Name": "f2s"}, *_], "DatasetLinks": {**linked}}:
            for earlier in ((output_dir / str(linked.get(link))).resolve() for link in links):
                # A source that is gone has been moved, or is mounted elsewhere.
                if any(earlier.glob("sub-*")) and not earlier.samefile(bids_dir):
                    cause = f"holds the results of another dataset, {earlier}"
                    raise InputError(f"{cause}; choose another folder", output_dir)
        case _:
            cause = "holds a dataset that f2s did not write; choose another folder"
            raise InputError(cause, output_dir)


def lock(output_dir: Path, person: str = "dataset") -> FileLock:
    """Held by the one job that changes a person's files, or those at the top."""
    return FileLock(output_dir / naming.record(person).with_name(".lock"))


def retire(stale: Iterable[Path], output_dir: Path, what: str = "results") -> str:
    """Move those of these outdated files that exist aside, and return words that say so."""
    shelf, found = output_dir / ".superseded", list(filter(Path.exists, stale))
    for path in found:
        shelf.mkdir(exist_ok=True)
        path.replace(shelf / path.name)
    return f"; its earlier {what} were moved to {shelf}" if found else ""
