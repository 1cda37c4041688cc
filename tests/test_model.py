import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import contents, errors, read_matrix, scores_of, write_pairs

from f2s_pipeline.connectivity import Scan, to_edges
from f2s_pipeline.errors import InputError
from f2s_pipeline.model import cpu
from f2s_pipeline.model.card import STARTER, read_card
from f2s_pipeline.model.network.betweenness import soft_betweenness
from f2s_pipeline.model.network.generator import Condition
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.presets import PRESETS
from f2s_pipeline.model.storage import load_model, save_model
from f2s_pipeline.model.training import Options, train
from f2s_pipeline.simulation.people import simulate_cohort

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA GPU")


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_planted_link_is_recovered_and_a_shuffled_one_is_not(shuffled, cohort, tmp_path, f2s):
    order = np.roll(np.arange(48), 7 * shuffled)
    pairs, model = (
        write_pairs(tmp_path / "train", cohort.select(range(48)), order),
        tmp_path / "m.safetensors",
    )
    write_pairs(tmp_path / "test", cohort.select(range(48, 72)))
    status, log = f2s("train", pairs, model, "--epochs", 5)
    assert status == 0
    assert ("did not beat the group mean" in log) == shuffled
    assert "5/5" in log
    series = sorted((tmp_path / "test").glob("*timeseries.tsv"))
    assert f2s("predict", *series, "--output-dir", tmp_path / "out", "--model", model)[0] == 0

    tables = sorted((tmp_path / "out").glob("*predictedSC*.tsv"))
    scores = scores_of([to_edges(read_matrix(table).to_numpy()) for table in tables], cohort)
    trained = read_card(model).held_out["model"]["skill"]["value"]
    if shuffled:
        assert max(abs(scores["skill"]), abs(trained)) < 0.015
        assert scores["top1"] < 0.4
    else:
        assert min(scores["skill"], trained) > 0.3
        assert scores["top1"] > 0.9


def test_samples_follow_their_own_person(model, cohort):
    predictions = [model.predict(p.scans[0], samples=4, name=p.id) for p in cohort.people[48:]]
    assert scores_of([p.samples.mean(axis=0) for p in predictions], cohort)["individual_r"] > 0.3
    assert (predictions[0].samples == 0).any()
    assert not np.array_equal(*predictions[0].samples[:2])


def test_a_sample_does_not_depend_on_how_many_are_drawn(model, cohort):
    few, many = (model.predict(cohort.scans[50], samples=count).samples for count in (3, 6))
    np.testing.assert_array_equal(few, many[:3])
    assert len(np.unique(many, axis=0)) == 6


def test_the_fast_paths_of_a_large_batch_keep_its_values_and_gradients(monkeypatch):
    torch.manual_seed(0)
    generator = PaperGenerator(40, 30, replace(PRESETS["paper"], width=32))
    noisy, series, step = torch.randn(70, 780), torch.randn(70, 40, 30) / 5, torch.arange(70) % 10

    def run(precision):
        generator.zero_grad()
        estimate = generator(noisy, Condition(series.to(precision), series[:, :0]), step)
        estimate.square().sum().backward()
        return estimate.detach(), torch.cat([p.grad.flatten() for p in generator.parameters()])

    plain = run(torch.float32)
    monkeypatch.setattr(cpu, "_CELLS_PER_THREAD", 16 * 40**2)
    for precision, tolerance in ((torch.float32, 1e-4), (cpu.training_precision(noisy), 0.15)):
        with cpu.fast_products(noisy):
            for fast, exact in zip(run(precision), plain, strict=True):
                assert (fast - exact).norm() < tolerance * exact.norm()


