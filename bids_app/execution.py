"""Take runs through their Nipype workflows, and keep the output folder true when one fails."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from f2s_bids_app.discovery import Run
from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import AAL90
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.dataset import retire, source_uri
from f2s_pipeline.io.files import write_atomically
from f2s_workflows.builders import init_run_wf
from f2s_workflows.interfaces import DerivativesSink
from f2s_workflows.interfaces.model import open_predictor
from f2s_workflows.plugin import LocalPlugin
from f2s_workflows.settings import Settings, short_hash

from nipype import Node, Workflow  # isort: skip (f2s_workflows first turns its telemetry off)

log = logging.getLogger("f2s")
_RUNS_PER_GRAPH = 64  # Nipype's time to build a graph grows faster than the graph


class Execution:
    def __init__(
        self, settings: Settings, bids_dir: Path, output_dir: Path, work_dir: Path
    ) -> None:
        self.settings, self.bids_dir = settings, bids_dir
        self.output_dir, self.work_dir = output_dir, work_dir
        self.runs: dict[str, Run] = {}
        self.done = 0

    def run(self, runs: Sequence[Run], processes: int) -> int:
        """Return how many of the runs were finished."""
        logging.getLogger("nipype.workflow").setLevel(logging.ERROR)
        plugin = LocalPlugin(processes, self._report, self._load_model)
        for first in range(0, len(runs), _RUNS_PER_GRAPH):
            workflow = Workflow(f"f2s_wf_{short_hash(self.bids_dir)}", str(self.work_dir))
            workflow.config["execution"] = {"create_report": False}
            workflow.add_nodes([self._build(run) for run in runs[first : first + _RUNS_PER_GRAPH]])
            workflow.run(plugin)
        return self.done

    def _build(self, run: Run) -> Workflow:
        name = re.sub(r"[^\w-]", "--", naming.prefix(run.bold, None))  # Nipype refuses + and .
        self.runs[name] = run
        files = filter(None, (run.bold, run.mask, run.confounds))
        sources = [source_uri(path, self.bids_dir) for path in files]
        workflow = init_run_wf(self.settings, self.output_dir, name, sources)
        inputs = {field: value for field, value in asdict(run).items() if value is not None}
        workflow.get_node("inputnode").inputs.trait_set(**inputs)
        return workflow

    def _load_model(self) -> None:
        model = self.settings.model
        open_predictor(model, self.settings.device, model.stat().st_mtime_ns)

    def _report(self, node: Node, failure: str | None) -> None:
        name = node.fullname.split(".")[1]
        run = self.runs[name]
        if failure:
            folder, prefix = (
                self.output_dir / naming.folder(run.bold),
                naming.prefix(run.bold, AAL90),
            )
            moved = retire(naming.existing(folder, prefix), self.output_dir)
            log.error("%s%s", self._explain(failure, run, name), moved)
        elif isinstance(node.interface, DerivativesSink):
            self.done += 1
            if run.confounds is None and self.settings.strategy != "none":
                note = "no confounds file has its entities; denoised from the image, without motion"
                log.warning("%s: %s", run.bold, note)
            log.info("Done: %s", naming.prefix(run.bold, None))

    def _explain(self, failure: str, run: Run, name: str) -> str:
        """One line. Nipype keeps only the text of an interface's exception."""
        if known := re.findall(rf"{InputError.__module__}\.InputError: (.*)", failure):
            return known[-1]
        line = f"{run.bold}: {failure.strip().splitlines()[-1].strip()}"
        with suppress(OSError):
            details = write_atomically(self.work_dir / "crashes" / f"{name}.txt", failure.encode())
            line += f" (details in {details})"
        return line
