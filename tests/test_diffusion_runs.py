"""Tractography through the participant command, on simulated raw and preprocessed DWI."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import contents, errors, one, read_matrix, sidecar, validator_errors
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

from f2s_bids_app.cli import main
from f2s_bids_app.diffusion_runs import find_diffusion
from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.dwi.gradients import voxel_axes
from f2s_pipeline.dwi.motion import Target
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.dwi.session import join_runs
from f2s_pipeline.errors import InputError
from f2s_pipeline.evaluation.overlap import mean_dice
from f2s_pipeline.io.diffusion import DiffusionFiles, write_scan
from f2s_pipeline.io.files import checksum, write_json
from f2s_pipeline.io.images import read_volume
from f2s_pipeline.registration.transforms import about
from f2s_pipeline.simulation.diffusion import simulate_gradients
from f2s_pipeline.simulation.heads import Head
from f2s_pipeline.simulation.paired import choose_bundles, simulate_paired_dataset, thickened
from f2s_pipeline.simulation.raw import simulate_t1w
from f2s_pipeline.simulation.raw_diffusion import simulate_raw_scan

PREDICT = ["participant", "--no-reports"]
TRACK = [*PREDICT, "--tractography", "--streamlines", "5000"]
TENSORS = [*TRACK, "--tracking", "deterministic"]


def share_on_bundles(table, bundles):
    matrix = read_matrix(table).to_numpy()
    rows, columns = np.array([bundle.regions for bundle in bundles]).T - 1
    return matrix[rows, columns].sum() / np.nansum(np.triu(matrix))


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    """Two raw runs of ten directions. The head jitters, and between them it turns by 12°."""
    root, random = tmp_path_factory.mktemp("session"), np.random.default_rng(0)
    head, table = Head.random(random, bend_mm=0), simulate_gradients(directions=20)
    bundles = [thickened(bundle, 1) for bundle in choose_bundles(load_aal90())]
    shape, affine = head.grid(4, (180, 216, 164))
    centre, runs, moves = apply_affine(affine, np.divide(shape, 2)), [], []
    for phase, first, degrees, gain in (("AP", 1, 0, 1), ("PA", 2, 12, 3)):
        turns = Rotation.from_euler(
            "xyz", random.uniform(-2, 2, (11, 3)) + np.r_[degrees, 0, 0], True
        )
        moved = [about(centre, turn, random.uniform(-2, 2, 3)) for turn in turns.as_matrix()]
        moved[0] = moved[0] if degrees else np.eye(4)
        gradients = table.select(np.r_[0, first:21:2])
        scan = simulate_raw_scan(head, bundles, gradients, np.array(moved), random)
        path = root / f"raw/sub-01/ses-a/dwi/sub-01_ses-a_acq-x_dir-{phase}_dwi.nii"
        runs.append(write_scan(path, replace(scan, data=gain * scan.data)))
        moves += moved
    simulate_t1w(root / "raw", head, random)
    labels = head.warp.pull(load_aal90().labels, shape, affine)
    return SimpleNamespace(
        root=root, head=head, runs=runs, moves=np.array(moves), bundles=bundles, labels=labels
    )


@pytest.fixture(scope="module")
def tracked(session):
    raw, out = session.root / "raw", session.root / "out"
    assert main([str(raw), str(out), *TRACK, "--save-tractogram"]) == 0
    return raw, out


def test_motion_is_undone_and_the_gradients_turn_with_the_head(session):
    joined = join_runs(session.runs)
    brain = apply_affine(joined.scan.affine, np.argwhere(joined.mask))
    for found, true in zip(joined.moves, session.moves, strict=True):
        gaps = np.linalg.norm(apply_affine(found, brain) - apply_affine(true, brain), axis=1)
        assert gaps.mean() < 1  # a quarter of a voxel
    stated = np.vstack([run.read_gradients().directions for run in session.runs])
    felt = [move[:3, :3].T @ axis for move, axis in zip(session.moves, stated, strict=True)]
    assert joined.scan.gradients.directions == pytest.approx(np.array(felt), abs=0.02)
    first_b0, second_b0 = joined.scan.data[joined.mask][:, [0, 11]].mean(axis=0)
    assert second_b0 == pytest.approx(first_b0, rel=0.01)


def test_a_raw_session_becomes_one_valid_connectome(session, tracked):
    _, out = tracked
    counts = (
        out
        / "sub-01/ses-a/dwi/sub-01_ses-a_acq-x_atlas-AAL90_stat-count_desc-empiricalSC_relmat.tsv"
    )
    assert share_on_bundles(counts, session.bundles) > 0.3  # 16 of 4,005 edges
    assert mean_dice(read_volume(one(out, "*_dseg.nii.gz")).data, session.labels) > 0.8
    matrix, lengths = read_matrix(counts), read_matrix(one(out, "*desc-length_relmat.tsv"))
    assert tuple(matrix.index) == tuple(matrix.columns) == load_aal90().regions
    np.testing.assert_array_equal(lengths.notna(), matrix > 0)
    said = sidecar(counts)
    assert said["AssignedShare"] == pytest.approx(np.triu(matrix).sum() / 5000)
    assert (said["GradientDirections"], len(said["Sources"])) == (20, 7)
    assert "different phase directions" in said["Warnings"][0]
    assert one(out, "*_tractogram.tck")
    assert validator_errors(out) == []


def test_a_second_run_redoes_nothing_on_any_number_of_cpus(tracked, f2s):
    raw, out = tracked

    def times():
        files = [*out.glob("sub-01/ses-a/dwi/*"), *out.rglob("*.nii.gz"), *out.rglob("*.tck")]
        return {path: path.stat().st_mtime_ns for path in files}

    before = times()
    assert f2s(raw, out, *TRACK, "--save-tractogram", "--nprocs", 3)[0] == 0
    assert times() == before


def test_one_wrong_table_among_a_sessions_runs_is_named(session, tmp_path, monkeypatch):
    known = iter(np.split(session.moves, 2))
    monkeypatch.setattr(Target, "locate", lambda *_: next(known))  # the slow part
    good, wrong = session.runs[0], replace(session.runs[1], directions=tmp_path / "flipped.bvec")
    np.savetxt(wrong.directions, np.loadtxt(session.runs[1].directions) * [[1], [-1], [1]])
    with pytest.raises(InputError, match=r"flipped.bvec: does not fit .* negate its y$"):
        join_runs([good, wrong])


def test_qsipreps_image_is_registered_and_its_mrtrix_table_is_read(session, f2s, tmp_path):
    gradients, still = simulate_gradients(directions=12), np.tile(np.eye(4), (13, 1, 1))
    scan = simulate_raw_scan(
        session.head, session.bundles, gradients, still, np.random.default_rng(0)
    )
    files = write_scan(tmp_path / "in/sub-01/dwi/sub-01_space-ACPC_desc-preproc_dwi.nii.gz", scan)
    np.savetxt(files.directions, (gradients.directions @ voxel_axes(scan.affine)).T)  # as QSIPrep
    np.savetxt(files.directions.with_suffix(".b"), np.c_[gradients.directions, gradients.bvals])
    assert f2s(tmp_path / "in", tmp_path / "out", *TENSORS)[0] == 0
    counts = one(tmp_path / "out", "sub-01_space-ACPC_atlas-AAL90_stat-count*.tsv")
    assert share_on_bundles(counts, session.bundles) > 0.3
    assert "no T1w" in sidecar(counts)["Warnings"][0]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """fMRIPrep's output for seven people, and beside it preprocessed DWI of six."""
    root = tmp_path_factory.mktemp("site")
    truth = simulate_paired_dataset(root / "fmri", people=7, with_dwi=6, volumes=100)
    for folder in root.glob("fmri/sub-*/dwi"):
        shutil.move(folder, root / "dwi" / folder.parent.name / "dwi")
    return SimpleNamespace(fmri=root / "fmri", dwi=root / "dwi", bundles=truth.bundles)


