"""Bad input gets a clear error, the input is never changed, and no result outlives its source."""

import errno
import json
import os
import resource
import shutil
import struct
import sys
from contextlib import contextmanager

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from helpers import contents, errors, one, read_matrix, read_series, sidecar, write_pairs
from scipy.io import savemat

from f2s_pipeline import __version__, limits
from f2s_pipeline.atlas.grids import resample
from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.dwi.deconvolution import fit_fods, harmonics, hemisphere
from f2s_pipeline.dwi.tensor import fit_tensors
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.connectomes import read_functional, read_structural
from f2s_pipeline.io.diffusion import DiffusionFiles
from f2s_pipeline.io.images import BoldImage, read_volume
from f2s_pipeline.io.pairs import read_pairs
from f2s_pipeline.io.tables import read_numbers, write_records
from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.storage import load_model, save_model
from f2s_pipeline.simulation import diffusion
from f2s_workflows.interfaces import Denoise

FULL = os.strerror(errno.EFBIG)


@contextmanager
def full_disk(most_bytes):
    """The kernel refuses to let a file grow past this size, in any library and any worker."""
    before, writes_no_bytecode = resource.getrlimit(resource.RLIMIT_FSIZE), sys.dont_write_bytecode
    sys.dont_write_bytecode = True  # or an import would leave half a .pyc
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        sys.dont_write_bytecode = writes_no_bytecode


@pytest.fixture
def person(dataset):
    """A dataset of one run, without gzip, so that its files keep their size when they change."""
    shutil.rmtree(dataset / "sub-02")
    for packed in dataset.rglob("*.nii.gz"):
        nib.save(nib.load(packed), packed.with_suffix(""))
        packed.unlink()
    return dataset


@pytest.fixture
def pairs(cohort, tmp_path):
    return write_pairs(tmp_path / "in", cohort.select(range(48, 56)))


def edit_image(path, edit):
    image = nib.load(path, mmap=False)
    nib.save(nib.Nifti1Image(edit(image.get_fdata()), image.affine, image.header), path)


# Limits


