"""The files at the top of an output dataset."""

import os
from collections.abc import Sequence
from pathlib import Path

from f2s_pipeline import __version__, naming
from f2s_pipeline.atlas import packaged
from f2s_pipeline.errors import InputError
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
    path = output_dir / DESCRIPTION
    description: Metadata = {
        "Name": "f2s",
        "BIDSVersion": BIDS_VERSION,
        "DatasetType": "derivative",
    }
    if path.exists():
        description = read_json(path)
        _require_ours(description, output_dir, bids_dir, links)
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
    for file in (packaged.AAL90_TABLE, packaged.AAL90_DESCRIPTION):
        write_atomically(output_dir / file.name, file.read_bytes())


def require_results_of(output_dir: Path, bids_dir: Path) -> None:
    if not bids_dir.is_dir():
        raise InputError("no such folder", bids_dir)
    if not (output_dir / DESCRIPTION).is_file():
        raise InputError("holds no results of f2s; run the participant level first", output_dir)
    description = read_json(output_dir / DESCRIPTION)
    _require_ours(description, output_dir, bids_dir, ())
    links = description["DatasetLinks"]
    if not any((output_dir / str(link)).resolve() == bids_dir.resolve() for link in links.values()):
        _require_ours(description, output_dir, bids_dir, list(links))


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


def retire(stale: list[Path], output_dir: Path) -> str:
    """Move a failed run's partial or outdated files aside, and return words that say so."""
    shelf = output_dir / ".superseded"
    for path in stale:
        shelf.mkdir(exist_ok=True)
        path.replace(shelf / path.name)
    return f"; its earlier results were moved to {shelf}" if stale else ""
