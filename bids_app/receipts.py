"""Proof that a person needs no more work, which can be checked without building their workflow."""

import hashlib

from f2s_bids_app.discovery import Refusal
from f2s_bids_app.request import Job, Request, images
from f2s_pipeline import naming
from f2s_pipeline.io import records
from f2s_pipeline.io.files import write_atomically
from f2s_workflows.settings import short_hash


class Receipt:
    """Its name stands for the options and the inputs, and its content for the results."""

    def __init__(self, request: Request, person: str) -> None:
        self.request, self.person, settings = request, person, request.settings
        asked = short_hash(
            (settings.model_checksum, settings.parcellation.checksum, settings.strategy),
            (settings.samples, settings.seed),
            (settings.tracking, settings.streamlines, settings.save_tractogram),
            [self._describe(one) for one in request.found[person]],
        )
        folder = request.output_dir / naming.statuses(person, settings.atlas.name)
        self.name = f"{person}_finished-{asked}"
        self.path = folder / self.name

    def write(self) -> None:
        write_atomically(self.path, self._results())

    def holds(self, *, pages: bool) -> bool:
        request, atlas = self.request, self.request.settings.atlas.name
        if not (self.path.is_file() and self.path.read_bytes() == self._results()):
            return False
        recorded = records.read_statuses(request.output_dir, self.person, atlas)
        runs = {naming.run(image) for one in request.found[self.person] for image in images(one)}
        statuses = {status for run, (status, _) in recorded.items() if run in runs}
        has_page = (request.output_dir / naming.page(self.person, atlas)).exists()
        needs_page = pages and records.DONE in statuses
        return records.FAILED not in statuses and (has_page or not needs_page)

    @staticmethod
    def _describe(one: Job | Refusal) -> object:
        """The same wherever the dataset is mounted. Timings may be inherited."""
        files = list(one.images) if isinstance(one, Refusal) else one.files
        return [getattr(one, name, None) for name in ("repetition_time", "echo_times")], [
            (path.name, path.stat().st_size, path.stat().st_mtime_ns)
            for path in naming.with_sidecars(files)
        ]

    def _results(self) -> bytes:
        """Sidecars hold the settings; reading every table would be slow."""
        digest, pattern = hashlib.sha256(), f"sub-*_atlas-{self.request.settings.atlas.name}_*"
        for path in sorted((self.request.output_dir / self.person).rglob(pattern)):
            about = path.read_bytes() if path.suffix == ".json" else b"%d" % path.stat().st_size
            digest.update(path.name.encode() + about)
        return digest.hexdigest().encode()
