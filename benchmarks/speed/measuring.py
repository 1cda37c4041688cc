"""Wall time and peak memory of a command."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import IO

import psutil

_SECONDS_BETWEEN_LOOKS = 0.1


def measure(command: Sequence[object], output: IO[str] | None = None) -> tuple[float, float]:
    """Wall seconds, and the peak in MB of resident memory summed over all the processes.

    Pages that forked workers share count once for each of them.
    """
    sizes, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(_SECONDS_BETWEEN_LOOKS if sizes[-1] else 0.02):
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [parent, *parent.children(recursive=True)]
                sizes.append(sum(member.memory_info().rss for member in family))

    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=log)
        threading.Thread(target=watch, daemon=True).start()
        status = process.wait()
        seconds = time.perf_counter() - start
        ended.set()
        if status:
            log.seek(0)
            sys.exit(f"{log.read()[-2000:]}\nfailed: {' '.join(map(str, command[:12]))}")
    return seconds, max(sizes) / 1e6
