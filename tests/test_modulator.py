import gzip

import nibabel as nib
import numpy as np
import pytest
from helpers import one
from isal import igzip
from nilearn.maskers import NiftiLabelsMasker

from f2s_pipeline.atlas.packaged import DATA, load_aal90
from f2s_pipeline.bold.image_confounds import count_dummy_scans, estimate_confounds
from f2s_pipeline.bold.modulator import extract_signals
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import BoldImage, Volume, read_volume

ATLAS = load_aal90()
ATLAS_FILE = DATA / "atlas-AAL90_dseg.nii.gz"


@pytest.fixture(scope="module")
def run(simulated):
    bold = nib.load(one(simulated, "sub-01*bold.nii.gz"))
    data = bold.get_fdata(dtype=np.float32)[..., :20]
    return data, bold.affine, read_volume(one(simulated, "sub-01*mask.nii.gz"))


@pytest.fixture
def extract(tmp_path):
    def save_and_extract(image, mask=None, name="bold.nii.gz"):
        nib.save(image, tmp_path / name)
        return extract_signals(BoldImage(tmp_path / name), ATLAS, mask)

    return save_and_extract


def nilearn_means(bold, mask):
    return NiftiLabelsMasker(ATLAS_FILE, mask_img=mask, standardize=None).fit_transform(bold)


def test_the_atlas_has_90_regions_on_the_right_sides():
    assert ATLAS.regions[::89] == ("Precentral_L", "Temporal_Inf_R")
    for label, name in enumerate(ATLAS.regions, 1):
        centre = nib.affines.apply_affine(
            ATLAS.labels.affine, np.argwhere(ATLAS.labels.data == label).mean(0)
        )
        assert (centre[0] < 0) == name.endswith("_L")


@pytest.mark.parametrize("source", ["simulated", "real_data"])
def test_means_equal_nilearns(source, request):
    root = request.getfixturevalue(source)
    root = root / ("sub-01" if source == "simulated" else "images/studyforrest_mni_derived")
    bold, mask = one(root, "*bold.nii.gz"), one(root, "*mask.nii.gz")
    signals = extract_signals(BoldImage(bold), ATLAS, read_volume(mask))
    covered = signals.coverage >= 0.5
    assert covered.sum() >= 85
    np.testing.assert_allclose(
        signals.regions[:, covered], nilearn_means(bold, mask)[:, covered], rtol=1e-4
    )


def test_an_oblique_grid_equals_nilearns(run, extract):
    data, affine, _ = run
    turn = nib.affines.from_matvec(nib.eulerangles.euler2mat(0.05, 0.04, -0.06))
    image = nib.Nifti1Image(data, turn @ affine)
    np.testing.assert_allclose(extract(image).regions, nilearn_means(image, None), rtol=1e-4)


def test_every_way_of_storing_a_run_gives_the_same_signals(run, extract):
    data, affine, mask = run
    clean = extract(nib.Nifti1Image(data, affine), mask)
    qform_only = nib.Nifti1Image(data, affine)
    qform_only.set_qform(affine, 4)
    qform_only.set_sform(np.eye(4), 0)
    qform_only = nib.Nifti1Image(data, None, qform_only.header)
    big_endian = nib.Nifti1Header(endianness=">")
    variants = {
        "reordered.nii.gz": nib.Nifti1Image(data, affine).as_reoriented([[2, -1], [0, 1], [1, -1]]),
        "qform.nii.gz": qform_only,
        "scaled.nii.gz": nib.Nifti1Image(data, affine, dtype=np.int16),
        "nan.nii.gz": nib.Nifti1Image(np.where(mask.data[..., None], data, np.nan), affine),
        "plain.nii": nib.Nifti1Image(data, affine),
        "nifti2.nii.gz": nib.Nifti2Image(data, affine),
        "big.nii.gz": nib.Nifti1Image(data, affine, big_endian),
    }
    for name, image in variants.items():
        signals = extract(image, mask, name)
        np.testing.assert_allclose(signals.regions, clean.regions, rtol=2e-5, err_msg=name)
        np.testing.assert_allclose(signals.coverage, clean.coverage, err_msg=name)
        dvars = [estimate_confounds(s, 2.0)["std_dvars"] for s in (signals, clean)]
        np.testing.assert_allclose(*dvars, rtol=1e-3, err_msg=name)


