import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import contents, errors, one, read_matrix, sidecar, validator_errors

from f2s_bids_app.cli import main
from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.io.files import checksum
from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.storage import load_model, save_model
from f2s_pipeline.simulation.dataset import simulate_dataset
from f2s_workflows.interfaces import Denoise, ExtractSeries, PredictConnectome

PREFIX = "sub-01_task-simulated_space-MNI152NLin2009cAsym_atlas-AAL90"
ENDINGS = [
    "stat-mean_desc-predictedSC_relmat",
    "stat-std_desc-uncertaintySC_relmat",
    "stat-p05_desc-lowerSC_relmat",
    "stat-p95_desc-upperSC_relmat",
    "desc-sample01SC_relmat",
    "stat-pearsoncorrelation_desc-FC_relmat",
    "stat-mean_timeseries",
    "stat-coverage_bold",
]


def start(*words):
    """The command as a process of its own, without the wait for its imports."""
    if child := os.fork():
        return child
    try:
        os._exit(main([*map(str, words), "--no-reports"]))
    finally:
        os._exit(9)


def check_prediction(folder):
    predicted, lower, upper, sample = (
        read_matrix(one(folder, f"*desc-{name}SC_relmat.tsv"))
        for name in ("predicted", "lower", "upper", "sample01")
    )
    for matrix in (predicted, lower, upper, sample):
        assert tuple(matrix.index) == tuple(matrix.columns) == load_aal90().regions
        np.testing.assert_array_equal(matrix, matrix.T)
        assert not np.diag(matrix).any()
    assert np.triu(predicted).sum() == pytest.approx(1, abs=1e-6)
    assert np.triu(sample).sum() == pytest.approx(1, abs=1e-5)
    assert ((lower >= 0) & (lower <= predicted) & (predicted <= upper)).all(axis=None)
    assert (
        predicted.loc["Precentral_L", "Postcentral_L"]
        > 10 * predicted.loc["Precentral_L", "Lingual_R"]
    )


def test_a_run_becomes_a_valid_derivative(simulated, tmp_path, f2s):
    before = contents(simulated)
    status, log = f2s(
        simulated, tmp_path, "participant", "--participant_label", "sub-01", reports=True
    )
    folder = tmp_path / "sub-01/func"
    assert status == 0
    assert {path.name for path in folder.iterdir()} == {
        f"{PREFIX}_{ending}{extension}" for ending in ENDINGS for extension in (".tsv", ".json")
    }
    assert not (tmp_path / "sub-02").exists()
    check_prediction(folder)
    for table in folder.glob("*.tsv"):
        about = sidecar(table)
        assert about["Units"]
        assert about["Sources"][0].startswith("bids:source:sub-01/func/")
        assert (about["Seed"], about["ModelSHA256"]) == (0, checksum(STARTER))
    about = sidecar(one(folder, "*predictedSC*.tsv"))
    assert about["Model"]["HeldOutScores"]["group_mean"]["r"]["value"] > 0.9
    for words in ("population estimate", "not validated", "f2s train"):
        assert words in log
        assert words in " ".join(about["Interpretation"])
    assert validator_errors(tmp_path) == []
    assert contents(simulated) == before


def test_a_real_run(real_data, tmp_path, f2s):
    source = real_data / "images/studyforrest_mni_derived"
    assert (
        f2s(source, tmp_path / "a", "participant")[0]
        == f2s("participant", source, tmp_path / "b")[0]
        == 0
    )
    check_prediction(tmp_path / "a")
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert validator_errors(tmp_path / "a") == []


def test_results_depend_on_the_run_and_the_seed_but_not_on_the_batch(simulated, tmp_path, f2s):
    f2s(simulated, tmp_path / "all", "participant", "--nprocs", 2)
    f2s("participant", simulated, tmp_path / "one", "--participant-label", "02", "--nprocs", 1)
    f2s(simulated, tmp_path / "seed", "participant", "--participant-label", "02", "--seed", 5)
    assert contents(tmp_path / "all/sub-02") == contents(tmp_path / "one/sub-02")

    def table(folder, pattern):
        return one(tmp_path / folder, pattern).read_bytes()

    assert table("all", "sub-01*predictedSC*.tsv") != table("all", "sub-02*predictedSC*.tsv")
    assert table("seed", "*predictedSC*.tsv") == table("one", "*predictedSC*.tsv")
    assert table("seed", "*sample01*.tsv") != table("one", "*sample01*.tsv")

    f2s("predict", one(tmp_path / "one", "*timeseries.tsv"), "--output-dir", tmp_path / "predict")
    for pattern in ("*predictedSC*.tsv", "*sample01*.tsv"):
        assert table("predict", pattern) == table("one", pattern)


