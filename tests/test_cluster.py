"""On a real SLURM, which `.ci/slurm pytest` starts. Any other cluster is left alone."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest
from helpers import AWKWARD, contents, errors, one

from f2s_pipeline.simulation.dataset import simulate_dataset

pytestmark = pytest.mark.skipif(
    not os.environ.get("F2S_TEST_SLURM"), reason="needs the SLURM that .ci/slurm starts"
)
SMALL = ["--nprocs", 1, "--mem", "2G"]


def queue():
    return subprocess.check_output(
        ["squeue", "--noheader", "--array", "--format=%i"], text=True
    ).split()


def wait():
    deadline = time.monotonic() + 300
    while queue():
        assert time.monotonic() < deadline
        time.sleep(0.3)


def finished_jobs():
    lines = Path(os.environ["SLURM_CONF"]).with_name("finished.txt").read_text().splitlines()
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines]


def has_gpu(job):
    return "gres:gpu" in subprocess.check_output(
        ["scontrol", "show", "job", job["JobId"]], text=True
    ).replace("gres/", "gres:")


def statuses(out):
    return pd.read_csv(out / "group/status.tsv", sep="\t")["status"].tolist()


def test_an_array_with_a_damaged_participant_and_its_repair(tmp_path, f2s):
    bids, out = tmp_path / AWKWARD / "in", tmp_path / AWKWARD / "out"
    *_, fourth = simulate_dataset(bids, people=4, volumes=80, voxel_mm=6)
    whole = fourth.read_bytes()
    fourth.write_bytes(whole[: len(whole) // 2])
    command = ["slurm", bids, out, "--submit", "--partition", "test", "--throttle", 2, *SMALL]
    assert f2s(*command)[0] == 0
    assert "4 in the queue, 0 to run" in f2s(*command)[1]
    wait()
    assert statuses(out) == ["done", "done", "done", "failed"]
    logs = out / ".slurm/001/logs"
    assert "sub-04_task-simulated_bold failed" in (logs / "group.log").read_text()
    assert f"{fourth}: is damaged" in (logs / "sub-04.log").read_text()
    others = contents(out / "sub-01")

    fourth.write_bytes(whole)
    before = len(finished_jobs())
    assert "3 finished, 0 in the queue, 1 to run" in f2s(*command)[1]
    wait()
    assert [(job["Name"], job["JobState"]) for job in finished_jobs()[before:]] == [
        ("f2s", "COMPLETED"),
        ("f2s-group", "COMPLETED"),
    ]
    assert statuses(out) == ["done"] * 4
    assert contents(out / "sub-01") == others
    assert "nothing to submit" in f2s(*command)[1]
    assert not queue()


def test_more_people_than_an_array_holds(simulated, tmp_path, f2s, monkeypatch):
    monkeypatch.setenv("SBATCH_TIMELIMIT", "5")
    for number in range(5):
        folder = tmp_path / f"in/sub-{number}/func"
        folder.mkdir(parents=True)
        shutil.copy(
            one(simulated, "sub-01*bold.nii.gz"), folder / f"sub-{number}_task-a_bold.nii.gz"
        )
    command = ["slurm", tmp_path / "in", tmp_path / "out", "--submit", *SMALL]
    status, log = f2s(*command, "--partition", "absent")
    assert (status, "Invalid partition" in log, queue()) == (2, True, [])
    command.append("--sbatch-args=--hold")
    assert f2s(*command, "--group-partition", "absent")[0] == 2
    assert "To run: the group job" in f2s(*command)[1]
    jobs = queue()
    assert set(subprocess.check_output(["squeue", "-h", "-o%l"], text=True).split()) == {"2:00:00"}
    subprocess.run(["scancel", *jobs], check=True)
    wait()
    assert sorted(job.partition("_")[2] for job in jobs) == ["", "0", "0", "1", "2", "3"]


@pytest.mark.parametrize("plugin", ["SLURM", "SLURMGraph"])
def test_nipypes_plugins(plugin, dataset, tmp_path, f2s, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SQUEUE_STATES", "PD")  # it must not hide running jobs
    out, arguments = tmp_path / AWKWARD, tmp_path / "plugin.json"
    one(dataset, "sub-02*bold.nii.gz").write_bytes(b"not an image")
    command = [dataset, out, "participant", "--plugin", plugin, "--plugin-args", arguments]
    arguments.write_text(json.dumps({"sbatch_args": "--partition=absent"}))
    status, log = f2s(*command)
    assert (status, "Invalid partition" in log) == (2, True)

    arguments.write_text(json.dumps({"sbatch_args": "--time=7", "gpu_sbatch_args": "--gres=gpu:1"}))
    before = len(finished_jobs())
    status, log = f2s(*command)
    (line,) = errors(log)
    monkeypatch.delenv("SQUEUE_STATES")
    assert (status, "sub-02" in line, "damaged" in line, queue()) == (1, True, True, [])
    jobs = finished_jobs()[before:]
    assert {job["TimeLimit"] for job in jobs} == {"7"}
    assert {("predict" in job["Name"], has_gpu(job)) for job in jobs} == {
        (True, True),
        (False, False),
    }

    assert set(tmp_path.iterdir()) == {dataset, out, arguments}

    before = len(finished_jobs())
    assert f2s(*command[:-2], "--participant-label", "01")[0] == 0
    assert len(finished_jobs()) == before
    f2s(dataset, tmp_path / "local", "participant", "--participant-label", "01")
    assert contents(out / "sub-01") == contents(tmp_path / "local/sub-01")


@pytest.mark.parametrize("plugin", ["SLURM", "SLURMGraph"])
def test_a_job_that_dies_is_not_taken_for_its_earlier_result(
    plugin, dataset, tmp_path, f2s, monkeypatch
):
    monkeypatch.setattr("f2s_bids_app.execution._FILES_APPEAR_SECONDS", 0.1)
    command = [dataset, tmp_path / "out", "participant", "--participant-label", "01"]
    f2s(*command)
    shutil.copy(one(dataset, "sub-02*bold.nii.gz"), one(dataset, "sub-01*bold.nii.gz"))
    status, log = f2s(*command, "--plugin", plugin, "--work-dir", tmp_path / "[v2]")
    assert (status, "another --work-dir" in log) == (2, True)
    with monkeypatch.context() as patch:
        patch.setattr("f2s_workflows.plugins.slurm._HEADROOM_GB", 10**6)
        status, log = f2s(*command, "--plugin", plugin)
    assert (status, "SLURM refused" in log, bool(contents(tmp_path / "out/sub-01"))) == (
        2,
        True,
        True,
    )

    f2s(*command)
    shutil.copy(one(dataset, "sub-02*bold.nii.gz"), one(dataset, "sub-01*bold.nii.gz"))
    (tmp_path / "plugin.json").write_text(json.dumps({"template": "#!/bin/bash\nkill -9 $$"}))
    status, log = f2s(*command, "--plugin", plugin, "--plugin-args", tmp_path / "plugin.json")
    assert (status, "ran out of time or memory" in log) == (1, True)
    assert contents(tmp_path / "out/sub-01") == {}
