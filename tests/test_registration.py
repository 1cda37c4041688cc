from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.errors import InputError
from f2s_pipeline.evaluation.overlap import mean_dice
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import checks, linear, nonlinear, routes, search, volumes
from f2s_pipeline.registration.routes import Registration, register_scan, register_t1w
from f2s_pipeline.registration.template import load_template
from f2s_pipeline.registration.transforms import RIGID, Warp, largest_gap
from f2s_pipeline.simulation.heads import EPI, T1W

VIEW = (190, 230, 190)


@pytest.fixture(scope="module")
def epi(head):
    return head.scan(EPI, *head.grid(4, VIEW))


@pytest.fixture(scope="module")
def t1w(head):
    """Registered by the truth, so that these tests need no SyN."""
    return Registration(head.scan(T1W, *head.grid(3, VIEW)), head.warp, "the truth", 1)


@pytest.fixture
def quick_to_give_up(monkeypatch):
    monkeypatch.setattr(search, "USUAL_TURNS", ((0, 0, 0),))
    monkeypatch.setattr(search, "RARE_TURNS", ((18, 0, 0),))
    monkeypatch.setattr(routes, "_STARTS", 1)
    monkeypatch.setattr(linear, "largest_gap", lambda *_: 0)  # one climb from each start


def dice(found, truth, image):
    grid, labels = (image.data.shape, image.affine), load_aal90().labels
    return mean_dice(found.pull(labels, *grid), truth.pull(labels, *grid))


def pitched(degrees, shift=(0, 0, 0)):
    return from_matvec(Rotation.from_euler("x", degrees, degrees=True).as_matrix(), shift)


def test_a_shaded_t1w_in_any_storage_order_is_registered(head, epi, monkeypatch):
    monkeypatch.setattr(nonlinear, "_ITERATIONS", [30, 15, 0])
    data, affine = head.scan(T1W, *head.grid(2, VIEW))
    shaded = data * np.geomspace(0.5, 2, data.shape[1])[:, None]
    shaded[:3], shaded[9, 9, 9] = np.nan, 1e9
    stored = affine @ from_matvec(
        np.array([[0, 0, -1], [1, 0, 0], [0, 1, 0]]), [len(data) - 1, 0, 0]
    )
    found = register_t1w(Volume(shaded[::-1].transpose(1, 2, 0), stored)).warp
    assert dice(found, head.warp, epi) > 0.88
    assert dice(Warp(found.affine), head.warp, epi) < 0.8, "SyN should have had work to do"


def test_a_t1w_from_another_session_is_found_from_other_starts(head, epi, t1w):
    move = pitched(25, (50, -40, 70))
    found = register_scan(Volume(epi.data, move @ epi.affine), t1w)
    assert dice(found.warp.after(move), head.warp, epi) > 0.95


def test_a_climb_that_stops_short_is_resumed(epi, t1w, monkeypatch):
    monkeypatch.setattr(linear, "_STEPS", 3)
    match = linear.Match(t1w.image, t1w.image.data > 500, epi, 6, any_contrast=True)
    once, settled = (match.improve(pitched(5, (5, 0, 5)), RIGID, climbs) for climbs in (1, 8))
    gaps = [largest_gap(found, np.eye(4), match.points) for found in (once, settled)]
    assert gaps[0] > 2 > 1 > gaps[1]


@pytest.mark.parametrize("brightness", [EPI, (1000, 1050, 500, 300)], ids=["usual", "dark CSF"])
def test_the_direct_route_needs_no_t1w(brightness, head, epi):
    found = register_scan(head.scan(brightness, epi.data.shape, epi.affine))
    assert dice(found.warp, head.warp, epi) > 0.68


def test_a_failed_search_is_widened(head, epi, monkeypatch):
    monkeypatch.setattr(search, "USUAL_TURNS", ((0, 0, 0),))
    monkeypatch.setattr(search, "RARE_TURNS", ((100, 0, 0),))
    found = register_scan(Volume(epi.data, pitched(100) @ epi.affine))
    assert dice(found.warp.after(pitched(100)), head.warp, epi) > 0.68


def test_what_is_not_a_whole_head_is_refused(epi, t1w, quick_to_give_up):
    data, affine = epi
    noise = np.random.default_rng(0).random(data.shape)
    phantom = Volume(volumes.grow(Volume(data > 500, affine), 4) + 0.05 * noise, affine)
    slab = Volume(data[..., 28:39], affine @ from_matvec(np.eye(3), [0, 0, 28]))
    for cause, register, *arguments in [
        ("the template from any start: the best match", register_t1w, phantom),
        ("the template from any start: the best match", register_scan, Volume(noise, affine)),
        ("the T1w from any start: the best match", register_scan, phantom, t1w),
        (
            "the T1w from any start: the best match",
            register_scan,
            Volume(data[::-1, ::-1], affine),
            t1w,
        ),
        (r"only \d\d% of the brain is in view", register_scan, slab, t1w),
        ("it is blank", register_t1w, Volume(0 * data, affine)),
        ("not that of a whole head", register_t1w, Volume(data, np.diag([4e-3] * 3 + [1]))),
    ]:
        with pytest.raises(InputError, match=cause):
            register(*arguments)


def test_a_good_match_of_an_implausible_size_is_refused():
    fit = checks.Fit(np.diag([0.8, 0.9, 1, 1]), peak=0.3, in_view=1)
    assert fit.fault is None
    for scales in ([0.4, 0.4, 0.4], [0.7, 1, 1.1]):
        assert "times an adult" in replace(fit, transform=np.diag([*scales, 1])).fault


def test_a_warp_that_folds_or_spoils_the_match_is_refused(monkeypatch):
    template = load_template()
    folded, shifted = np.zeros((2, 3, *template.t1w.data.shape), np.float32)
    folded[0, 40, 50, 45], shifted[1] = 10, 6
    tries = iter([folded, shifted])
    monkeypatch.setattr(nonlinear, "_syn", lambda *_: next(tries))
    with pytest.raises(InputError, match="folds or spoils"):
        nonlinear.warp_to_template(template.t1w, np.eye(4), template)


def test_labels_move_by_world_coordinates_and_are_never_blended():
    atlas = load_aal90().labels
    pulled = Warp(from_matvec(np.eye(3), [4.4, 0, 0])).pull(atlas, atlas.data.shape, atlas.affine)
    assert (pulled[:-2] == atlas.data[2:]).all()