def test_a_second_run_redoes_nothing_but_restores_what_is_gone(
    simulated, tmp_path, f2s, monkeypatch
):
    f2s(simulated, tmp_path, "participant", reports=True)
    first = contents(tmp_path)
    one(tmp_path, "sub-01*lowerSC*.tsv").unlink()
    times = {name: (tmp_path / name).stat().st_mtime_ns for name in contents(tmp_path)}
    for interface in (ExtractSeries, Denoise, PredictConnectome):
        monkeypatch.setattr(interface, "_run_interface", lambda *_: 1 / 0)
    assert f2s(simulated, tmp_path, "participant", reports=True)[0] == 0
    assert contents(tmp_path) == first
    assert times == {name: (tmp_path / name).stat().st_mtime_ns for name in times}


def test_changed_options_leave_nothing_stale(simulated, tmp_path, f2s):
    only = ["participant", "--participant-label", "01"]
    f2s(simulated, tmp_path / "a", *only, "--samples", 3, "--denoise", "none")
    assert len(list((tmp_path / "a/sub-01").rglob("*sample*.tsv"))) == 3
    f2s(simulated, tmp_path / "a", *only)
    f2s(simulated, tmp_path / "b", *only)
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_the_models_recipe_is_the_default(simulated, tmp_path, f2s):
    model = load_model()
    model.card = type(model.card)(**vars(model.card) | {"denoise": "compcor-gsr"})
    save_model(model, tmp_path / "site.safetensors")
    f2s(simulated, tmp_path / "out", "participant", "--model", tmp_path / "site.safetensors")
    assert (
        sidecar(one(tmp_path / "out", "sub-01*timeseries.tsv"))["DenoiseStrategy"] == "compcor-gsr"
    )


def displace(path):
    image = nib.load(path)
    moved = nib.affines.from_matvec(image.affine[:3, :3], (500, 0, 0))
    nib.save(nib.Nifti1Image(image.get_fdata(dtype=np.float32), moved), path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:3_000_000]), "damaged"),
        (lambda path: path.write_bytes(b"<html>Not found</html>"), "damaged"),
        (lambda path: path.write_bytes(b""), "empty"),
        (displace, "overlap"),
    ],
)
def test_a_bad_run_gets_one_line_and_the_others_finish(damage, cause, dataset, tmp_path, f2s):
    bold = one(dataset, "sub-01*bold.nii.gz")
    damage(bold)
    status, log = f2s(dataset, tmp_path / "out", "participant")
    (line,) = [line for line in log.splitlines() if "sub-01" in line]
    assert status == 1
    assert line.startswith(f"f2s: error: {bold}: ")
    assert cause in line
    assert "Traceback" not in log
    assert not (tmp_path / "out/sub-01").exists()
    check_prediction(tmp_path / "out/sub-02")


def test_a_run_that_now_fails_has_its_old_results_moved_aside(dataset, tmp_path, f2s):
    f2s(dataset, tmp_path / "out", "participant")
    old = contents(tmp_path / "out/sub-01/func")
    one(dataset, "sub-01*bold.nii.gz").write_bytes(b"")
    assert ".superseded" in errors(f2s(dataset, tmp_path / "out", "participant")[1])[0]
    assert contents(tmp_path / "out/sub-01") == {}
    assert contents(tmp_path / "out/.superseded") == old


def test_a_killed_worker_fails_only_its_run(simulated, tmp_path, f2s, monkeypatch):
    work = ExtractSeries._run_interface

    def die_on_the_first(self, runtime):
        if "sub-01" in self.inputs.bold:
            os.kill(os.getpid(), signal.SIGKILL)
        return work(self, runtime)

    monkeypatch.setattr(ExtractSeries, "_run_interface", die_on_the_first)
    status, log = f2s(simulated, tmp_path, "participant")
    assert status == 1
    assert "killed" in errors(log)[0]
    check_prediction(tmp_path / "sub-02")