def test_a_site_trains_on_its_own_scans_and_predicts_for_someone_without_dwi(site, f2s, tmp_path):
    out, model = tmp_path / "out", tmp_path / "site.safetensors"
    assert f2s(site.fmri, out, *PREDICT, "--samples", 0)[0] == 0
    assert f2s(site.dwi, out, *TENSORS)[0] == 0
    assert share_on_bundles(one(out, "sub-07*predictedSC*.tsv"), site.bundles) < 0.05

    assert f2s("train", out, model, "--epochs", 2)[0] == 0
    assert f2s(site.fmri, out, *PREDICT, "--model", model, "--participant-label", "07")[0] == 0
    predicted = one(out, "sub-07*predictedSC*.tsv")
    assert not (out / "sub-07/dwi").exists()
    assert sidecar(predicted)["ModelSHA256"] == checksum(model)
    assert share_on_bundles(predicted, site.bundles) > 0.4
    assert validator_errors(out) == []


def test_bad_scans_get_a_line_each_and_lose_their_old_results(site, f2s, tmp_path):
    dwi, out = shutil.copytree(site.dwi, tmp_path / "dwi"), tmp_path / "out"
    assert f2s(dwi, out, *TENSORS, "--participant-label", "01")[0] == 0
    np.savetxt(flipped := one(dwi, "sub-01*.bvec"), np.loadtxt(flipped) * [[-1], [1], [1]])
    one(dwi, "sub-02*.bval").write_text("0 1000 1000\n")
    one(dwi, "sub-03*.bvec").unlink()
    clipped = DiffusionFiles(*(one(dwi, f"sub-04*.{end}") for end in ("nii.gz", "bvec", "bval")))
    scan = clipped.read()
    write_scan(clipped.image, DiffusionScan(scan.data[:, :, :-12], scan.affine, scan.gradients))

    status, log = f2s(dwi, out, *TENSORS, "--participant-label", "01", "02", "03", "04")
    absent, flip, count = sorted(errors(log), key=lambda line: ("sub-03" not in line, line))
    assert status == 1
    assert "dwi.bvec: no such file" in absent
    assert "dwi.bvec: does not fit its image" in flip
    assert "negate its x" in flip
    assert "dwi.bval: has 1 × 3 values, but its image has 21 volumes" in count
    assert contents(out / "sub-01") == {}
    counts = one(out, "sub-04*empiricalSC*.tsv")
    assert "Paracentral_Lobule_L" in sidecar(counts)["MissingRegions"]
    assert read_matrix(counts)["Paracentral_Lobule_L"].isna().all()
    assert read_matrix(counts).loc["Lingual_L", "Lingual_R"] >= 0


