"""From what a user calls an atlas to its files."""

import logging
from pathlib import Path

from f2s_pipeline import naming
from f2s_pipeline.atlas import templateflow
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.atlases import AAL90_FILES, AtlasFiles
from f2s_pipeline.io.files import require_file

log = logging.getLogger("f2s")


def find_atlas(
    choice: str | Path | AtlasFiles = naming.AAL90,
    table: Path | str | None = None,
    space: str | None = None,
) -> AtlasFiles:
    """`choice` is AAL90, a NIfTI file, or an atlas of TemplateFlow, in `space` if it is there."""
    if isinstance(choice, AtlasFiles):
        return choice
    if str(choice).casefold() == naming.AAL90.casefold():
        if table:
            raise InputError(f"{naming.AAL90} has its own names, and takes no table", table)
        return AAL90_FILES
    if str(choice).lower().endswith((".nii", ".nii.gz")):
        require_file(image := Path(choice).absolute())
        beside = (image.with_name(naming.stem(image) + ending) for ending in (".tsv", ".csv"))
        files = AtlasFiles(image, next(filter(Path.exists, beside), None))
    elif Path(choice).suffix or len(Path(choice).parts) > 1:
        raise InputError("an atlas's image must be a .nii or .nii.gz file", choice)
    else:
        files = templateflow.find(str(choice), space)
    if table:
        require_file(table := Path(table).absolute())
        files = AtlasFiles(files.image, table)
    if files.name.casefold() == naming.AAL90.casefold():
        raise InputError("its results would pass for the packaged AAL90's; rename it", files.image)
    if not files.table:
        log.warning("%s: it has no table of names, so its regions are numbered", files.image)
    return files
