"""Take runs through their Nipype workflows, and keep the output folder true when one fails."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from f2s_bids_app.diffusion_runs import Diffusion
from f2s_bids_app.discovery import Refusal, Run
from f2s_bids_app.indexing import is_raw
from f2s_bids_app.raw_runs import NO_T1W, RawRun
from f2s_bids_app.request import Job, images
from f2s_pipeline import naming
from f2s_pipeline.errors import InputError, Unsuitable
from f2s_pipeline.io import records
from f2s_pipeline.io.dataset import DIFFUSION, lock, retire, source_uri
from f2s_pipeline.io.files import write_atomically
from f2s_pipeline.io.images import BoldImage
from f2s_workflows.builders import init_run_wf
from f2s_workflows.dwi_builders import (
    add_connectome_sink,
    init_raw_tractography_wf,
    init_tractography_wf,
)
from f2s_workflows.interfaces import (
    ConnectomeSink,
    DerivativesSink,
    ExtractRawSeries,
    GatherConfounds,
    Realign,
    RegisterScan,
    RegisterT1w,
)
from f2s_workflows.plugins.outcomes import Report
from f2s_workflows.raw_builders import init_anat_wf, init_raw_run_wf
from f2s_workflows.settings import Settings, short_hash

from nipype import Node, Workflow  # isort: skip (f2s_workflows first turns its telemetry off)

log = logging.getLogger("f2s")
_RUNS_PER_GRAPH = 64  # Nipype's time to build a graph grows faster than the graph
_FILES_APPEAR_SECONDS = 30  # on a shared file system, after the job that wrote them has ended
_BEFORE_LABELS = (RegisterT1w, Realign, RegisterScan)
_INTERRUPTED = "it was started, and has not finished"


class Execution:
    def __init__(
        self, settings: Settings, bids_dir: Path, output_dir: Path, work_dir: Path
    ) -> None:
        self.settings, self.bids_dir = settings, bids_dir
        self.output_dir, self.work_dir = output_dir, work_dir
        self.served: dict[str, list[Job]] = {}  # by each workflow, by its name
        self.failed: set[Path] = set()
        self.failed_people: set[str] = set()
        self.done, self.atlas = 0, settings.atlas.name

    def run(self, runs: Sequence[Job], plugin: Callable[[Report], Any]) -> int:
        """Return how many of the runs were finished."""
        logging.getLogger("nipype.workflow").setLevel(logging.CRITICAL)
        for first in range(0, len(runs), _RUNS_PER_GRAPH):
            # Nipype's cache holds paths in full, so it is of no use once it has been moved.
            name = f"f2s_wf_{short_hash(self.bids_dir, self.work_dir.resolve())}"
            workflow = Workflow(name, str(self.work_dir))
            workflow.config["execution"] = {
                "create_report": False,
                "job_finished_timeout": _FILES_APPEAR_SECONDS,
            }
            for run in runs[first : first + _RUNS_PER_GRAPH]:
                self._add(run, workflow)
            workflow.run(plugin(self._report))
        return self.done

    def begin(self, run: Job | Refusal) -> None:
        """Until it is done, any earlier results are not what was asked for."""
        self._write_status(run, records.FAILED, _INTERRUPTED)

    def refuse(self, refusal: Refusal) -> None:
        log.error("%s", refusal.error)
        status = records.SKIPPED if isinstance(refusal.error, Unsuitable) else records.FAILED
        self.record(refusal, status, str(refusal.error))

    def record(self, run: Job | Refusal, status: str, reason: str = "") -> None:
        if status == records.FAILED:
            self.failed_people.update(map(self._person, images(run)))
        self._write_status(run, status, reason)

    def _write_status(self, run: Job | Refusal, status: str, reason: str) -> None:
        """For the group level. A stray copy in another's folder says nothing of the real run."""
        reason = naming.relative(reason, self.bids_dir, self.output_dir, self.work_dir)
        for image in images(run):
            if (name := naming.run(image)).startswith(f"{self._person(image)}_"):
                with suppress(OSError):  # on a full disk, the run's own error is the one to show
                    records.write_status(self.output_dir, name, self.atlas, status, reason)

    def _person(self, image: Path) -> str:
        return image.relative_to(self.bids_dir).parts[0]

    def _add(self, run: Job, workflow: Workflow) -> None:
        run_wf, inputs = self._dwi_wf(run) if isinstance(run, Diffusion) else self._bold_wf(run)
        self.served[run_wf.name], t1w = [run], inputs.pop("t1w", None)
        given = {field: value for field, value in inputs.items() if value is not None}
        run_wf.get_node("inputnode").inputs.trait_set(**given)
        workflow.add_nodes([run_wf])
        if t1w:
            anat_wf = self._anat_wf(t1w, workflow)
            self.served[anat_wf.name].append(run)
            workflow.connect(
                anat_wf, "outputnode.registration", run_wf, "inputnode.t1w_registration"
            )

    def _bold_wf(self, run: Run | RawRun) -> tuple[Workflow, dict[str, Any]]:
        sources = [source_uri(path, self.bids_dir) for path in run.files]
        build = init_raw_run_wf if isinstance(run, RawRun) else init_run_wf
        return build(self.settings, self.output_dir, self._name(run), sources), asdict(run)

    def _dwi_wf(self, scan: Diffusion) -> tuple[Workflow, dict[str, Any]]:
        name, files = (
            self._name(scan),
            {"dwi": scan.images, "bvec": scan.bvecs, "bval": scan.bvals},
        )
        inputs: dict[str, Any] = {"prefix": scan.name, "t1w": scan.t1w}
        size = sum(map(_size_gb, scan.images))
        if is_raw(scan.images[0]):
            dwi_wf = init_raw_tractography_wf(self.settings, name, scan_gb=size)
            inputs |= files
        else:
            dwi_wf = init_tractography_wf(
                self.settings, name, register=not scan.in_template, scan_gb=size
            )
            inputs |= {field: paths[0] for field, paths in files.items() if paths} | {
                "mask": scan.mask
            }
        sources = [source_uri(path, self.bids_dir, DIFFUSION) for path in scan.files]
        metadata = {"Sources": sources, "Warnings": scan.warnings}
        return add_connectome_sink(dwi_wf, self.output_dir, metadata), inputs

    def _anat_wf(self, t1w: Path, workflow: Workflow) -> Workflow:
        """One for each T1w, whatever the number of runs that it serves."""
        name = _node_name(naming.stem(t1w))
        if (anat_wf := workflow.get_node(name)) is None:
            anat_wf, self.served[name] = init_anat_wf(name), []
            anat_wf.get_node("inputnode").inputs.t1w = t1w
        return anat_wf

    def _name(self, run: Job) -> str:
        """Jobs on other atlases may share the work folder."""
        return _node_name(_title(run) + f"_{self.atlas}" * (self.atlas != naming.AAL90))

    def _report(self, node: Node, failure: str | None) -> None:
        name = node.fullname.split(".")[1]
        for run in self.served[name]:
            if run.files[0] in self.failed:  # its T1w and its own image can both be bad
                continue
            if failure:
                self.failed.add(run.files[0])
                line = self._explain(failure, run, name)
                if isinstance(node.interface, RegisterT1w):
                    line = f"{run.files[0]}: its T1w cannot be used: {line}"
                skipped = f"{Unsuitable.__module__}.{Unsuitable.__name__}: " in failure
                self.record(run, records.SKIPPED if skipped else records.FAILED, line)
                with suppress(OSError), lock(self.output_dir, run.files[0].name):
                    line += retire(self._outdated(run, node), self.output_dir)
                log.error("%s", line)
            elif isinstance(node.interface, DerivativesSink | ConnectomeSink):
                self.done += 1
                self.record(run, records.DONE)
                for caveat in self._caveats(run):
                    log.warning("%s: %s", run.files[0], caveat)
                log.info("Done: %s", _title(run))

    def _outdated(self, run: Job, failed: Node) -> list[Path]:
        """A raw run keeps the labels and the confounds that were made before it failed."""
        folder, lost = self.output_dir / naming.folder(run.files[0]), []
        if isinstance(run, Diffusion):
            return naming.existing_tractography(folder, Path(run.name), self.atlas)
        if isinstance(failed.interface, _BEFORE_LABELS):
            lost.append(folder / naming.labels(run.bold, self.atlas))
        if isinstance(failed.interface, (*_BEFORE_LABELS, ExtractRawSeries, GatherConfounds)):
            lost.append(folder / naming.confounds(run.bold, self.atlas))
        return naming.existing(folder, naming.prefix(run.bold, self.atlas)) + naming.with_sidecars(
            lost
        )

    def _caveats(self, run: Job) -> list[str]:
        if isinstance(run, Diffusion):
            return run.warnings
        if isinstance(run, RawRun):
            return [] if run.t1w else [NO_T1W]
        if run.confounds is None and self.settings.strategy != "none":
            return ["no confounds file has its entities; denoised from the image, without motion"]
        return []

    def _explain(self, failure: str, run: Job, name: str) -> str:
        """One line. Nipype keeps only the text of an interface's exception."""
        if known := re.findall(rf"{InputError.__module__}\.\w+: (.*)", failure):
            return known[-1]
        line = f"{run.files[0]}: {failure.strip().splitlines()[-1].strip()}"
        if "\n" not in failure:  # there is no traceback to keep
            return line
        with suppress(OSError):
            details = write_atomically(self.work_dir / "crashes" / f"{name}.txt", failure.encode())
            line += f" (details in {details})"
        return line


def _size_gb(path: Path) -> float:
    """In float32. The node that reads a damaged image will say so."""
    with suppress(InputError):
        image = BoldImage(path)
        return 4 * math.prod(image.shape) * image.length / 2**30
    return 0


def _title(run: Job) -> str:
    return f"{run.name}_dwi" if isinstance(run, Diffusion) else naming.prefix(run.bold, None)


def _node_name(text: str) -> str:
    return re.sub(r"[^\w-]", "--", text)  # Nipype refuses + and .
