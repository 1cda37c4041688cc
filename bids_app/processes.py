"""One function over many items, on several CPUs."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import NoReturn, TypeVar

from f2s_workflows.workers import KILLED, PROCESSES, settle_in

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def _give_up(item: object) -> NoReturn:
    raise OSError(f"{item}: {KILLED}")


def map_in_processes(
    work: Callable[[Item], Outcome],
    items: Sequence[Item],
    processes: int,
    if_killed: Callable[[Item], Outcome] = _give_up,
) -> list[Outcome]:
    """A killed worker breaks the whole pool, so the next item is then tried alone."""
    if min(processes, len(items)) <= 1:
        return [work(item) for item in items]
    outcomes: list[Outcome] = []
    while rest := items[len(outcomes) :]:
        _extend(outcomes, work, rest, processes)
        suspect = items[len(outcomes) :][:1]
        if suspect and not _extend(outcomes, work, suspect, 1):
            outcomes.append(if_killed(suspect[0]))
    return outcomes


def _extend(
    outcomes: list[Outcome], work: Callable[[Item], Outcome], items: Sequence[Item], processes: int
) -> bool:
    """Add outcomes in order until a worker is killed, and return whether none was."""
    workers = min(processes, len(items))
    with suppress(BrokenProcessPool), ProcessPoolExecutor(workers, PROCESSES, settle_in) as pool:
        for outcome in pool.map(work, items):
            outcomes.append(outcome)
        return True
    return False
