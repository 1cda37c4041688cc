"""f2s slurm, with stand-ins for SLURM and Apptainer that only note how they were called."""

import csv
import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import AWKWARD, one

from f2s_bids_app.parser import parse_arguments

NOTE = """\
#!{python}
import json, sys
with open({notes!r}, "a+") as notes:
    print(json.dumps([sys.argv[0].rpartition("/")[2], *sys.argv[1:]]), file=notes)
    notes.seek(0)
    print(f"{{len(notes.readlines())}};cluster")
"""


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    notes, folder = tmp_path / "calls.jsonl", tmp_path / "bin"
    folder.mkdir()
    noting = NOTE.format(python=sys.executable, notes=str(notes))
    programs = {"squeue": "#!/bin/sh", "scontrol": "#!/bin/sh\necho 'MaxArraySize   = 1001'"}
    for name, text in (programs | {"sbatch": noting, "apptainer": noting}).items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return lambda: [json.loads(line) for line in notes.read_text().splitlines()]


def run_script(path, task=0):
    environment = os.environ | {"SLURM_ARRAY_JOB_ID": "1", "SLURM_ARRAY_TASK_ID": str(task)}
    subprocess.run(["bash", path], cwd=path.parent, env=environment, check=True)


def test_what_a_user_typed_reaches_the_jobs_as_text(simulated, tmp_path, f2s, calls):
    root = tmp_path / AWKWARD
    bids, out, image = shutil.copytree(simulated, root / "in"), root / "out", root / "f2s.sif"
    image.write_text("an image")
    bold, store = one(bids, "sub-01*bold.nii.gz"), tmp_path / "store"
    store.mkdir()
    bold.symlink_to(bold.rename(store / "content"))
    (bids / "participants.tsv").write_text(
        f"participant_id\tétat\nsub-01\t{AWKWARD}\nsub-02\t$(x)\n"
    )
    contrast = ["--contrast", "état", AWKWARD, "$(x)"]
    options = ["--image", image, "--gpu", "--gpu-type", "a100", "--denoise", "compcor", *contrast]
    assert f2s("slurm", bids, out, *options, "--time", "1-0", "--account", "lab")[0] == 0
    array, group = out / ".slurm/001/participants-1.sbatch", out / ".slurm/001/group.sbatch"
    run_script(array, task=1)
    run_script(group)

    task_call, group_call = calls()
    task, level = (parse_arguments(call[call.index(str(image)) + 2 :]) for call in calls())
    assert (task.bids_dir, task.output_dir, task.participant_label) == (bids, out, ["02"])
    assert (task.denoise, task.device, task.nprocs, task.mem) == ("compcor", "cuda", 2, 6144)
    assert (level.command, level.output_dir, level.contrast) == ("group", out, contrast[1:])
    mounts = list(csv.reader(word for word in task_call if word.startswith("type=bind")))
    assert ["type=bind", f"source={bids}", f"destination={bids}", "ro"] in mounts
    assert ["type=bind", f"source={out}", f"destination={out}"] in mounts
    assert ["type=bind", f"source={store}", f"destination={store}", "ro"] in mounts
    assert ("--nv" in task_call, "--nv" in group_call) == (True, False)
    for directive in ("--array=0-1", "--gres=gpu:a100:1", "--time=1-0", "--account=lab"):
        assert f"#SBATCH {directive}\n" in array.read_text()
    assert "--gres" not in group.read_text()


@pytest.mark.parametrize("throttle", [[], ["--throttle", 5]])
def test_arrays_share_a_throttle_and_the_group_job_follows_all(
    throttle, simulated, tmp_path, f2s, calls
):
    options = ["--submit", "--max-array-size", 1, "--sbatch-args=--mail-user='a b'", *throttle]
    assert f2s("slurm", simulated, tmp_path / "out", *options)[0] == 0
    first, second, group = calls()
    assert "--mail-user=a b" in first
    assert ("--dependency=afterany:1" in second) == bool(throttle)
    assert group[-2:] == ["--dependency=afterany:1:2", "group.sbatch"]
    array = (tmp_path / "out/.slurm/001/participants-2.sbatch").read_text()
    assert f"--array=0-0{'%5' * bool(throttle)}\n" in array
    assert "labels=(02)" in array


def test_only_those_who_need_work_are_submitted(dataset, tmp_path, f2s):
    out = tmp_path / "out"

    def pending(*options, reports=False):
        log = f2s("slurm", dataset, out, *options, reports=reports)[1]
        return log.partition("To run: ")[2].partition("\n")[0]

    assert pending() == "sub-01, sub-02"
    one(dataset, "sub-02*preproc_bold.json").write_text('{"RepetitionTime": 0.5}')
    assert f2s(dataset, out, "participant")[0] == 1
    assert pending() == ""  # a run that is too short would be so again
    assert pending("--samples", 2) == "sub-01, sub-02"
    assert pending(reports=True) == "sub-01"
    one(dataset, "sub-02*preproc_bold.json").write_text('{"RepetitionTime": 2}')
    assert pending() == "sub-02"
    bold = one(dataset, "sub-01*bold.nii.gz")
    aside = bold.rename(tmp_path / "aside")
    bold.symlink_to("unfetched")
    f2s(dataset, out, "participant", "--participant-label", "01")
    aside.replace(bold)
    assert pending() == "sub-01, sub-02"  # the group level would leave a failed run out
    f2s(dataset, out, "participant", "--participant-label", "01")

    shutil.copy(bold, stray := dataset / "sub-02/func" / bold.name)
    assert f2s(dataset, out, "participant", "--participant-label", "02")[0] == 1
    assert pending() == "sub-02"
    stray.unlink()
    one(out, "sub-01*lowerSC*.tsv").unlink()
    assert pending() == "sub-01, sub-02"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--participant-label", "77"], "has no participant 77"),
        (["--task", "absent"], "no BOLD run"),
        (["--image", "absent.sif"], "no such image"),
        (["--contrast", "group", "a", "b"], "participants.tsv: no such file"),
    ],
)
def test_mistakes_show_before_anything_is_queued(options, cause, simulated, tmp_path, f2s):
    status, log = f2s("slurm", simulated, tmp_path / "out", "--submit", *options)
    assert (status, cause in log, (tmp_path / "out").exists()) == (2, True, False)


@pytest.mark.parametrize(
    "option", [["--partition", "a\nrm -r ."], ["--time", "soon"], ["--mem", "8"], ["--task", "$x"]]
)
def test_values_that_cannot_be_meant_are_refused(option, capsys):
    with pytest.raises(SystemExit):
        parse_arguments(["slurm", "in", "out", *option])
    assert repr(option[1]) in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "cause"), [({"sbatch_arg": ""}, "unknown key"), ({"max_jobs": "2"}, "whole number")]
)
def test_a_plugins_arguments_are_checked(content, cause, simulated, tmp_path, f2s):
    (file := tmp_path / "plugin.json").write_text(json.dumps(content))
    options = ["--plugin", "SLURM", "--plugin-args", file]
    status, log = f2s(simulated, tmp_path / "out", "participant", *options)
    assert (status, f"{file}: " in log, cause in log) == (2, True, True)
