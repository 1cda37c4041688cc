"""Nipype's SLURM and SLURMGraph plugins, made to tell the truth about each node.

On their own they break on a work folder with a space or a quote in its path, and take an old result
for that of a job that was cancelled. SLURMGraph also returns at once, whatever becomes of its jobs.
"""

import logging
import math
import os
import shlex
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from typing import Any

import networkx as nx
from nipype import Node
from nipype.pipeline.plugins import SLURMGraphPlugin, SLURMPlugin

from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import read_json, read_text
from f2s_workflows import scheduler
from f2s_workflows.interfaces import PredictConnectome
from f2s_workflows.plugins.outcomes import Report, attempt, is_done

log = logging.getLogger("f2s")
_ARGUMENTS: dict[str, Any] = {
    "sbatch_args": str,
    "gpu_sbatch_args": str,
    "template": str,
    "max_jobs": int,
    "max_tries": int,
    "retry_timeout": int,
    "jobid_re": str,
}
_LOGS = "slurm"
_VANISHED = f"its job was cancelled, or ran out of time or memory; see the work folder's {_LOGS}/"
_HEADROOM_GB = 1  # a job is killed as soon as it passes its request
_POLL_SECONDS = 1, 30  # at first, and at most


def read_arguments(path: Path) -> dict[str, Any]:
    """Nipype's plugin_args, from JSON. It would ignore a mistyped one."""
    arguments = read_json(path)
    for name, value in arguments.items():
        if name not in _ARGUMENTS:
            raise InputError(f"has the unknown key {name}; known: {', '.join(_ARGUMENTS)}", path)
        if not isinstance(value, _ARGUMENTS[name]) or (name == "max_jobs" and value < 1):
            kind = "text" if _ARGUMENTS[name] is str else "a positive whole number"
            raise InputError(f"its {name} must be {kind}, not {value!r}", path)
    if not (template := arguments.get("template", "#!")).startswith("#!"):
        arguments["template"] = read_text(path.parent / template)
    return arguments


class Requests:
    """What each node asks of SLURM. All the jobs carry one comment, by which they are found."""

    def __init__(self, plugin_args: dict[str, Any], gpu: bool = False) -> None:
        self.plugin_args, self.tag = plugin_args, f"f2s-{uuid.uuid4().hex}"
        self.complaints = Path(_LOGS, f"{self.tag}.txt")
        self.common = plugin_args.get("sbatch_args", "")
        self.of_model = plugin_args.get("gpu_sbatch_args", "--gres=gpu:1" * gpu)
        for extra in {"", self.of_model}:  # a mistake should show before any work is done
            scheduler.call("sh", "-c", f"sbatch --test-only {self.common} {extra} --wrap=true")

    def request(self, node: Node, logs: Path) -> str:
        given = f"{self.common} {self.of_model * isinstance(node.interface, PredictConnectome)}"
        memory = f"--mem={math.ceil(node.mem_gb + _HEADROOM_GB)}G" * ("--mem" not in given)
        file = shlex.quote(scheduler.log_pattern(logs, "%j_%x.log"))
        words = f"-o {file} -e {file} --cpus-per-task={node.n_procs} {memory} {given}"
        return f"{words} --kill-on-invalid-dep=yes --comment={self.tag} 2>>{self.complaints}"

    def require_accepted(self) -> None:
        """Nipype drops what sbatch says when it refuses a job."""
        if refusals := [
            line for line in self.complaints.read_text().splitlines() if "error" in line
        ]:
            raise InputError(f"SLURM refused: {refusals[0]}")

    def queued(self) -> set[str]:
        """A busy controller is asked until it answers, as the jobs may well be running."""
        while True:
            try:
                return set(scheduler.queued(self.tag))
            except InputError as error:
                log.warning("%s; it will be asked again", error)
                time.sleep(_POLL_SECONDS[1])

    @contextmanager
    def submitting(self, graph: Any) -> Iterator[None]:
        """Nipype puts paths into scripts unquoted, so it gets only relative ones of our making."""
        (work_dir,) = {Path(node.base_dir).absolute() for node in graph}
        if "[" in str(work_dir.resolve()):
            cause = "Nipype cannot find its results under a path with [ in it"
            raise InputError(f"{cause}; choose another --work-dir", work_dir)
        (logs := work_dir / _LOGS).mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("LOGNAME", "f2s")  # Nipype names jobs by it
        for node in graph:
            node.output_dir()  # which it then remembers in full
            node.base_dir = "."
            node.config["execution"]["crashdump_dir"] = _LOGS
            node.config["logging"]["log_directory"] = _LOGS
            node.plugin_args = {"sbatch_args": self.request(node, logs), "overwrite": True}
        try:
            with chdir(work_dir):
                yield
        except BaseException:
            with suppress(InputError):
                if jobs := scheduler.queued(self.tag):
                    scheduler.call("scancel", *jobs)
            raise


