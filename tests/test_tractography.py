"""Tractography on arrays: a phantom of known bundles, and real scans beside MRtrix."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from dipy.core.gradients import gradient_table
from dipy.reconst.csdeconv import ConstrainedSphericalDeconvModel
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from f2s_pipeline.connectivity import to_edges
from f2s_pipeline.dwi import tracking
from f2s_pipeline.dwi.coherence import check_gradients
from f2s_pipeline.dwi.connectome import Tally
from f2s_pipeline.dwi.deconvolution import fit_fods, harmonics, hemisphere
from f2s_pipeline.dwi.gradients import make_gradients, require_usable
from f2s_pipeline.dwi.mask import mask_brain
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.dwi.tensor import fit_tensors
from f2s_pipeline.dwi.tractography import measure_connectome, measure_coverage
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.diffusion import DiffusionFiles, write_scan, write_tractogram
from f2s_pipeline.io.images import Volume, read_volume
from f2s_pipeline.simulation.diffusion import make_phantom, simulate_gradients, simulate_scan

BUNDLES = [0, 2, 4], [1, 3, 5]
REAL = ["philips_dwi32", "prisma_dwi20_sagittal"]


def scan_of(phantom, shells=(1000,), directions=30):
    gradients = simulate_gradients(shells, directions)
    return simulate_scan(phantom.bundles, phantom.b0, gradients, np.random.default_rng(0))


@pytest.fixture(scope="module")
def phantom():
    return make_phantom((3, 3.5, 4))


@pytest.fixture(scope="module")
def scan(phantom):
    return scan_of(phantom)


@pytest.fixture(scope="module")
def mask(phantom):
    return Volume(phantom.b0.data > 0, phantom.b0.affine)


@pytest.fixture(scope="module")
def connect(phantom, mask):
    return lambda scan, **options: measure_connectome(
        scan, mask, phantom.labels, 6, streamlines=3000, **options
    )


@pytest.mark.parametrize(("shells", "directions"), [((1000,), 30), ((1000, 2500), 24)])
def test_the_phantoms_bundles_are_recovered(phantom, connect, shells, directions):
    found = connect(scan_of(phantom, shells, directions))
    assert found.counts[BUNDLES].min() > 100
    assert found.counts[BUNDLES].sum() > 0.95 * to_edges(found.counts).sum()
    assert found.assigned == to_edges(found.counts).sum() / 3000
    tip_to_tip = [bundle.length + 2 * bundle.radius for bundle in phantom.bundles]
    assert found.mean_lengths[BUNDLES] == pytest.approx(tip_to_tip, rel=0.1)


def test_tensor_tracking_follows_the_bundle_that_nothing_crosses(phantom, scan, connect):
    found = connect(scan, method="deterministic")
    assert found.counts[4, 5] > 400
    assert not found.counts[4:, :4].any()
    assert found.mean_lengths[4, 5] == pytest.approx(phantom.bundles[2].length + 10, rel=0.1)


@pytest.mark.filterwarnings("ignore:The legacy descoteaux07")
def test_the_fods_agree_with_dipys(scan, mask):
    tensors, sphere = fit_tensors(scan, mask.data), hemisphere(300)
    fibres = tensors.fa > 0.4
    ours = fit_fods(scan, mask.data, tensors, 6)[fibres] @ harmonics(sphere, 6).T
    table = gradient_table(scan.gradients.bvals, bvecs=scan.voxel_directions)
    model = ConstrainedSphericalDeconvModel(
        table, (np.array([1.7e-3, 3e-4, 3e-4]), 1000), sh_order_max=6
    )
    theirs = model.fit(scan.data[fibres]).odf(sphere)
    assert np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.97
    assert ours.mean() == pytest.approx(theirs.mean(), rel=0.1)


@pytest.mark.parametrize("method", ["probabilistic", "deterministic"])
def test_the_seed_decides_the_matrix_and_the_threads_do_not(scan, connect, method):
    one, two, other = (
        connect(scan, method=method, seed=seed, threads=threads)
        for seed, threads in ((0, 1), (0, 2), (1, 1))
    )
    np.testing.assert_array_equal(one.counts, two.counts)
    np.testing.assert_array_equal(one.mean_lengths, two.mean_lengths)
    assert (one.counts != other.counts).any()


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux only")
def test_threads_work_in_a_fork_of_a_process_that_has_used_torchs():
    script = """
