"""One function over many items, on several CPUs."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import TypeVar

from f2s_workflows.workers import PROCESSES, settle_in

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def map_in_processes(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    processes: int,
    if_killed: Callable[[Item], Outcome],
) -> Iterator[Outcome]:
    """In order, as they come. A killed worker breaks its pool, so the next item is tried alone."""
    if min(processes, len(items)) <= 1:
        yield from map(work, items)
        return
    done = 0
    while done < len(items):
        for outcome in _until_killed(work, items[done:], processes):
            yield outcome
            done += 1
        if done < len(items):
            yield from list(_until_killed(work, [items[done]], 1)) or [if_killed(items[done])]
            done += 1


def _until_killed(
    work: Callable[[Item], Outcome], items: Sequence[Item], processes: int
) -> Iterator[Outcome]:
    workers = min(processes, len(items))
    with suppress(BrokenProcessPool), ProcessPoolExecutor(workers, PROCESSES, settle_in) as pool:
        yield from pool.map(work, items)
