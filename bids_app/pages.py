"""Each person's page, drawn again only when their results have changed."""

import atexit
import hashlib
import logging
import os
import shutil
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from f2s_bids_app.processes import map_in_processes
from f2s_pipeline import __version__, naming
from f2s_pipeline.io.dataset import retire
from f2s_pipeline.io.outputs import read_person

log = logging.getLogger("f2s")


def keep_matplotlib_out_of_home(folder: Path | None = None) -> None:
    """It caches its list of fonts on import. Without a `folder`, that lasts for this command."""
    if "MPLCONFIGDIR" not in os.environ:
        if folder is None:
            atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="f2s-")), True)
        os.environ["MPLCONFIGDIR"] = str(folder / "matplotlib")


def update_pages(output_dir: Path, people: Sequence[str], processes: int, *, draw: bool) -> bool:
    """Return whether all went well. Without `draw`, outdated pages are only moved aside."""
    fingerprints = {
        person: _fingerprint(output_dir, person)
        for person in people
        if draw or (output_dir / naming.page(person)).exists()
    }
    outdated = [item for item in fingerprints.items() if not _is_current(output_dir, *item)]
    failures: list[str | None] = map_in_processes(
        partial(_replace, output_dir, draw), outdated, processes
    )
    for failure in filter(None, failures):
        log.error("%s", failure)
    return not any(failures)


def _fingerprint(output_dir: Path, person: str) -> str:
    digest = hashlib.sha256(__version__.encode())
    for folder in (output_dir / person, (output_dir / naming.record(person)).parent):
        for path in sorted(folder.rglob("sub-*")):
            if path.suffix in (".tsv", ".json", ".npz"):
                digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()


def _is_current(output_dir: Path, person: str, fingerprint: str) -> bool:
    path = output_dir / naming.page(person)
    return path.is_file() and fingerprint.encode() in path.read_bytes()[:1000]


def _replace(output_dir: Path, draw: bool, item: tuple[str, str]) -> str | None:
    label, fingerprint = item
    path, failure = output_dir / naming.page(label), None
    try:
        person = read_person(output_dir, label)
        if draw and (person.bold or person.diffusion):
            from f2s_pipeline.reports.person import write_person_page

            write_person_page(person, path, fingerprint)
            return None
    except Exception as error:  # one page must not cost the others theirs
        failure = f"{path}: could not be drawn ({type(error).__name__}: {error})"
    retire([path] if path.exists() else [], output_dir)
    return failure
