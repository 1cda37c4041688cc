"""Worker processes."""

import multiprocessing
import os
import sys
import threading
from typing import Any

from threadpoolctl import threadpool_limits

PROCESSES: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
KILLED = "its worker process was killed, perhaps for lack of memory"


def settle_in() -> None:
    """Keep this worker's libraries to one thread, and end it when its parent ends."""

    def follow_parent() -> None:
        PROCESSES.parent_process().join()
        os._exit(1)

    threadpool_limits(1)
    threading.Thread(target=follow_parent, daemon=True).start()