def test_the_gradient_of_betweenness_is_its_slope():
    """Two routes across a square nearly tie. A tail fixes the largest weight and the diameter."""

    def of_square(sides):
        matrix = torch.zeros(7, 7, dtype=torch.float64)
        matrix[[0, 1, 0, 2], [1, 3, 2, 3]] = sides
        matrix[[0, 4, 0], [4, 5, 6]] = torch.tensor([1, 0.3, 0.3], dtype=torch.float64)
        return soft_betweenness(matrix[*torch.triu_indices(7, 7, 1)][None])

    sides = torch.tensor([0.9, 0.91, 0.92, 0.9], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.functional.jacobian(of_square, sides).abs().max() > 0.1
    assert torch.autograd.gradcheck(of_square, sides)


def test_the_signals_scale_and_form_do_not_matter(model, cohort):
    scan = cohort.people[50].scans[0]
    expected = model.predict(scan).expected
    for same in (Scan.from_series(scan.series * np.arange(1, 21) + 900), Scan(scan.fc)):
        np.testing.assert_allclose(model.predict(same).expected, expected, rtol=1e-3)


def test_a_model_file_round_trips_and_holds_nobody(model, model_file, cohort):
    scan = cohort.people[50].scans[0]
    before, after = model.predict(scan), load_model(model_file).predict(scan)
    for name in ("expected", "std", "lower", "upper", "samples"):
        np.testing.assert_array_equal(getattr(before, name), getattr(after, name))
    assert b"simulated0" not in model_file.read_bytes()
    assert all(
        48 not in tensor.shape for tensor in safetensors.torch.load_file(model_file).values()
    )
    card = read_card(model_file)
    assert (card.people, card.regions) == (48, list(cohort.regions))
    assert card.held_out["model"].keys() == card.held_out["group_mean"].keys()
    assert "small cohort" in card.terms


def test_training_is_reproducible(model_file, cohort, tmp_path):
    save_model(
        train(cohort.select(range(48)), Options(epochs=10, device="cpu")), tmp_path / "again"
    )
    assert (tmp_path / "again").read_bytes() == model_file.read_bytes()


def test_a_model_of_200_regions_is_under_100_mb(tmp_path):
    save_model(train(simulate_cohort(36, 200), Options(epochs=1)), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 100e6


def test_the_paper_preset_learns(cohort, tmp_path):
    few = cohort.select(range(20))
    save_model(train(few, Options("paper", epochs=120)), tmp_path / "paper")
    model, person = load_model(tmp_path / "paper"), cohort.people[60]
    prediction = model.predict(person.scans[0])
    for edges in (prediction.expected, prediction.samples[0]):
        assert np.corrcoef(edges, person.shares)[0, 1] > 0.6
    with pytest.raises(InputError, match="has 100 volumes"):
        model.predict(Scan.from_series(person.scans[0].series[:100]))
    with pytest.raises(InputError, match="takes time series"):
        model.predict(Scan(person.scans[0].fc))


def test_unusable_model_files_are_named(model_file, tmp_path):
    tensors, card = safetensors.torch.load_file(model_file), read_card(model_file)
    fewer = {name: tensor for name, tensor in tensors.items() if "blend" not in name}
    cases = {
        "damaged": model_file.read_bytes()[:-100],
        "not an f2s model": safetensors.torch.save({"a": torch.ones(1)}),
        "upgrade f2s": safetensors.torch.save(tensors, {"f2s": json.dumps({"format_version": 99})}),
        "do not fit its card": safetensors.torch.save(fewer, card.to_metadata()),
    }
    for cause, content in cases.items():
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match=f"bad: .*{cause}"):
            load_model(tmp_path / "bad")


def test_the_starter_resembles_an_unrelated_aal90_cohort(real_data):
    prague, starter = np.load(real_data / "cohorts/prague_aal90_sc.npz"), load_model(STARTER)
    assert starter.card.regions == list(prague["labels"])
    assert (
        np.corrcoef(starter.marginals.mean.sqrt(), np.sqrt(prague["sc"].mean(axis=0)))[0, 1] > 0.85
    )


def test_predict_goes_on_past_a_bad_file_in_any_number_of_processes(
    model_file, cohort, tmp_path, f2s
):
    write_pairs(tmp_path / "in", cohort.select(range(50, 57)))
    good, bad = sorted((tmp_path / "in").glob("*timeseries.tsv")), tmp_path / "bad.csv"
    bad.write_text("a,b\n1,2\n")
    options = ["--model", model_file, "--output-dir"]
    status, log = f2s("predict", bad, *good, *options, tmp_path / "both", "--nprocs", 2)
    assert (status, len(errors(log))) == (1, 1)
    assert "7 of 8 predictions" in log
    f2s("predict", *good[::-1], *options, tmp_path / "alone", "--nprocs", 1)
    assert contents(tmp_path / "both") == contents(tmp_path / "alone") != {}
    assert f2s("predict", good[0], tmp_path / good[0].name, *options, tmp_path / "clash")[0] == 2


def test_train_refuses_before_it_starts(cohort, tmp_path, f2s):
    pairs = write_pairs(tmp_path, cohort.select(range(3)))
    assert "needs 6 unrelated people" in f2s("train", pairs, tmp_path / "model")[1]
    assert "will not be replaced" in f2s("train", pairs, pairs)[1]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_asking_for_a_missing_gpu_is_an_error():
    with pytest.raises(InputError, match="no CUDA GPU"):
        load_model(device="cuda")


@needs_gpu
@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("trained_on", ["cpu", "cuda"])
def test_a_model_from_either_device_predicts_alike_on_both(preset, trained_on, cohort, tmp_path):
    save_model(train(cohort, Options(preset, epochs=3, device=trained_on)), tmp_path / "model")
    on_cpu, on_gpu = (
        load_model(tmp_path / "model", device).predict(cohort.scans[0], samples=4)
        for device in ("cpu", "cuda")
    )
    for name in ("expected", "std", "lower", "upper"):
        np.testing.assert_allclose(getattr(on_gpu, name), getattr(on_cpu, name), 1e-2, 1e-5)
    sampling_noise = np.linalg.norm(on_cpu.samples - on_cpu.samples[::-1])
    assert np.linalg.norm(on_gpu.samples - on_cpu.samples) < sampling_noise


@needs_gpu
def test_training_on_cuda_and_on_the_cpu_agree_within_sampling_noise(model, cohort):
    on_gpu = train(cohort.select(range(48)), Options(epochs=10, device="cuda"))
    scores = [
        scores_of(
            [each.predict(p.scans[0], samples=0).expected for p in cohort.people[48:]], cohort
        )
        for each in (model, on_gpu)
    ]
    assert scores[1]["skill"] == pytest.approx(scores[0]["skill"], abs=0.03)
    losses = [each.card.learning_curve[-1]["held_out"] for each in (model, on_gpu)]
    assert losses[1] == pytest.approx(losses[0], rel=0.15)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_models_of_format_1_still_predict_what_they_did(preset):
    """These were trained on 12 simulated people."""
    data = Path(__file__).parent / "data"
    stored = np.load(data / "format1-predictions.npz")
    found = load_model(data / f"format1-{preset}.safetensors").predict(
        Scan.from_series(stored["series"])
    )
    rows = found.expected, found.std, found.lower, found.upper, found.samples[0]
    np.testing.assert_allclose(rows, stored[preset], rtol=2e-3, atol=1e-6)
