"""Staying inside an allocation, and what a kill leaves behind."""

import itertools
import os
import signal
import time
from pathlib import Path

import pytest
from helpers import contents
from threadpoolctl import threadpool_limits

from f2s_bids_app import allocation
from f2s_bids_app.processes import map_in_processes
from f2s_pipeline.io.files import remove_drafts, write_together
from f2s_workflows.plugins.local import LocalPlugin
from f2s_workflows.wiring import make_node

from nipype import Function, Workflow  # isort: skip


def count_company(folder, name, wanted):
    import time

    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    (folder / name).touch()
    folder.with_name(f"{name}.started").touch()
    for _ in range(1000):  # until the company that is due has come
        if len(list(folder.parent.glob("*.started"))) >= wanted:
            break
        time.sleep(0.01)
    time.sleep(0.3)
    company = len(list(folder.iterdir()))
    (folder / name).unlink()
    return company, max(pool["num_threads"] for pool in threadpool_info())


@pytest.mark.parametrize(
    ("cpus", "memory_gb", "threads", "most"),
    [(2, 99, 1, 2), (4, 5, 1, 2), (4, 99, 3, 1), (4, 1, 1, 1)],
)
def test_nodes_stay_within_the_cpus_and_the_memory(cpus, memory_gb, threads, most, tmp_path):
    workflow, seen = Workflow("budget", tmp_path), []
    (folder := tmp_path / "running").mkdir()
    for name in "abc":
        node = make_node(Function(function=count_company), name, mem_gb=2, n_procs=threads)
        node.inputs.trait_set(folder=folder, name=name, wanted=most)
        workflow.add_nodes([node])
    with threadpool_limits(2):
        workflow.run(
            LocalPlugin(lambda node, _: seen.append(node.result.outputs.out), cpus, memory_gb)
        )
    assert len(seen) == 3
    assert max(company for company, _ in seen) == most
    assert {blas for _, blas in seen} == {1}


def test_the_allocation_is_read_from_slurm_and_from_a_container(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(allocation, "_CGROUP", tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert allocation.usable_cpus() == 64
    (tmp_path / "cpu.max").write_text("550000 100000\n")
    (tmp_path / "memory.max").write_text(f"{1500 * 2**20}\n")
    assert (allocation.usable_cpus(), allocation.usable_memory_mb()) == (6, 1500)
    os.environ.update(SLURM_CPUS_PER_TASK="3", SLURM_MEM_PER_CPU="400", MKL_NUM_THREADS="64")
    assert (allocation.usable_cpus(), allocation.usable_memory_mb()) == (3, 1200)
    allocation.limit_threads(3)
    assert os.environ["MKL_NUM_THREADS"] == os.environ["OMP_NUM_THREADS"] == "3"


def double_or_die(number):
    if number == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.05)
    return 2 * number


def test_a_killed_worker_costs_only_its_own_item():
    assert list(map_in_processes(double_or_die, range(5), 2, if_killed=str)) == [0, 2, "2", 6, 8]


def killed_at(step, work):
    """Do `work` in a process that is killed before its `step`-th change to a file's name."""
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    changes = itertools.count()

    def deadly(change):
        def guarded(*arguments, **options):
            if next(changes) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return change(*arguments, **options)

        return guarded

    try:
        for name in ("unlink", "rename", "replace"):
            setattr(Path, name, deadly(getattr(Path, name)))
        work()
    finally:
        os._exit(0)


@pytest.mark.parametrize("last", [b"old", b"new"])
def test_a_kill_at_any_step_leaves_no_mixture(last, tmp_path):
    old = {Path(name): b"old" for name in ("same", "changed", "surplus", "last")}
    new = {Path("same"): b"old", Path("changed"): b"new", Path("added"): b"new", Path("last"): last}

    def write(files, surplus=()):
        write_together({tmp_path / k: v for k, v in files.items()}, [tmp_path / n for n in surplus])

    for step in itertools.count():
        write(old, ["added"])
        if not killed_at(step, lambda: write(new, ["surplus"])):
            break
        left = contents(tmp_path)
        assert left.items() <= old.items() or left.items() <= new.items()
        assert Path("last") not in left or left in (old, new)
        remove_drafts(tmp_path)
        write(new, ["surplus"])
        assert {Path(path.name): path.read_bytes() for path in tmp_path.iterdir()} == new
    assert step > 5