def test_results_under_a_sessions_earlier_name_are_retired(session, tracked, f2s, tmp_path):
    raw, out = tracked[0], shutil.copytree(tracked[1] / "sub-01", tmp_path / "out/sub-01").parent
    query = write_json(tmp_path / "filter.json", {"dwi": {"direction": "AP"}})
    work = ["--work-dir", tracked[1] / ".work"]
    assert f2s(raw, out, *TENSORS, "--dwi-only", "--bids-filter-file", query, *work)[0] == 0
    assert all("_dir-AP_" in path.name for path in out.glob("sub-01/ses-a/dwi/*"))


def test_dwi_is_left_alone_without_the_option(site, f2s, tmp_path, capsys):
    status, log = f2s(site.dwi, tmp_path, "participant")
    assert (status, "--tractography" in log) == (2, True)
    with pytest.raises(SystemExit):
        f2s(site.dwi, tmp_path, "participant", "--streamlines", 5000)
    assert "--streamlines needs --tractography" in capsys.readouterr().err


def test_runs_are_joined_by_session_with_inherited_tables(tmp_path):
    files = {"dwi.bval": "0 1000", "dwi.bvec": "", "acq-b0_dwi.bval": "0 5"}
    for name in ("a_run-1", "a_run-2", "a_run-2_part-phase", "a_acq-b0", "b_rec-x_run-1"):
        files[f"sub-01/ses-{name[0]}/dwi/sub-01_ses-{name}_dwi.nii.gz"] = ""
    files["sub-01/ses-a/dwi/sub-01_ses-a_run-2_dwi.bvec"] = ""
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    first, second = find_diffusion(tmp_path, "01", {})
    assert (first.name, second.name) == ("sub-01_ses-a", "sub-01_ses-b_rec-x_run-1")
    assert [path.name for path in first.bvecs] == ["dwi.bvec", "sub-01_ses-a_run-2_dwi.bvec"]
