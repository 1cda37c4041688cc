"""Run a workflow on this machine, without MultiProc's polling, and survive failed nodes."""

import multiprocessing
import sys
import traceback
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from filelock import FileLock
from nipype import Node
from nipype.pipeline.plugins.base import PluginBase

from f2s_workflows.interfaces import PredictConnectome

_PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


class LocalPlugin(PluginBase):
    """Heavy nodes get a process each, up to `processes` at once; the rest run in this one.

    That includes the model, so torch is loaded once and only one process holds the GPU.
    `report` gets each node that ends, with None or its traceback; what depends on a failed node
    is not run. `warm_up` is called once, while the first heavy nodes are at work.
    """

    def __init__(
        self,
        processes: int,
        report: Callable[[Node, str | None], None],
        warm_up: Callable[[], object] | None = None,
    ) -> None:
        super().__init__()
        self.processes, self.report, self.warm_up = processes, report, warm_up

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        blockers = dict(graph.in_degree)
        here: deque[Node] = deque()
        apart: deque[Node] = deque()
        running: dict[Any, tuple[Node, Any]] = {}

        def release(node: Node) -> None:
            if node.run_without_submitting or isinstance(node.interface, PredictConnectome):
                here.appendleft(node)  # finish one run before starting on the next
            else:
                (here if _is_done(node) else apart).append(node)

        def finish(node: Node, failure: str | None) -> None:
            self.report(node, failure)
            for successor in () if failure else graph.successors(node):
                blockers[successor] -= 1
                if not blockers[successor]:
                    release(successor)

        for node in sorted((node for node in graph if not blockers[node]), key=str):
            release(node)
        try:
            while here or apart or running:
                while apart and len(running) < self.processes:
                    pipe, process = _start(node := apart.popleft())
                    running[pipe] = node, process
                if running and self.warm_up:
                    self.warm_up()
                    self.warm_up = None
                if ended := wait(list(running), 0 if here else None):
                    for ready in ended:
                        node, process = running.pop(ready)
                        finish(node, _collect(ready, process))
                elif here:
                    finish(node := here.popleft(), _attempt(node))
        finally:
            for _, process in running.values():
                process.kill()


def _is_done(node: Node) -> bool:
    try:
        return all(node.is_cached())
    except Exception:  # running the node will say what is wrong
        return False


def _attempt(node: Node) -> str | None:
    try:
        folder = Path(node.output_dir())
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):  # another job may be at the same run
            node.run()
    except Exception:
        return traceback.format_exc()
    return None


def _work(node: Node, pipe: Connection) -> None:
    pipe.send(_attempt(node))


def _start(node: Node) -> tuple[Connection, Any]:
    ours, theirs = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=_work, args=(node, theirs))
    process.start()
    theirs.close()
    return ours, process


def _collect(pipe: Any, process: Any) -> str | None:
    try:
        return pipe.recv()
    except EOFError:
        return "its worker process was killed, perhaps for lack of memory"
    finally:
        pipe.close()
        process.join()