import os, signal, numpy, torch
torch.set_num_threads(2)
torch.rand(1000, 1000).exp()
if child := os.fork():
    os._exit(os.waitpid(child, 0)[1] > 0)
signal.alarm(60)
from f2s_pipeline.dwi.tractography import measure_connectome
from f2s_pipeline.simulation.diffusion import make_phantom, simulate_gradients, simulate_scan
p = make_phantom((4, 4, 4))
scan = simulate_scan(p.bundles, p.b0, simulate_gradients(), numpy.random.default_rng(0))
measure_connectome(scan, p.b0, p.labels, 6, method="deterministic", streamlines=100, threads=2)
os._exit(0)  # as a worker does; a normal exit would wait for threads that only the parent has
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_scan_too_large_for_the_lookup_table_tracks_the_same(scan, connect, monkeypatch):
    looked_up = connect(scan)
    monkeypatch.setattr(tracking, "_LARGEST_TABLE", 0)
    assert np.abs(connect(scan).counts - looked_up.counts).max() <= 2


def test_any_axis_order_with_its_own_bvecs_gives_the_same_matrix(scan, connect, tmp_path):
    """The bvecs are worked out by hand here, so that writer and reader cannot share a mistake."""
    x, y, z = scan.gradients.directions.T
    image, expected = nib.Nifti1Image(scan.data, scan.affine), connect(scan).counts
    for codes, bvecs in {"RAS": (-x, y, z), "LAS": (-x, y, z), "PSL": (y, z, -x)}.items():
        turn = nib.orientations.ornt_transform(*map(nib.orientations.axcodes2ornt, ("RAS", codes)))
        files = DiffusionFiles(*(tmp_path / f"{codes}.{end}" for end in ("nii", "bvec", "bval")))
        nib.save(image.as_reoriented(turn), files.image)
        np.savetxt(files.directions, bvecs)
        np.savetxt(files.bval, scan.gradients.bvals[None])
        assert np.abs(connect(files.read()).counts - expected).max() <= 2


def test_an_oblique_scan_is_tracked_in_the_world(phantom, scan, tmp_path):
    turn = from_matvec(Rotation.from_euler("xz", [25, 30], degrees=True).as_matrix(), [9, 0, -40])
    gradients = replace(scan.gradients, directions=scan.gradients.directions @ turn[:3, :3].T)
    files = write_scan(
        tmp_path / "dwi.nii", DiffusionScan(scan.data, turn @ scan.affine, gradients)
    )
    mask, labels = (
        Volume(image.data, turn @ scan.affine) for image in (phantom.b0, phantom.labels)
    )
    found = measure_connectome(files.read(), mask, labels, 6, streamlines=3000)
    assert found.counts[BUNDLES].min() > 100


def test_the_tractogram_holds_the_streamlines_that_were_counted(phantom, scan, connect, tmp_path):
    found = connect(scan, keep=lambda lines: write_tractogram(tmp_path / "all.tck", lines))
    lines, again = nib.streamlines.load(tmp_path / "all.tck").streamlines, Tally(phantom.labels, 6)
    again.add(lines, 1)
    assert len(lines) == 3000
    assert np.abs(again.counts - found.counts).max() <= 1


def test_memory_does_not_grow_with_the_streamlines_even_when_they_are_saved(
    phantom, scan, mask, tmp_path
):
    save, peaks = partial(write_tractogram, tmp_path / "all.tck"), []
    for count in (15_000, 35_000):
        tracemalloc.start()
        options = {"method": "deterministic", "streamlines": count, "keep": save}
        measure_connectome(scan, mask, phantom.labels, 6, **options)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]