class Slurm(SLURMPlugin):
    """A job for each heavy node, submitted when its inputs are ready."""

    def __init__(self, report: Report, requests: Requests) -> None:
        super().__init__(plugin_args=requests.plugin_args)
        self.report, self.requests, self.failed = report, requests, set[Node]()
        self.queued, self.asked_at = set[str](), -math.inf

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        with self.requests.submitting(graph):
            try:
                super().run(graph, config, updatehash)
            except (RuntimeError, IndexError):  # as Nipype reads a job's number, and finds none
                self.requests.require_accepted()
                raise

    def _submit_job(self, node: Node, updatehash: bool = False) -> int:
        _forget(node)
        self.queued.add(str(job := super()._submit_job(node, updatehash)))
        return job

    def _is_pending(self, taskid: int) -> bool:
        """One listing serves all the jobs of a round."""
        if time.monotonic() - self.asked_at > _POLL_SECONDS[0]:
            self.queued, self.asked_at = self.requests.queued(), time.monotonic()
        return str(taskid) in self.queued

    def _report_crash(self, node: Node, result: Any = None) -> str:
        failure = "".join(result["traceback"])
        self.failed.add(node)
        self.report(node, _VANISHED if "results file does not exist" in failure else failure)
        return ""

    def _task_finished_cb(self, jobid: int, cached: bool = False) -> None:
        super()._task_finished_cb(jobid, cached)
        if self.procs[jobid] not in self.failed:  # Nipype also "finishes" a light node that failed
            self.report(self.procs[jobid], None)

    def _postrun_check(self) -> None:
        self._run_errors.clear()  # they have been reported


class SlurmGraph(SLURMGraphPlugin):
    """Submit every node that has work to do at once, wait, and then deliver the results."""

    def __init__(self, report: Report, requests: Requests) -> None:
        if shlex.quote(sys.executable) != sys.executable:
            raise InputError("SLURMGraph cannot start a Python at this path", sys.executable)
        # Without arguments, Nipype leaves this one unset and fails.
        super().__init__(plugin_args=requests.plugin_args | {"dont_resubmit_completed_jobs": False})
        self.report, self.requests = report, requests

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        order, pending = list(nx.topological_sort(graph)), set[Node]()
        for node in order:
            is_sink = node.run_without_submitting and not graph.out_degree(node)
            if not is_sink and (pending.intersection(graph.pred[node]) or not is_done(node)):
                pending.add(node)
                _forget(node)
        if pending:
            with self.requests.submitting(graph):
                super().run(graph.subgraph(pending), config, updatehash)
                self.requests.require_accepted()
                self._wait()
        failed = set[Node]()
        for node in order:
            if failed.intersection(graph.pred[node]):
                failed.add(node)
                continue
            if failure := attempt(node) if node.run_without_submitting else _failure(node):
                failed.add(node)
            self.report(node, failure)

    def _wait(self) -> None:
        start, (shortest, longest) = time.monotonic(), _POLL_SECONDS
        while self.requests.queued():
            time.sleep(min(longest, shortest + (time.monotonic() - start) / 30))


def _result_file(node: Node) -> Path:
    return Path(node.output_dir(), f"result_{node.name}.pklz")


def _forget(node: Node) -> None:
    _result_file(node).unlink(missing_ok=True)


def _failure(node: Node) -> str | None:
    if is_done(node):
        return None
    runtime = node.result.runtime if _result_file(node).exists() else None
    return getattr(runtime, "traceback", None) or _VANISHED
