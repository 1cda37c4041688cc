"""One function over many items, on several CPUs."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def map_in_processes(
    work: Callable[[Item], Outcome], items: Sequence[Item], processes: int
) -> list[Outcome]:
    if min(processes, len(items)) <= 1:
        return [work(item) for item in items]
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    try:
        with ProcessPoolExecutor(
            min(processes, len(items)), context, threadpool_limits, (1,)
        ) as pool:
            return list(pool.map(work, items))
    except BrokenProcessPool as error:
        raise OSError("a worker process was killed, perhaps for lack of memory") from error
