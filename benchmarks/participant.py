"""Time the whole participant command beside a nilearn script, on simulated 2 mm runs.

Usage: python benchmarks/participant.py SCRATCH_DIR [--runs N] [--volumes N] [--no-peer]
A run is 97 × 115 × 97 float32, gzipped: 0.75 GB on disk per 200 volumes.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from f2s_pipeline.atlas.packaged import DATA
from f2s_pipeline.simulation.dataset import simulate_dataset


def measure(command: list[object]) -> tuple[float, float]:
    """Wall seconds, and the peak in MB of resident memory summed over all the processes."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.03)
    if process.returncode:
        sys.exit(f"failed: {command}")
    return time.perf_counter() - start, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--volumes", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()

    dataset = arguments.scratch / f"simulated-{arguments.runs}x{arguments.volumes}"
    if not dataset.exists():
        simulate_dataset(dataset, people=arguments.runs, volumes=arguments.volumes, voxel_mm=2)
    runs, output = sorted(dataset.rglob("*_bold.nii.gz")), arguments.scratch / "output"
    commands = {
        "f2s": [
            sys.executable,
            "-m",
            "f2s_bids_app",
            dataset,
            output,
            "participant",
            "--no-reports",
        ]
    }
    if not arguments.no_peer:
        peer, atlas = Path(__file__).with_name("nilearn_peer.py"), DATA / "atlas-AAL90_dseg.nii.gz"
        commands["nilearn"] = [sys.executable, peer, atlas, output, *runs]

    results: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(arguments.repeats):
        for name, command in commands.items():
            shutil.rmtree(output, ignore_errors=True)  # and with it f2s's cache
            output.mkdir()
            results[name].append(measure(command))
    seconds = {name: statistics.median(time for time, _ in rows) for name, rows in results.items()}
    for name, rows in results.items():
        print(f"{name:8} {seconds[name]:6.2f} s  {max(peak for _, peak in rows):6.0f} MB")
    if "nilearn" in seconds:
        print(f"f2s is {seconds['nilearn'] / seconds['f2s']:.1f} times as fast")


if __name__ == "__main__":
    main()
