import shutil
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import nilearn
import numpy as np
import pandas as pd
import pytest
from helpers import errors, one, read_matrix, read_series, sidecar
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker

from f2s_pipeline.atlas.packaged import DATA
from f2s_pipeline.bold.denoise import MOTION, TISSUES, Design, choose_design, clean
from f2s_pipeline.bold.strategies import STRATEGIES
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.confounds import ConfoundsFile

DENOISING = [name for name in STRATEGIES if name != "none"]


def edit_confounds(dataset, edit):
    path = one(dataset, "sub-01*confounds*.tsv")
    edit(pd.read_csv(path, sep="\t")).to_csv(path, sep="\t", index=False, na_rep="n/a")
    return path


def nilearn_confounds(bold, name):
    extra = {"global_signal": "basic"} if name.endswith("gsr") else {}
    return load_confounds_strategy(str(bold), name.removesuffix("-gsr"), **extra)


@pytest.mark.parametrize("name", DENOISING)
def test_the_command_agrees_with_nilearn(name, dataset, tmp_path, f2s):
    def add_trouble(table):
        table["non_steady_state_outlier00"] = (table.index == 0) * 1
        table.loc[[30, 33, 49, 77], "framewise_displacement"] = 2.0
        return table

    edit_confounds(dataset, add_trouble)
    out, bold = tmp_path / "out", one(dataset, "sub-01*bold.nii.gz")
    assert f2s(dataset, out, "participant", "--participant-label", "01", "--denoise", name)[0] == 0
    confounds, kept = nilearn_confounds(bold, name)
    masker = NiftiLabelsMasker(
        DATA / "atlas-AAL90_dseg.nii.gz",
        mask_img=one(dataset, "sub-01*mask.nii.gz"),
        standardize=None,
    )
    expected = masker.fit_transform(bold, confounds=confounds, sample_mask=kept)
    series = one(out, "*timeseries.tsv")
    np.testing.assert_allclose(read_series(series), expected, atol=0.01)
    np.testing.assert_allclose(
        read_matrix(one(out, "*FC_relmat.tsv")), np.corrcoef(expected.T), atol=1e-3
    )
    assert sidecar(series)["CensoredVolumes"] == sorted(set(range(80)) - set(kept))
    assert set(sidecar(series)["Confounds"]) == set(confounds)


@pytest.mark.parametrize("name", DENOISING)
@pytest.mark.parametrize(
    "stem", ["test_desc-confounds_regressors", "test-v21_desc-confounds_timeseries"]
)
def test_real_fmriprep_tables_give_nilearns_columns(name, stem, tmp_path):
    start = tmp_path / "sub-01_task-rest"
    for extension in (".tsv", ".json"):
        source = Path(nilearn.__file__).parent / "interfaces/fmriprep/data" / (stem + extension)
        shutil.copy(source, f"{start}_desc-confounds_timeseries{extension}")
    bold = Path(f"{start}_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz")
    bold.touch()
    expected, kept = nilearn_confounds(bold, name)
    table = ConfoundsFile(Path(f"{start}_desc-confounds_timeseries.tsv"), 30)
    design = choose_design(table, STRATEGIES[name], 2.0, components=table.anatomical_components())
    assert set(design.regressors) == set(expected)
    assert list(np.flatnonzero(design.keep)) == list(kept)


def test_censored_spikes_do_not_leak():
    random = np.random.default_rng(0)
    series, keep = random.normal(size=(100, 3)), np.ones(100, bool)
    keep[[0, 20, 79, 99]] = False
    design = Design({"a": random.normal(size=100)}, keep)
    spiked = series + 1000 * ~keep[:, None]
    np.testing.assert_array_equal(clean(spiked, design, 2.0), clean(series, design, 2.0))


@pytest.mark.parametrize(
    ("kept", "regressors", "cause"), [(20, 2, "40 s"), (0, 2, "0 s"), (60, 80, "freedom")]
)
def test_too_little_left_is_refused(kept, regressors, cause):
    random = np.random.default_rng(0)
    design = Design(
        {str(k): random.normal(size=100) for k in range(regressors)}, np.arange(100) < kept
    )
    with pytest.raises(InputError, match=cause):
        clean(random.normal(size=(100, 3)), design, 2.0)


def test_a_first_row_without_values_drops_no_regressor(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(80, 8)), columns=[*MOTION, *TISSUES])
    change = table["rot_x"].diff().fillna(0).to_numpy()[:, None]

    def cleaned(first):
        table.loc[0, "rot_x"] = first
        table.to_csv(tmp_path / "confounds.csv", index=False)
        confounds = ConfoundsFile(tmp_path / "confounds.csv", 80)
        design = choose_design(confounds, STRATEGIES["simple"], 2.0)
        return clean(change, replace(design, keep=np.arange(80) > 1), 2.0)

    assert cleaned(np.nan).std() < 1e-9
    with pytest.raises(InputError, match="column rot_x has no value on line 2"):
        cleaned(np.inf)


def test_missing_drifts_and_expansions_are_derived(dataset):
    def design():
        table = ConfoundsFile(one(dataset, "sub-01*confounds*.tsv"), 80)
        return choose_design(table, STRATEGIES["simple"], 2.0).regressors

    full = design()
    edit_confounds(
        dataset, lambda table: table.drop(columns=table.filter(regex="cosine|power|deriv").columns)
    )
    derived = design()
    assert derived.keys() == full.keys()
    for name in full:
        np.testing.assert_allclose(derived[name], full[name], rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (
            lambda table: table.assign(csf=table["csf"].where(table.index != 9)),
            "column csf has no value on line 11",
        ),
        (lambda table: table.drop(columns="rot_y"), "no column rot_y"),
        (lambda table: table.drop(index=5), "79 rows, but the run has 80"),
    ],
)
def test_a_bad_confounds_file_is_named(edit, cause, dataset, tmp_path, f2s):
    path = edit_confounds(dataset, edit)
    status, log = f2s(dataset, tmp_path / "out", "participant", "--participant-label", "01")
    (line,) = errors(log)
    assert status == 1
    assert str(path) in line
    assert cause in line


@pytest.mark.parametrize("name", ["simple", "compcor", "scrubbing-gsr"])
def test_without_confounds_the_image_supplies_them(name, dataset, tmp_path, f2s):
    table = one(dataset, "sub-01*confounds*.tsv")
    truth = pd.read_csv(table, sep="\t")
    table.unlink()
    bold = one(dataset, "sub-01*bold.nii.gz")
    image = nib.load(bold)
    data = image.get_fdata(dtype=np.float32)
    data[..., 40] += np.random.default_rng(0).normal(scale=30, size=data.shape[:3])
    nib.save(nib.Nifti1Image(data, image.affine), bold)

    status, log = f2s(
        dataset, tmp_path / "out", "participant", "--participant-label", "01", "--denoise", name
    )
    assert status == 0
    assert "no confounds file" in log
    path = one(tmp_path / "out", "*timeseries.tsv")
    about = sidecar(path)
    assert about["ConfoundsSource"].startswith("the image")
    assert not any(column.startswith("trans") for column in about["Confounds"])
    assert (40 in about["CensoredVolumes"]) == name.startswith("scrubbing")
    truth = truth.drop(index=about["CensoredVolumes"]).reset_index()
    for nuisance in ("white_matter", "csf", "cosine00"):
        assert read_series(path).corrwith(truth[nuisance]).abs().max() < 0.1