def test_tables_past_the_limits_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(pd, "read_csv", None)
    with (tmp_path / "long.tsv").open("wb") as file:
        file.truncate(limits.MAX_TABLE_BYTES + 1)
    (tmp_path / "wide.csv").write_text("1," * 40_000 + "\n1,1" * 1000)
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.uint8, (6000, 6000))
    savemat(tmp_path / "a.mat", {"sc": np.eye(7)})
    small, huge = struct.pack("<ii", 7, 7), struct.pack("<ii", 10**5, 10**5)
    (tmp_path / "a.mat").write_bytes((tmp_path / "a.mat").read_bytes().replace(small, huge))
    causes = {
        "long.tsv": "is over the limit of 256 MB",
        "wide.csv": "has 1,001 × 40,001 cells; the limit is",
        "a.npy": "has 6,000 × 6,000 cells; the limit is",
        "a.mat": "has 100,000 × 100,000 cells; the limit is",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: {cause}"):
            read_numbers(tmp_path / name)


def test_a_series_of_1056_regions_is_read(tmp_path):
    names = [f"Parcel_{number}" for number in range(1056)]
    series = np.random.default_rng(0).normal(size=(20, 1056))
    np.savetxt(tmp_path / "a.tsv", series, "%.8f", "\t", header="\t".join(names), comments="")
    found = read_functional(tmp_path / "a.tsv", names).fc
    np.testing.assert_allclose(found, np.corrcoef(series.T), atol=1e-6)


def test_too_many_regions_for_a_model_are_refused_at_the_first_file(tmp_path):
    np.save(tmp_path / "sc.npy", np.ones((limits.MAX_REGIONS + 1,) * 2, np.uint8))
    (tmp_path / "pairs.csv").write_text("participant_id,functional,structural\n1,absent.csv,sc.npy")
    with pytest.raises(InputError, match=r"sc\.npy: has [\d,]+ regions; a model takes 5 to"):
        read_pairs(tmp_path / "pairs.csv")


@pytest.mark.parametrize(
    ("shape", "read", "cause"),
    [
        ((600, 600, 600), lambda path: read_volume(path, limits.MAX_ANATOMICAL_VOXELS), "limit"),
        ((256, 256, 256, 200), lambda path: DiffusionFiles(path, path).read(), "limit"),
        ((4, -4, 4), read_volume, "damaged"),
        ((4, 4, 4, 0), BoldImage, "4D series"),
    ],
)
def test_images_are_refused_from_the_header(shape, read, cause, tmp_path):
    header = nib.Nifti1Header()
    header["dim"][: len(shape) + 1] = len(shape), *shape
    header.set_sform(np.eye(4), 4)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(InputError, match=rf"a\.nii: .*{cause}"):
        read(tmp_path / "a.nii")


# Values


def test_values_that_no_table_may_hold(tmp_path):
    regions, path = list("abcdef"), tmp_path / "a.npy"
    series = np.random.default_rng(0).normal(size=(30, 6))
    cases = [
        (read_functional, np.where(np.eye(30, 6, -4), np.inf, series), "a has no finite .* 5"),
        (read_functional, np.full((30, 6), np.nan), "has 0 volumes"),
        (read_functional, series * [1, 1, 0, 0, 0, 0], "4 of 6 regions are missing or constant"),
        (read_structural, np.where(np.eye(6, k=1), np.inf, 1), "negative or infinite"),
        (read_structural, -np.ones((6, 6)), "negative or infinite"),
        (read_structural, np.eye(6), "no connections"),
    ]
    for read, values, cause in cases:
        np.save(path, values)
        with pytest.raises(InputError, match=rf"a\.npy: .*{cause}"):
            read(path, regions)
    np.save(path, series)
    path.with_suffix(".json").write_text('{"RepetitionTime": 1.5}')
    with pytest.raises(InputError, match="too short: 45 s; 60 s are needed"):
        read_functional(path, regions)


def test_constant_and_infinite_regions_are_missing_and_the_headers_tr_is_not_asked(
    person, tmp_path, f2s
):
    assert f2s(person, tmp_path / "clean", "participant")[0] == 0
    image = nib.load(bold := one(person, "*bold.nii"), mmap=False)
    data, labels = image.get_fdata(), resample(load_aal90().labels, image.shape[:3], image.affine)
    data[labels == 1], data[labels == 2, 7] = 1234.5, np.inf
    spoiled = nib.Nifti1Image(data.astype(np.float32), image.affine)
    spoiled.header["pixdim"][4] = 1500
    nib.save(spoiled, bold)
    assert f2s(person, tmp_path / "out", "participant")[0] == 0

    clean, found = (one(tmp_path / name, "*timeseries.tsv") for name in ("clean", "out"))
    assert sidecar(found)["RepetitionTime"] == 2
    assert read_series(found).iloc[:, :2].isna().all(axis=None)
    np.testing.assert_allclose(*(read_series(path).iloc[:, 2:] for path in (found, clean)), 1e-6)
    assert np.isfinite(read_matrix(one(tmp_path / "out", "*predictedSC*.tsv"))).all(axis=None)


def test_odd_entities_are_kept_and_no_repetition_time_is_assumed(person, tmp_path, f2s):
    start = "sub-01_task-simulated_acq-a+b_ce-x_rec-y_dir-AP_run-01"
    for path in list(person.rglob("sub-01_task*.*")):
        path.rename(path.with_name(path.name.replace("sub-01_task-simulated", start)))
    one(person, "*bold.json").unlink()
    status, log = f2s(person, tmp_path / "out", "participant")
    assert (status, "bold.nii: denoising needs its RepetitionTime" in log) == (1, True)
    (person / "task-simulated_bold.json").write_text('{"RepetitionTime": 0.9}')
    assert f2s(person, tmp_path / "out", "participant")[0] == 0
    series = one(tmp_path / "out", f"{start}_space-*_timeseries.tsv")
    assert sidecar(series)["RepetitionTime"] == 0.9


def test_fibres_are_found_where_no_fa_is_high(monkeypatch):
    monkeypatch.setattr(diffusion, "_RADIAL", 0.8e-3)
    phantom, random = diffusion.make_phantom((4, 4, 4)), np.random.default_rng(0)
    scan = diffusion.simulate_scan(
        phantom.bundles, phantom.b0, diffusion.simulate_gradients(), random, 80
    )
    tensors, sphere = fit_tensors(scan, mask := phantom.b0.data > 0), hemisphere(300)
    assert tensors.fa.max() < 0.6
    fibres = tensors.fa > 0.4
    fods = fit_fods(scan, mask, tensors, 6)[fibres] @ harmonics(sphere, 6).T
    cosines = (sphere.vertices[fods.argmax(axis=1)] * tensors.directions[fibres]).sum(axis=1)
    assert np.median(np.abs(cosines)) > 0.98


@pytest.mark.parametrize("damage", ["cut", "foreign"])
def test_every_command_names_an_unusable_model(damage, simulated, pairs, tmp_path, f2s):
    model, out = tmp_path / "bad.safetensors", tmp_path / "out"
    model.write_bytes(STARTER.read_bytes()[:-1] if damage == "cut" else b"PK\3\4 a torch pickle")
    for command in (
        [simulated, out, "participant", "--model"],
        ["predict", pairs, "--output-dir", out, "--model"],
        ["evaluate", pairs, out, "--model"],
        ["train", pairs, out / "new", "--init"],
    ):
        status, log = f2s(*command, model)
        assert status == 2
        assert f"{model}: is damaged or is not a safetensors file" in errors(log)[0]
        assert contents(out) == {}


# A full disk


def test_a_full_disk_stops_each_command_on_tables_and_keeps_its_old_files(
    pairs, model_file, tmp_path, f2s
):
    out, series = tmp_path / "out", pairs.with_name("sub-simulated048_timeseries.tsv")
    out.mkdir()
    shutil.copy(STARTER, out / "model")
    before = contents(tmp_path)
    for command in (
        ["train", pairs, out / "model", "--epochs", 1],
        ["evaluate", pairs, out, "--model", model_file],
        ["predict", series, "--output-dir", out, "--model", model_file],
        ["demo", tmp_path / ".demo"],
    ):
        with full_disk(100):
            status, log = f2s(*command)
        assert status in (1, 2)
        assert FULL in errors(log)[0]
        assert contents(tmp_path) == before
        assert [path.name for path in out.iterdir()] == ["model"]


def test_a_full_disk_leaves_a_table_with_its_own_sidecar(tmp_path):
    write_records(tmp_path / "a.tsv", pd.DataFrame({"score": [1]}), {"Seed": 0})
    before = contents(tmp_path)
    with full_disk(100), pytest.raises(OSError, match=r"a\.tsv"):
        write_records(tmp_path / "a.tsv", pd.DataFrame({"score": range(100)}), {"Seed": 1})
    assert contents(tmp_path) == before


def test_after_a_full_disk_the_same_command_gives_the_whole_result(person, tmp_path, f2s):
    out, whole = tmp_path / "out", tmp_path / "whole"
    for level, sizes in (("participant", (100, 4000, 60_000, 90_000)), ("group", (2000,))):
        for most_bytes in sizes:
            with full_disk(most_bytes):
                status, log = f2s(person, out, level)
            assert status in (1, 2)
            assert FULL in errors(log)[0]
            assert not list(out.rglob("*.part"))
        assert f2s(person, out, level)[0] == f2s(person, whole, level)[0] == 0
        assert contents(out) == contents(whole)


# Outputs among the inputs


@pytest.mark.parametrize("level", ["participant", "group"])
@pytest.mark.parametrize("inside", [".", "sub-01", "sub-01/func/out", "derivatives/..", "../link"])
def test_no_level_writes_into_its_input(level, inside, simulated, tmp_path, f2s):
    dataset = shutil.copytree(simulated, tmp_path / "in", copy_function=os.link)
    (tmp_path / "link").symlink_to(dataset / "sub-01")
    before = sorted(dataset.rglob("*"))
    assert f2s(dataset, dataset / inside, level)[0] == 2
    assert f2s(dataset, tmp_path / "out", "participant", "-w", dataset / inside)[0] == 2
    assert sorted(dataset.rglob("*")) == before


def test_no_level_writes_into_a_linked_participant(simulated, tmp_path, f2s):
    store = shutil.copytree(simulated, tmp_path / "store", copy_function=os.link)
    (tmp_path / "in").mkdir()
    (tmp_path / "in/sub-01").symlink_to(store / "sub-01")
    status, log = f2s(tmp_path / "in", tmp_path / "in/sub-01/out", "participant")
    assert (status, "never writes" in log) == (2, True)


@pytest.mark.parametrize("name", ["sub-simulated048_sc.tsv", "pairs.tsv"])
def test_train_replaces_no_input(name, pairs, f2s):
    before = contents(pairs.parent)
    status, log = f2s("train", pairs, pairs.with_name(name))
    assert (status, "will not be replaced" in log) == (2, True)
    assert contents(pairs.parent) == before


def test_train_does_not_replace_the_model_that_it_adapts(pairs, model_file, f2s):
    start = shutil.copy(model_file, pairs.with_name("start"))
    assert f2s("train", pairs, start, "--init", start, "--epochs", 1)[0] == 2
    assert start.read_bytes() == model_file.read_bytes()


def test_evaluate_replaces_no_input(pairs, model_file, f2s):
    table = pairs.rename(pairs.with_name("summary.tsv"))
    before = table.read_bytes()
    assert f2s("evaluate", table, table.parent, "--model", model_file)[0] == 2
    assert table.read_bytes() == before


def test_predict_beside_its_input_leaves_it_alone(pairs, model_file, f2s):
    before, options = contents(pairs.parent), ["-o", pairs.parent, "--model", model_file]
    assert f2s("predict", pairs.with_name("sub-simulated048_timeseries.tsv"), *options)[0] == 0
    assert before.items() < (after := contents(pairs.parent)).items()
    # As when a wildcard takes in the first call's results.
    assert f2s("predict", one(pairs.parent, "*predictedSC*.tsv"), *options)[0] == 2
    assert contents(pairs.parent) == after


# Stale results


def change_bold(dataset):
    edit_image(one(dataset, "*bold.nii"), lambda data: data[..., ::-1])


def change_mask(dataset):
    edit_image(one(dataset, "*mask.nii"), lambda data: data * (np.arange(data.shape[2]) % 4 > 0))


def change_confounds(dataset):
    header, *rows = (table := one(dataset, "*confounds*.tsv")).read_text().splitlines(True)
    table.write_text("".join([header, rows[0], *rows[:0:-1]]))


def change_timing(dataset):
    one(dataset, "*bold.json").write_text(json.dumps({"RepetitionTime": 1.5}))


def remove_companions(dataset):
    for pattern in ("*mask.nii", "*confounds*.tsv"):
        one(dataset, pattern).unlink()


def results(out):
    return [one(out, name).read_bytes() for name in ("*mean_timeseries.*son", "*predictedSC*.tsv")]


def test_each_changed_input_renews_the_results(person, tmp_path, f2s):
    out, model = tmp_path / "out", shutil.copy(STARTER, tmp_path / "model")

    def change_model(_):
        (changed := load_model()).reference.shrinkage.mul_(0.5)
        stamp = model.stat()
        save_model(changed, model)
        os.utime(model, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))

    seen = []
    for change in (
        str,
        change_bold,
        change_mask,
        change_confounds,
        change_timing,
        remove_companions,
        change_model,
    ):
        change(person)
        assert f2s(person, out, "participant", "--model", model)[0] == 0
        assert results(out) not in seen, change
        seen.append(results(out))
    f2s(person, tmp_path / "fresh", "participant", "--model", model)
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_file_replaced_with_the_same_size_and_time_renews_the_results(person, tmp_path, f2s):
    f2s(person, out := tmp_path / "out", "participant")
    stamps = {path: path.stat() for path in person.rglob("*.*")}
    for change in (change_bold, change_mask, change_confounds):
        before = results(out)
        change(person)
        for path, stamp in stamps.items():
            assert path.stat().st_size == stamp.st_size
            if path.stat().st_mtime_ns != stamp.st_mtime_ns:
                os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
        f2s(person, out, "participant")
        assert results(out) != before, change