def test_an_end_goes_to_the_nearest_region_within_4_mm():
    labels = np.zeros((30, 1, 1), np.uint8)
    labels[[0, 10, 13], 0, 0] = 1, 2, 4
    tally = Tally(Volume(labels, np.diag([2, 1, 1, 1])), 5)
    ends = [(3.9, 22.9), (23.1, -3.9), (0, 30.1), (1, 2)]
    tally.add([np.linspace([a, 0, 0], [b, 0, 0], 11) for a, b in ends], step=2)
    assert np.argwhere(tally.counts).tolist() == [[0, 1], [0, 3], [1, 0], [3, 0]]
    assert (tally.counts.shape, tally.assigned, tally.mean_lengths[0, 3]) == ((5, 5), 0.5, 20)
    assert np.isnan(tally.mean_lengths[1, 3])


def test_labels_that_miss_the_fibres_are_refused(phantom, scan, mask):
    elsewhere = Volume(phantom.labels.data, from_matvec(np.eye(3), [0, 0, 70]) @ scan.affine)
    with pytest.raises(InputError, match="join two regions"):
        measure_connectome(scan, mask, elsewhere, 6, method="deterministic", streamlines=1000)


def test_coverage_counts_what_the_view_and_the_mask_leave(phantom, mask):
    height = apply_affine(mask.affine, np.moveaxis(np.indices(mask.data.shape), 0, -1))[..., 2]
    cut = Volume(mask.data & (height < 8), mask.affine)
    coverage = measure_coverage(cut, phantom.labels, np.array([0.7, 1, 1, 1, 1, 1]))
    assert coverage[[0, 2, 5]] == pytest.approx([0.7, 1, 0], abs=0.1)
    with pytest.raises(InputError, match="only 0 of 6 regions"):
        measure_coverage(Volume(0 * cut.data, cut.affine), phantom.labels, np.ones(6))


def test_the_mask_keeps_a_dark_centre_that_a_cleft_joins_to_the_outside(scan, mask):
    data, (i, j, k) = scan.data.copy(), np.array(scan.shape) // 2
    data[i - 5 : i + 5, j - 4 : j + 4, k - 4 : k + 4] = data[i - 3 : i + 3, j - 3 : j + 3, :k] = 0
    found = mask_brain(replace(scan, data=data))
    assert found[ndimage.binary_erosion(mask.data, iterations=2)].all()
    assert found.sum() < 1.15 * mask.data.sum()


def test_the_mask_keeps_the_side_that_is_far_from_the_coil(scan, mask):
    shading = np.geomspace(1, 8, scan.shape[0], dtype=np.float32)[:, None, None, None]
    assert mask_brain(replace(scan, data=scan.data * shading))[mask.data].mean() > 0.95


@pytest.mark.parametrize(
    ("damage", "fix"),
    [
        (lambda g: g * [-1, 1, 1], "negate its x$"),
        (lambda g: g * [-1, 1, -1], "negate its y$"),
        (lambda g: g[:, [1, 2, 0]], "in the order z, x, y$"),
        (lambda g: g[:, [1, 0, 2]] * [-1, 1, 1], "in the order y, x, z, and then negate its y$"),
    ],
)
def test_a_wrong_table_is_refused_with_its_fix(scan, mask, damage, fix):
    assert check_gradients(scan, mask.data, np.eye(3)) > 1.15
    wrong = replace(scan.gradients, directions=damage(scan.gradients.directions))
    with pytest.raises(InputError, match=fix):
        check_gradients(replace(scan, gradients=wrong), mask.data, np.eye(3))


def test_a_table_from_another_scan_is_refused(scan, mask):
    shuffled = scan.gradients.select(np.r_[0, np.random.default_rng(0).permutation(30) + 1])
    with pytest.raises(InputError, match="its image"):
        check_gradients(replace(scan, gradients=shuffled), mask.data, np.eye(3))
    with pytest.raises(InputError, match="no brighter in the b0"):
        check_gradients(replace(scan, data=scan.data[..., ::-1]), mask.data, np.eye(3))


