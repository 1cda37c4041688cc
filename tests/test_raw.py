"""The participant command on raw BIDS."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import errors, one, read_series, sidecar, validator_errors

from f2s_bids_app.cli import main
from f2s_pipeline.bold.raw_confounds import framewise_displacement
from f2s_pipeline.evaluation.overlap import mean_dice
from f2s_pipeline.io.images import read_volume
from f2s_pipeline.registration import nonlinear
from f2s_pipeline.simulation.raw import DUMMY_SCANS, simulate_run, simulate_t1w
from f2s_workflows.raw_builders import init_raw_bold_wf
from f2s_workflows.settings import Settings


@pytest.fixture(scope="module")
def study(head, tmp_path_factory):
    """One person's plain run, their run of two echoes, and a run that is too short."""
    root, random = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    raw, out = root / "raw", root / "out"
    simulate_t1w(raw, head, random)
    runs = {"plain": {}, "echoes": {"echo_times": (0.014, 0.04)}, "short": {"volumes": 8}}
    truth = {
        name: simulate_run(
            raw / f"sub-01/func/sub-01_task-rest_acq-{name}", head, random, **options
        )
        for name, options in runs.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nonlinear, "_ITERATIONS", [20, 10, 0])  # the real run below has them all
        status = main([str(raw), str(out), "participant", "--nprocs", "1"])
    return SimpleNamespace(raw=raw, out=out, truth=truth, status=status)


def correlations(ours, theirs):
    return [np.corrcoef(a, b)[0, 1] for a, b in zip(ours.to_numpy().T, theirs.T, strict=True)]


@pytest.mark.parametrize("run", ["plain", "echoes", "short"])
def test_labels_and_confounds_match_the_truth(run, study):
    truth, labels = study.truth[run], read_volume(one(study.out, f"*{run}_atlas-AAL90_dseg.nii.gz"))
    assert mean_dice(labels.data, truth.labels) > 0.8
    confounds = read_series(one(study.out, f"*{run}_desc-confounds_timeseries.tsv"))
    np.testing.assert_allclose(
        confounds["framewise_displacement"], framewise_displacement(truth.motion), atol=0.15
    )
    assert confounds.filter(like="non_steady_state").shape[1] == DUMMY_SCANS
    expected = {"rot_z_derivative1_power2", "csf", "white_matter", "dvars", "std_dvars"}
    assert expected <= set(confounds)


def test_raw_runs_are_denoised_as_derivatives_are(study):
    about = sidecar(one(study.out, "*acq-echoes_atlas-AAL90_stat-mean_timeseries.tsv"))
    assert {"trans_x", "rot_y_power2", "csf", "cosine00"} <= set(about["Confounds"])
    assert about["CensoredVolumes"] == list(range(DUMMY_SCANS))
    assert [uri.split("_")[-2] for uri in about["Sources"][:2]] == ["echo-1", "echo-2"]
    assert about["Sources"][2] == "bids:source:sub-01/anat/sub-01_T1w.nii.gz"
    assert len(list(study.out.glob("sub-01/func/*predictedSC*.tsv"))) == 2
    assert len(list(study.out.glob(".work/*/*T1w/register/*.npz"))) == 1


def test_the_output_is_valid_bids(study):
    assert validator_errors(study.out) == []


def test_a_second_run_redoes_nothing_and_the_short_run_keeps_its_labels(study, f2s):
    def times():
        files = [*study.out.glob("sub-01/func/*"), *study.out.rglob("*.npz")]
        return {path: path.stat().st_mtime_ns for path in files}

    before = times()
    status, log = f2s(study.raw, study.out, "participant")
    assert status == study.status == 1
    (line,) = errors(log)
    assert "acq-short_bold.nii: too short" in line
    assert "moved" not in line
    assert times() == before


def test_plain_region_means_follow_the_true_signals(study, f2s, tmp_path):
    f2s(study.raw, tmp_path, "participant", "--denoise", "none", "-w", study.out / ".work")
    for run in ("plain", "echoes"):
        series = read_series(one(tmp_path, f"*{run}*mean_timeseries.tsv"))[DUMMY_SCANS:]
        assert np.median(correlations(series, study.truth[run].series[DUMMY_SCANS:])) > 0.9


def test_a_bad_t1w_fails_its_runs_and_no_others(study, head, f2s, tmp_path):
    raw, out = (
        shutil.copytree(folder, tmp_path / folder.name) for folder in (study.raw, study.out)
    )
    one(raw, "*T1w.nii.gz").write_bytes(b"not an image")
    one(raw, "*short_bold.nii").write_bytes(b"nor is this")
    for path in raw.glob("sub-01/func/*acq-echoes*"):
        path.unlink()
    for path in raw.glob("sub-01/func/*acq-plain*"):  # for a second person, who has no T1w
        (raw / "sub-02/func").mkdir(parents=True, exist_ok=True)
        shutil.copy(path, raw / "sub-02/func" / path.name.replace("sub-01", "sub-02"))
    status, log = f2s(raw, out, "participant", "--nprocs", "1")
    assert (status, len(errors(log))) == (1, 2)
    assert "plain_bold.nii: its T1w cannot be used" in log
    assert "sub-01_T1w.nii.gz: is damaged" in log
    assert list(out.glob("sub-01/func/*plain*")) == [], "outdated labels must not stay"
    assert "sub-02_task-rest_acq-plain_bold.nii: it has no T1w" in log
    assert sidecar(one(out, "sub-02*dseg.json"))["Registration"]["Route"] == "affine"
    assert one(out, "sub-02*predictedSC*.tsv")


def test_a_real_run_agrees_with_ants(real_data, f2s, tmp_path):
    dataset, references = (
        real_data / kind / "studyforrest_t1_bold" for kind in ("images", "references")
    )
    assert f2s(dataset, tmp_path, "participant", "--denoise", "none", "--nprocs", "1")[0] == 0
    labels = read_volume(one(tmp_path, "*func/*dseg.nii.gz")).data
    assert mean_dice(labels, read_volume(references / "bold_aal90_labels.nii.gz").data) >= 0.88
    series = read_series(one(tmp_path, "*mean_timeseries.tsv"))
    expected = read_series(references / "bold_aal90_timeseries.tsv").to_numpy()
    assert np.median(correlations(series, expected)) >= 0.98


def test_the_builder_needs_no_echoes(study, tmp_path):
    workflow = init_raw_bold_wf(Settings(denoise="none"))
    workflow.base_dir = tmp_path
    (t1w,) = study.out.glob(".work/*/*T1w/register/registration.npz")
    workflow.get_node("inputnode").inputs.trait_set(
        bold=one(study.raw, "*plain_bold.nii"), t1w_registration=t1w
    )
    workflow.run()
    series = read_series(one(tmp_path, "denoise*/*mean_timeseries.tsv"))[DUMMY_SCANS:]
    assert np.median(correlations(series, study.truth["plain"].series[DUMMY_SCANS:])) > 0.9
