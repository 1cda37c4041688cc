"""Run a workflow on this machine, without MultiProc's polling, and survive killed workers."""

import math
from collections import deque
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from nipype import Node
from nipype.pipeline.plugins.base import PluginBase

from f2s_workflows.interfaces.model import MODEL_GB, PredictConnectome
from f2s_workflows.plugins.outcomes import Report, attempt, is_done
from f2s_workflows.workers import KILLED, PROCESSES, settle_in


class LocalPlugin(PluginBase):
    """Heavy nodes get a process each, as far as `cpus` and `memory_gb` go; the rest run here.

    That includes the model, so torch is loaded once and only one process holds the GPU. A node that
    needs more than there is runs alone. `warm_up` is called once, while the first heavy nodes work.
    """

    def __init__(
        self,
        report: Report,
        cpus: int,
        memory_gb: float = math.inf,
        warm_up: Callable[[], object] | None = None,
    ) -> None:
        super().__init__()
        self.report, self.cpus, self.memory_gb, self.warm_up = report, cpus, memory_gb, warm_up

    def run(self, graph: Any, config: Any, updatehash: bool = False) -> None:
        blockers = dict(graph.in_degree)
        here: deque[Node] = deque()
        apart: deque[Node] = deque()
        running: dict[Any, tuple[Node, Any]] = {}

        def release(node: Node) -> None:
            if node.run_without_submitting or isinstance(node.interface, PredictConnectome):
                here.appendleft(node)  # finish one run before starting on the next
            else:
                (here if is_done(node) else apart).append(node)

        def finish(node: Node, failure: str | None) -> None:
            self.report(node, failure)
            for successor in () if failure else graph.successors(node):
                blockers[successor] -= 1
                if not blockers[successor]:
                    release(successor)

        def has_room(node: Node) -> bool:
            nodes = [node, *(other for other, _ in running.values())]
            busy = bool(here or self.warm_up)  # this process then takes a CPU too
            return not (running or here) or (
                busy + sum(one.n_procs for one in nodes) <= self.cpus
                and MODEL_GB + sum(one.mem_gb for one in nodes) <= self.memory_gb
            )

        for node in sorted((node for node in graph if not blockers[node]), key=str):
            release(node)
        try:
            while here or apart or running:
                while apart and has_room(apart[0]):
                    pipe, process = _start(node := apart.popleft())
                    running[pipe] = node, process
                if running and self.warm_up:
                    if sum(node.n_procs for node, _ in running.values()) < self.cpus:
                        self.warm_up()
                    self.warm_up = None
                elif ended := wait(list(running), 0 if here else None):
                    for ready in ended:
                        node, process = running.pop(ready)
                        finish(node, _collect(ready, process))
                elif here:
                    finish(node := here.popleft(), attempt(node))
        finally:
            for _, process in running.values():
                process.kill()


def _work(node: Node, pipe: Connection) -> None:
    settle_in()
    pipe.send(attempt(node))


def _start(node: Node) -> tuple[Connection, Any]:
    ours, theirs = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=_work, args=(node, theirs))
    process.start()
    theirs.close()
    return ours, process


def _collect(pipe: Any, process: Any) -> str | None:
    try:
        return pipe.recv()
    except (EOFError, OSError):
        return KILLED
    finally:
        pipe.close()
        process.join()