def test_with_no_mask_nan_and_zero_backgrounds_agree(run, extract):
    data, affine, mask = run
    brain = mask.data.astype(bool)
    brain[:, :, ::4] = False
    zero, nan = (
        extract(nib.Nifti1Image(np.where(brain[..., None], data, np.float32(fill)), affine))
        for fill in (0, np.nan)
    )
    masked = extract(nib.Nifti1Image(data, affine), Volume(brain, affine))
    for signals in (zero, nan):
        np.testing.assert_allclose(signals.regions, masked.regions)
        np.testing.assert_allclose(signals.coverage, masked.coverage)


def test_a_voxel_that_turns_nan_late_is_left_out_throughout(run, extract):
    data, affine, mask = run
    voxel = tuple(np.argwhere(mask.data)[4000])
    spoiled, without = data.copy(), mask.data.copy()
    spoiled[(*voxel, 11)], without[voxel] = np.nan, 0
    expected = extract(nib.Nifti1Image(data, affine), Volume(without, affine))
    found = extract(nib.Nifti1Image(spoiled, affine), mask)
    np.testing.assert_allclose(found.regions, expected.regions)
    np.testing.assert_allclose(found.tissues["global_signal"], expected.tissues["global_signal"])


def test_regions_outside_the_field_of_view_keep_their_columns(run, extract):
    data, affine, _ = run
    signals = extract(nib.Nifti1Image(data[:, :, :26], affine))
    top, low = ATLAS.regions.index("Paracentral_Lobule_L"), ATLAS.regions.index("Amygdala_L")
    assert signals.regions.shape == (20, 90)
    assert (signals.coverage[top], signals.coverage[low]) == (0, 1)
    assert ((signals.coverage > 0.1) & (signals.coverage < 0.9)).any()
    assert (np.isnan(signals.regions).all(axis=0) == (signals.coverage < 0.5)).all()


def test_unusable_images_are_refused_with_the_cause(run, extract):
    data, affine, _ = run
    unoriented = nib.Nifti1Image(data, None)
    cases = {
        "overlap": nib.Nifti1Image(data, nib.affines.from_matvec(affine[:3, :3], (400, 0, 0))),
        "finite and varies": nib.Nifti1Image(np.zeros_like(data), affine),
        "4D": nib.Nifti1Image(data[..., 0], affine),
        "orientation": unoriented,
        "real numbers": nib.Nifti1Image(data.astype(np.complex64), affine),
    }
    for cause, image in cases.items():
        with pytest.raises(InputError, match=f"bold.nii.gz: .*{cause}"):
            extract(image)


def test_a_packed_run_is_unpacked_once(run, extract, monkeypatch):
    unpack, opened = igzip.open, []
    monkeypatch.setattr(igzip, "open", lambda *a: opened.append(a[0].name) or unpack(*a))
    extract(nib.Nifti1Image(*run[:2]))
    assert opened.count("bold.nii.gz") == 1


def test_silent_corruption_is_caught_by_the_checksum(run, tmp_path):
    packed = bytearray(gzip.compress(nib.Nifti1Image(*run[:2]).to_bytes(), 0))
    packed[len(packed) // 2] ^= 1
    (tmp_path / "bold.nii.gz").write_bytes(packed)
    with pytest.raises(InputError, match="damaged"):
        extract_signals(BoldImage(tmp_path / "bold.nii.gz"), ATLAS)


@pytest.mark.parametrize("shape", [(1000, 1000, 1000, 10), (10, 10, 10, 60_000)])
def test_oversized_images_are_refused_from_the_header(shape, tmp_path):
    header = nib.Nifti2Header()
    header.set_data_shape(shape)
    header.set_sform(np.eye(4), 4)
    with (tmp_path / "huge.nii").open("wb") as file:
        header.write_to(file)
    with pytest.raises(InputError, match="the limit is"):
        BoldImage(tmp_path / "huge.nii")


def test_only_leading_bright_volumes_are_dummy_scans():
    signal = 1000 + np.sin(np.arange(100))
    assert count_dummy_scans(signal) == 0
    signal[[0, 1, 20]] += 50
    assert count_dummy_scans(signal) == 2
