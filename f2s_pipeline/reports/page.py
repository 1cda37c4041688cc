"""A page made of blocks. Everything that goes into it is escaped, so text stays text."""

import base64
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from f2s_pipeline import __version__
from f2s_pipeline.io.files import write_atomically

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "data"), autoescape=True
)
_DPI = 130


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self.blocks: list[tuple[str, dict[str, Any]]] = []

    def heading(self, text: str, level: int = 2) -> None:
        self.blocks.append(("heading", {"text": text, "level": level}))

    def paragraph(self, text: str) -> None:
        self.blocks.append(("paragraph", {"text": text}))

    def callout(self, title: str, lines: Iterable[str], tone: str = "") -> None:
        """`tone` may be good or bad."""
        self.blocks.append(("callout", {"title": title, "lines": list(lines), "tone": tone}))

    def figure(self, figure: Figure, caption: str) -> None:
        figure.savefig(
            png := io.BytesIO(), format="png", dpi=_DPI, pil_kwargs={"compress_level": 3}
        )
        self.blocks.append(
            ("figure", {"png": base64.b64encode(png.getvalue()).decode(), "caption": caption})
        )

    def table(self, table: pd.DataFrame, links: Mapping[str, str] | None = None) -> None:
        """Cells of the first column link to their entry in `links`."""
        header = [str(name).replace("_", " ") for name in table.columns]
        rows = [[_cell(value) for value in row] for row in table.itertuples(index=False)]
        self.blocks.append(("table", {"header": header, "rows": rows, "links": links or {}}))

    def save(self, path: Path, fingerprint: str = "") -> Path:
        template = _TEMPLATES.get_template("page.html")
        text = template.render(
            title=self.title, blocks=self.blocks, version=__version__, fingerprint=fingerprint
        )
        return write_atomically(path, text.encode())


def _cell(value: object) -> str:
    if pd.isna(value):
        return "n/a"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