def test_a_run_taken_out_of_the_input_loses_its_results(person, tmp_path, f2s):
    for path in list(person.rglob("*task-simulated*.*")):
        os.link(path, str(path).replace("task-simulated", "task-other"))
    f2s(person, out := tmp_path / "out", "participant")
    for path in list(person.rglob("*task-other*")):
        path.unlink()
    assert f2s(person, out, "participant")[0] == f2s(person, out, "group")[0] == 0
    assert "task-other_bold\tdone" not in (out / "group/status.tsv").read_text()
    assert not list((out / "sub-01").rglob("*task-other*"))


def test_another_version_does_not_use_the_cache():
    node = Denoise()
    before = node.inputs.get_hashval()[1]
    assert node.inputs.version == __version__
    node.inputs.version = "0.0.1"
    assert node.inputs.get_hashval()[1] != before


def test_predict_renews_or_retires_its_results(pairs, model_file, tmp_path, f2s):
    series, out = pairs.with_name("sub-simulated048_timeseries.tsv"), tmp_path / "out"
    command = ["predict", series, "--model", model_file, "--output-dir"]
    f2s(*command, out, "--samples", 2)
    shutil.copy(pairs.with_name("sub-simulated049_timeseries.tsv"), series)
    f2s(*command, out)
    f2s(*command, tmp_path / "fresh")
    assert contents(out) == contents(tmp_path / "fresh") != {}
    series.write_text("")
    assert (f2s(*command, out)[0], contents(out)) == (1, {})


def test_predict_keeps_a_namesake_from_another_folder(pairs, model_file, tmp_path, f2s):
    options = ["--model", model_file, "--output-dir", out := tmp_path / "out"]
    for name in ("48", "49"):
        (tmp_path / name).mkdir()
        shutil.copy(
            pairs.with_name(f"sub-simulated0{name}_timeseries.tsv"), tmp_path / name / "ts.tsv"
        )
    assert f2s("predict", tmp_path / "48/ts.tsv", *options)[0] == 0
    before = contents(out)
    status, log = f2s("predict", tmp_path / "49/ts.tsv", *options)
    assert (status, "replace those of ../48/ts.tsv" in log, contents(out)) == (2, True, before)
    assert f2s("predict", tmp_path / "48/ts.tsv", *options)[0] == 0
