import nibabel as nib
import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy.spatial.transform import Rotation

from f2s_pipeline.bold.echoes import echo_weights
from f2s_pipeline.bold.raw_confounds import framewise_displacement
from f2s_pipeline.bold.realign import realign
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import BoldImage, Volume
from f2s_pipeline.registration.motion import Realigner, undo_motion
from f2s_pipeline.registration.transforms import about, largest_gap, motion_parameters
from f2s_pipeline.simulation.heads import EPI


@pytest.fixture(scope="module")
def still(head):
    return head.scan(EPI, *head.grid(3.5, (190, 220, 130)))


def save(path, volumes, affine):
    nib.save(nib.Nifti1Image(np.float32(np.stack(volumes, axis=-1)), affine), path)
    return BoldImage(path)


@pytest.mark.parametrize("size", [0.2, 3, 9])
def test_motion_is_recovered_to_a_tenth_of_a_millimetre(size, head, still):
    random, realigner = np.random.default_rng(int(100 * size)), Realigner(still)
    turn, shift = random.choice([-size, size], (2, 3))
    truth = about(realigner.centre, Rotation.from_euler("xyz", turn, True).as_matrix(), shift)
    # The head is scanned anew, so that the test shares no interpolation with the code.
    moved = head.scan(EPI, still.data.shape, np.linalg.solve(truth, still.affine)).data
    found = realigner.locate(1.2 * moved + random.normal(0, 10, moved.shape))

    brain = still.data > 500
    assert largest_gap(found, truth, apply_affine(still.affine, np.argwhere(brain))) < 0.1
    (parameters,) = motion_parameters(found[None], realigner.centre)
    np.testing.assert_allclose(
        [*parameters[:3], *np.degrees(parameters[3:])], [*shift, *turn], atol=0.1
    )
    restored = undo_motion(Volume(moved, still.affine), found)
    assert np.median(np.abs(restored - still.data)[brain]) < 15


def test_dummy_scans_stay_out_of_the_reference(still, tmp_path):
    gains = [1.6, 1.3, *np.random.default_rng(0).normal(1, 0.002, 8)]
    bold = save(tmp_path / "bold.nii", [gain * still.data for gain in gains], still.affine)
    assert realign([bold]).reference.mean() == pytest.approx(still.data.mean(), rel=0.005)


def test_unusable_runs_are_refused_by_name(still, tmp_path):
    data, affine = still
    good = save(tmp_path / "good.nii", [data] * 4, affine)
    gap = save(tmp_path / "gap.nii", [data, data, 0 * data, data], affine)
    for cause, echoes, times in [
        ("gap.nii: volume 3 of 4 does not match", [gap], ()),
        ("blank.nii: is blank", [save(tmp_path / "blank.nii", [0 * data] * 3, affine)], ()),
        ("cut.nii: has another grid", [good, save(tmp_path / "cut.nii", [data] * 3, affine)], ()),
        ("good.nii: its echoes need an EchoTime each", [good, good], (0.03, 0.03)),
    ]:
        with pytest.raises(InputError, match=cause):
            realign(echoes, times)


def test_echoes_are_weighted_by_their_bold_sensitivity():
    times, t2_star = np.array([[0.012], [0.03], [0.05]]), np.array([0.015, 0.04, 0.1])
    expected = times * np.exp(-times / t2_star)
    weights = echo_weights(np.c_[900 * np.exp(-times / t2_star), np.zeros(3)], times.ravel())
    np.testing.assert_allclose(weights[:, :3], expected / expected.sum(axis=0), rtol=1e-5)
    np.testing.assert_allclose(weights.sum(axis=0), 1, rtol=1e-5)


def test_framewise_displacement_is_powers():
    motion = np.array([[0, 0, 0, 0, 0, 0], [0.1, -0.2, 0, 0.01, 0, -0.02]])
    np.testing.assert_allclose(framewise_displacement(motion), [np.nan, 0.3 + 50 * 0.03])