def test_a_b0_stored_as_60_is_a_b0_and_short_vectors_scale_b():
    vectors = np.array([[np.nan] * 3, [1, 0, 0], [0, 0.5**0.5, 0], [0, 0, 0.999], [0, 1, 0]])
    gradients = make_gradients(np.array([0, 60, 2000, 2000, 1985.0]), vectors)
    assert gradients.b0.tolist() == [True, True, False, False, False]
    assert [shell.tolist() for shell in gradients.shells] == [[2], [3, 4]]
    assert np.linalg.norm(gradients.directions, axis=1) == pytest.approx([0, 0, 1, 1, 1])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda b, g: (b[1:], g[1:]), "no b0"),
        (lambda b, g: (b[:11], np.r_[g[:6], -g[1:6]]), "5 distinct"),
        (lambda b, g: (b / 1000, g), "largest b-value is 1;"),
        (lambda b, g: (np.r_[b, 1000], np.r_[g, g[:1]]), "volume 32 .* trace or ADC"),
        (lambda b, g: (b, 2 * g), "length 2"),
        (lambda b, g: (b, np.c_[np.cos(t := np.arange(31)), np.sin(t), 0 * t]), "one plane"),
    ],
)
def test_an_unusable_table_is_refused(damage, cause):
    good = simulate_gradients()
    with pytest.raises(InputError, match=cause):
        require_usable(make_gradients(*damage(good.bvals, good.directions)))


def test_few_directions_are_enough_for_tensors_only(phantom, connect):
    scan = scan_of(phantom, directions=12)
    with pytest.raises(InputError, match="needs 15; use --tracking deterministic"):
        connect(scan)
    assert connect(scan, method="deterministic").counts[4, 5] > 400


def test_tables_are_read_in_either_layout_and_must_fit_the_image(scan, tmp_path):
    files = write_scan(tmp_path / "dwi.nii", scan)
    bvecs = np.loadtxt(files.directions)
    np.savetxt(files.directions, bvecs.T, delimiter=",", newline="\r\n", encoding="utf-8-sig")
    assert files.read_gradients().directions == pytest.approx(scan.gradients.directions, abs=1e-6)
    np.savetxt(files.directions, bvecs[:, :-1])
    with pytest.raises(InputError, match=r"dwi.bvec: has 3 × 30 values, but .* 31 volumes"):
        files.read_gradients()


def real_scan(real_data, name):
    (image,) = (real_data / "images" / name).rglob("*_dwi.nii.gz")
    start = str(image).removesuffix(".nii.gz")
    files = DiffusionFiles(image, Path(f"{start}.bvec"), Path(f"{start}.bval"))
    return files, read_volume(real_data / "references" / name / "dwi_mask.nii.gz")


@pytest.mark.parametrize("name", REAL)
def test_a_flipped_axis_is_caught_in_real_scans(real_data, name):
    files, reference = real_scan(real_data, name)
    (scan, mask), axes = files.read().cropped(reference.data > 0), files.table_axes()
    assert check_gradients(scan, mask, axes) > 1.3
    for axis, flip in zip("xyz", 1 - 2 * np.eye(3), strict=True):
        wrong = replace(
            scan.gradients, directions=(scan.gradients.directions @ axes * flip) @ axes.T
        )
        with pytest.raises(InputError, match=f"if you negate its {axis}$"):
            check_gradients(replace(scan, gradients=wrong), mask, axes)
    late = scan.gradients.select(np.r_[0, np.roll(np.arange(1, len(scan.gradients.b0)), 1)])
    with pytest.raises(InputError, match="no coherent fibres"):
        check_gradients(replace(scan, gradients=late), mask, axes)


def test_a_real_connectome_agrees_with_mrtrix(real_data):
    """The smaller scan, and the harder to match. The benchmark has both."""
    (files, mask), reference = real_scan(real_data, REAL[1]), real_data / "references" / REAL[1]
    labels = read_volume(reference / "dwi_aal90_labels.nii.gz")
    ours = measure_connectome(files.read(), mask, labels, 90, streamlines=50_000).counts
    theirs = np.loadtxt(reference / "dwi_aal90_counts.csv", delimiter=",")
    assert np.corrcoef(np.sqrt(to_edges(np.array([ours, theirs]))))[0, 1] > 0.9
