"""Each person's page, drawn again only when their results have changed."""

import hashlib
import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from f2s_bids_app.processes import map_in_processes
from f2s_bids_app.request import Request
from f2s_pipeline import __version__, naming
from f2s_pipeline.io.dataset import lock, retire
from f2s_pipeline.io.outputs import read_person
from f2s_workflows.workers import KILLED

log = logging.getLogger("f2s")
_PAGE_GB = 0.5


def update_pages(request: Request, cpus: int, memory_gb: float) -> set[str]:
    """Return whose page could not be drawn. Without reports, outdated pages are moved aside."""
    atlas, output_dir = request.settings.atlas.name, request.output_dir
    pages = [_Page(output_dir, person, atlas) for person in request.found]
    outdated = [p for p in pages if (request.reports or p.path.exists()) and not p.is_current()]
    failures = map_in_processes(
        partial(_Page.replace, draw=request.reports),
        outdated,
        min(cpus, int(memory_gb / _PAGE_GB) - 1),
        if_killed=lambda page: page.give_up(KILLED),
    )
    undrawn = {
        page.person: failure for page, failure in zip(outdated, failures, strict=True) if failure
    }
    for failure in undrawn.values():
        log.error("%s", failure)
    return set(undrawn)


@dataclass(frozen=True)
class _Page:
    output_dir: Path
    person: str
    atlas: str

    @property
    def path(self) -> Path:
        return self.output_dir / naming.page(self.person, self.atlas)

    def is_current(self) -> bool:
        with lock(self.output_dir, self.person):
            return (
                self.path.is_file()
                and self._fingerprint().encode() in self.path.read_bytes()[:1000]
            )

    def replace(self, draw: bool) -> str | None:
        """Return what went wrong, if anything. Another job may be at other runs of this person."""
        try:
            with lock(self.output_dir, self.person):
                results = read_person(self.output_dir, self.person, self.atlas)
                if draw and (results.bold or results.diffusion):
                    from f2s_pipeline.reports.person import write_person_page

                    write_person_page(results, self.path, self._fingerprint())
                else:
                    retire([self.path], self.output_dir)
        except Exception as error:  # one page must not cost the others theirs
            return self.give_up(f"{type(error).__name__}: {error}")
        return None

    def give_up(self, cause: str) -> str | None:
        retire([self.path], self.output_dir)
        return f"{self.path}: could not be drawn ({cause})"

    def _fingerprint(self) -> str:
        output_dir, person, own = self.output_dir, self.person, f"sub-*_atlas-{self.atlas}_*"
        paths = [
            *(output_dir / person).rglob(own),
            *(output_dir / naming.record(person)).parent.glob(own),
            *(output_dir / naming.statuses(person, self.atlas)).glob("*.json"),
        ]
        digest = hashlib.sha256(__version__.encode())
        for path in sorted(paths):
            if path.suffix in (".tsv", ".json", ".npz"):
                digest.update(path.name.encode() + path.read_bytes())
        return digest.hexdigest()
