"""What each job asks of SLURM, and the command that it runs."""

import csv
import io
import os
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path

from f2s_bids_app.parser import rewrite
from f2s_bids_app.request import Request
from f2s_bids_app.slurm.scripts import GROUP, array_script, group_script


def job_scripts(
    request: Request, arguments: Namespace, arrays: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """The group job's script, and one for each of the `arrays`, which list their people."""
    atlas, gpu = request.settings.atlas, arguments.gpu or arguments.device == "cuda"
    asked = {
        "partition": arguments.partition,
        "account": arguments.account,
        "time": arguments.time,
        "nodes": 1,
        "cpus-per-task": arguments.nprocs,
        "mem": f"{arguments.mem}M",
    }
    # The atlas goes by its files, as a job may not know TemplateFlow's folder. A task that was
    # given a GPU and finds none must fail, and not hold it idle.
    changes = request.settings.atlas_inputs | ({"device": "cuda"} if gpu else {})
    task = rewrite(arguments, "participant", participant_label=None, **changes)
    group = rewrite(arguments, "group", participant_label=None, atlas=atlas.name)
    image = arguments.image
    mounts = _mounts(request, arguments) if image else []
    task, group = _start(image, mounts, gpu) + task, _start(image, mounts, False) + group

    gres = ":".join(filter(None, ("gpu", arguments.gpu_type, "1"))) if gpu else None
    texts, throttle = {}, f"%{arguments.throttle}" if arguments.throttle else ""
    for name, people in arrays.items():
        own = {"array": f"0-{len(people) - 1}{throttle}", "gres": gres}
        labels = [person.removeprefix("sub-") for person in people]
        texts[name] = array_script(labels, task, {"job-name": "f2s"} | asked | own)
    asked["partition"] = arguments.group_partition or arguments.partition
    return texts | {GROUP: group_script(group, {"job-name": "f2s-group"} | asked)}


def _start(image: Path | None, mounts: Sequence[str], gpu: bool) -> list[str]:
    """The words that start f2s."""
    if not image:
        return [sys.executable, "-m", "f2s_bids_app"]
    options = ["--cleanenv", "--no-eval", "--no-home", *["--nv"] * gpu]
    return ["apptainer", "exec", *options, *mounts, str(image), "f2s"]


def _mounts(request: Request, arguments: Namespace) -> list[str]:
    """Apptainer's options that put each path where it is on the host."""
    read = {request.bids_dir, *_linked_folders(request), *request.settings.atlas_inputs.values()}
    read |= {arguments.model, arguments.bids_filter_file, arguments.participants_file} - {None}
    written = {request.output_dir, request.work_dir}
    request.work_dir.mkdir(parents=True, exist_ok=True)
    words = []
    for path in sorted(read | written):  # a folder before what it holds
        fields = ["type=bind", f"source={path}", f"destination={path}"]
        csv.writer(mount := io.StringIO(), lineterminator="").writerow(
            fields + ["ro"] * (path not in written)
        )
        words += ["--mount", mount.getvalue()]
    return words


def _linked_folders(request: Request) -> list[Path]:
    """The few folders that hold whatever the dataset links to outside itself."""
    inputs = [request.bids_dir / person for person in request.found]
    inputs += [file for job in request.jobs for file in job.files]
    targets = sorted({path.resolve().parent for path in inputs})
    outside = (folder for folder in targets if not folder.is_relative_to(request.bids_dir))
    disks = groupby(outside, key=lambda folder: folder.parts[:3])
    return [Path(os.path.commonpath(list(folders))) for _, folders in disks]
