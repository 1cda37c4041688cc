"""What a command does before it draws a page."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

from f2s_pipeline.io.dataset import retire


def keep_matplotlib_out_of_home(folder: Path | None = None) -> None:
    """It caches its list of fonts on import. Without a `folder`, that lasts for this command."""
    if "MPLCONFIGDIR" not in os.environ:
        if folder is None:
            atexit.register(shutil.rmtree, folder := Path(tempfile.mkdtemp(prefix="f2s-")), True)
        os.environ["MPLCONFIGDIR"] = str(folder / "matplotlib")


def draws_page(path: Path, *, wanted: bool) -> bool:
    """Get ready to draw a command's page; or else move the earlier one aside, as it is outdated."""
    if wanted:
        keep_matplotlib_out_of_home()
    else:
        retire([path], path.parent)
    return wanted
