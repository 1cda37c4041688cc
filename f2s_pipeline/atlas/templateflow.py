"""Atlases in TemplateFlow's folder.

Only `fetch` imports its client, which writes to the home folder and downloads whatever is missing.
"""

import gzip
import logging
import os
import tempfile
import warnings
import zlib
from pathlib import Path

from platformdirs import user_cache_dir

from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import SPACES
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.atlases import AtlasFiles
from f2s_pipeline.io.files import write_atomically

log = logging.getLogger("f2s")


def home() -> Path:
    return Path(os.environ.get("TEMPLATEFLOW_HOME", user_cache_dir("templateflow"))).absolute()


def find(name: str, space: str | None = None) -> AtlasFiles:
    """An atlas that has been fetched, by a name such as Schaefer2018_desc-100Parcels7Networks."""
    advice = f"run `f2s fetch {name}{f' --space {space}' * bool(space)}` where there is a network"
    if not _listed("dseg.nii.gz"):
        raise InputError(
            f"{name} is not AAL90 or the path of a NIfTI file, and {home()} (TEMPLATEFLOW_HOME) "
            f"has no atlases. If it is TemplateFlow's, {advice}"
        )
    image = _choose(name, space)
    if not _is_whole(image):
        raise InputError(f"has not been fetched, or only in part; {advice}", image)
    return AtlasFiles(image, _table(image))


def fetch(name: str, space: str | None = None) -> AtlasFiles:
    """Download an atlas unless it is whole already, and check it."""
    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        from templateflow.client import TemplateFlowClient

    TemplateFlowClient(home()).cache.update(local=True, overwrite=False, silent=True)  # the list
    if not _is_whole(image := _choose(name, space)):
        if image.is_symlink():
            raise InputError("is kept by DataLad; use `datalad get` on it", image)
        # The client takes any file that is not empty for complete, so it gets a folder of its own.
        with tempfile.TemporaryDirectory() as scratch:
            draft = write_atomically(Path(scratch, image.relative_to(home())), b"")
            try:
                TemplateFlowClient(scratch, use_datalad=False).get(naming.entities(image)["tpl"])
            except (OSError, RuntimeError) as error:
                raise InputError(f"could not be downloaded ({error})", image) from error
            if not _is_whole(draft):
                raise InputError("what was downloaded is damaged; try again", image)
            write_atomically(image, draft.read_bytes())
    return find(name, space)


def _listed(ending: str) -> list[Path]:
    """The atlases' files in the adult MNI152 spaces, the most usual space first."""
    folders = (home() / f"tpl-{space}" for space in SPACES)
    return [path for folder in folders for path in sorted(folder.glob(f"*_atlas-*_{ending}"))]


def _title(image: Path) -> str:
    found = naming.entities(image)
    return found["atlas"] + (f"_desc-{found['desc']}" if "desc" in found else "")


def _choose(name: str, space: str | None) -> Path:
    """At 2 mm if there is a choice. The name that results carry will do as well as the title."""
    images, wanted = _listed("dseg.nii.gz"), name.removeprefix("atlas-").casefold()
    versions = [
        image
        for image in images
        if wanted in (_title(image).casefold(), naming.atlas_label(image).casefold())
    ]
    if not versions:
        family = wanted.split("_")[0]
        kin = sorted({t for t in map(_title, images) if t.casefold().split("_")[0] == family})
        if not kin and any(f"atlas-{family}_" in p.name.casefold() for p in _listed("probseg.*")):
            raise InputError(f"{name} is probabilistic, and f2s needs one label for each voxel")
        others = kin or sorted({naming.entities(image)["atlas"] for image in images})
        cause = f"TemplateFlow has no atlas {name} in an adult MNI152 space"
        raise InputError(f"{cause}; it has {some(others, 20)}")

    def drawbacks(image: Path) -> tuple[bool, bool]:
        found = naming.entities(image)
        return found["tpl"] != space, found.get("res", "").lstrip("0") != "2"

    return min(versions, key=drawbacks)


def _table(image: Path) -> Path | None:
    """Some atlases have a table in one space only, and some have none that fits."""
    found = naming.entities(image)
    tables = sorted(_listed("dseg.tsv"), key=lambda table: table.parent != image.parent)
    for table in tables:
        own = naming.entities(table)
        if own["atlas"] == found["atlas"] and own.get("desc") in (None, found.get("desc")):
            try:
                AtlasFiles(image, table).read()
                return table
            except InputError as error:
                log.warning("%s", error)
    return None


def _is_whole(image: Path) -> bool:
    """By gzip's length and checksum, as TemplateFlow publishes none of its own."""
    try:
        return bool(gzip.decompress(image.read_bytes()))
    except (FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error):
        return False