def test_what_cannot_start_exits_2(dataset, model_file, tmp_path, f2s):
    out = tmp_path / "out"
    (tmp_path / "other").mkdir()
    (tmp_path / "other/dataset_description.json").write_text('{"GeneratedBy": [{"Name": "xcp_d"}]}')
    cases = {
        "no such folder": [tmp_path / "absent", out],
        "has no participant 77": [dataset, out, "--participant-label", "77"],
        "no BOLD run": [dataset, out, "--task", "rest"],
        "never writes": [dataset, dataset],
        "did not write": [dataset, tmp_path / "other"],
        "other regions than AAL90": [dataset, out, "--model", model_file],
        "--space T1w": [dataset, out, "--space", "T1w"],
    }
    for cause, arguments in cases.items():
        status, log = f2s("participant", *arguments)
        assert (status, cause in log) == (2, True), log
    assert not out.exists()


def test_one_output_folder_takes_one_dataset(simulated, dataset, tmp_path, f2s):
    shutil.copytree(dataset / "sub-01", dataset / "sub-01_old")
    assert f2s(dataset, tmp_path / "out", "participant")[0] == 0
    assert not any(str(tmp_path).encode() in file for file in contents(tmp_path / "out").values())
    status, log = f2s(simulated, tmp_path / "out", "participant")
    assert (status, "another dataset" in log) == (2, True)
    assert f2s(dataset.rename(tmp_path / "moved"), tmp_path / "out", "participant")[0] == 0
    assert (
        f2s(tmp_path / "moved", (tmp_path / "out").rename(tmp_path / "kept"), "participant")[0] == 0
    )


def test_eight_jobs_can_share_their_folders(tmp_path, f2s):
    bids, shared = tmp_path / "bids", tmp_path / "shared"
    simulate_dataset(bids, people=6, volumes=60, voxel_mm=6)
    other = [bids, tmp_path / "other", "participant", "--denoise", "none", "-w", shared / ".work"]
    commands = [[bids, shared, "participant", f"--participant-label=0{n}"] for n in "12345611"]
    jobs = [start(*words) for words in (*commands, [*other, "--participant-label=01"])]
    assert [os.waitpid(job, 0)[1] for job in jobs] == [0] * 9
    assert sidecar(one(tmp_path / "other", "*predictedSC*.tsv"))["DenoiseStrategy"] == "none"
    f2s(bids, tmp_path / "serial", "participant", "--nprocs", 1)
    assert contents(shared) == contents(tmp_path / "serial")
    assert contents(shared / ".records") == contents(tmp_path / "serial/.records")


def test_a_job_that_is_killed_as_it_delivers_is_finished_by_the_next(
    simulated, tmp_path, f2s, monkeypatch
):
    out, only = tmp_path / "out", ["participant", "--participant-label", "01"]
    f2s(simulated, out, *only, "--denoise", "none", "--samples", 2)
    replace = Path.replace

    def die_at_the_interval(draft, path):
        if path.parent == out / "sub-01/func" and "lowerSC" in path.name:
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(draft, path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", die_at_the_interval)
        assert os.WIFSIGNALED(os.waitpid(start(simulated, out, *only), 0)[1])
    assert not list(out.glob("sub-01/func/*predictedSC*.tsv"))
    assert (
        "simulated_bold failed: it was started, and has not finished"
        in f2s(simulated, out, "group")[1]
    )
    assert f2s(simulated, out, *only)[0] == f2s(simulated, tmp_path / "fresh", *only)[0] == 0
    assert contents(out / "sub-01") == contents(tmp_path / "fresh/sub-01")


def test_the_demo_needs_no_network_and_writes_only_its_folder(tmp_path):
    for name in ("home", "cwd"):
        (tmp_path / name).mkdir()
    script = (
        "import os, sys; from f2s_bids_app.cli import main\n"
        "network = 'socket.connect', 'socket.getaddrinfo'\n"
        "sys.addaudithook(lambda event, _: event in network and os._exit(9))\n"
        "sys.exit(main(['demo', '../demo']))"
    )
    environment = {
        k: v for k, v in os.environ.items() if not k.endswith("NO_ET") and not k.startswith("XDG")
    }
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path / "cwd",
        env=environment | {"HOME": str(tmp_path / "home")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "SIMULATED" in result.stderr
    assert [*(tmp_path / "home").iterdir(), *(tmp_path / "cwd").iterdir()] == []
    check_prediction(tmp_path / "demo/f2s/sub-02")  # by the starter model
    assert "sub-07 has no DWI" in result.stderr


def test_the_demo_keeps_off_other_peoples_files(tmp_path, f2s):
    (tmp_path / "simulated").mkdir()
    (tmp_path / "simulated/notes.txt").write_text("mine")
    assert f2s("demo", tmp_path)[0] == 2
    assert contents(tmp_path) == {Path("simulated/notes.txt"): b"mine"}
