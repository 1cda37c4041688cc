"""The paper's equations, against small cases worked out another way."""

import math
from dataclasses import replace

import bct
import numpy as np
import pytest
import torch
from scipy.special import softmax

from f2s_pipeline import connectivity
from f2s_pipeline.errors import InputError
from f2s_pipeline.model.marginals import fit_marginals
from f2s_pipeline.model.network import losses
from f2s_pipeline.model.network.adversarial import Examples, Trainer
from f2s_pipeline.model.network.diffusion import NOISE_STD, STEPS, Schedule, symmetric_noise
from f2s_pipeline.model.network.generator import Condition
from f2s_pipeline.model.network.layers import (
    Discriminator,
    DualChannelAttention,
    GraphConvolutions,
    neighbourhoods,
    normalised_adjacency,
)
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.network.prior import fit_prior
from f2s_pipeline.model.presets import PRESETS
from f2s_pipeline.model.tensors import to_edges, to_matrix

PAPER = replace(PRESETS["paper"], width=4, heads=1)
# The product of 1 − β up to t = 0, 10, …, 100, where β runs from 0.001 to 0.2.
RETAINED = np.array(
    [math.prod(0.999 - 0.199 * j / 99 for j in range(t)) for t in range(0, 101, 10)]
)


class Stub(torch.nn.Module):
    """A network of one weight, which keeps what it was called with."""

    def __init__(self, weight, function):
        super().__init__()
        self.weight, self.function, self.calls = (
            torch.nn.Parameter(torch.tensor(weight)),
            function,
            [],
        )

    def forward(self, *arguments):
        self.calls.append(arguments)
        return self.function(self.weight, *arguments)


def blank(people, regions):
    return Condition(torch.zeros(people, regions, 1), torch.empty(people, 0, 0))


@pytest.fixture
def random():
    torch.manual_seed(0)
    return torch.Generator().manual_seed(0)


def test_triangles_and_matrices_convert_both_ways():
    matrix = to_matrix(torch.tensor([[1.0, 2, 3]]))
    assert matrix.tolist() == [[[0, 1, 2], [1, 0, 3], [2, 3, 0]]]
    assert to_edges(matrix).tolist() == [[1, 2, 3]]


def test_eq_1_draws_the_mean_of_a_noise_matrix_and_its_transpose(random):
    noise = to_matrix(symmetric_noise(torch.empty(20_000, 3), random))
    assert torch.equal(noise, noise.mT)
    np.testing.assert_allclose(noise.var(0), (1 - np.eye(3)) * (1 + 1) / 4, atol=0.02)
    np.testing.assert_allclose(to_edges(noise).T.corrcoef(), np.eye(3), atol=0.03)


def test_eq_2_at_every_step():
    clean, noise = torch.tensor([[2.0]]), torch.tensor([[-3.0]])
    noisy = Schedule().diffuse(clean, torch.arange(11), noise)[:, 0]
    np.testing.assert_allclose(noisy, 2 * RETAINED**0.5 - 3 * (1 - RETAINED) ** 0.5, atol=1e-5)


def test_eq_2_is_eq_1_repeated(random):
    noisy = torch.ones(200, 200)
    for beta in np.linspace(1e-3, 0.2, 100)[:30]:
        noise = torch.randn(200, 200)
        noisy = (1 - beta) ** 0.5 * noisy + beta**0.5 / 2 * (noise + noise.T)
    clean = torch.ones(1, 19900)
    direct = Schedule().diffuse(clean, torch.tensor([3]), symmetric_noise(clean, random))
    assert direct.mean() == pytest.approx(to_edges(noisy).mean().item(), abs=0.02)
    assert direct.std() == pytest.approx(to_edges(noisy).std().item(), abs=0.02)
    assert Schedule().retained[STEPS] < 1e-4


@pytest.mark.parametrize("number", [1, 2, 6])
def test_the_posterior_step_keeps_the_forward_distribution(number, random):
    schedule, clean, step = Schedule(), torch.ones(1, 100_000), torch.tensor([number])
    noisy = schedule.diffuse(clean, step, symmetric_noise(clean, random))
    earlier = schedule.posterior(clean, noisy, step, symmetric_noise(clean, random))
    retained = schedule.retained[number - 1].item()
    assert earlier.mean() == pytest.approx(retained**0.5, abs=0.01)
    assert earlier.std() == pytest.approx(NOISE_STD * (1 - retained) ** 0.5, abs=0.01)


@torch.no_grad()
def test_eq_3_attends_to_direct_and_indirect_regions_apart(random):
    layer, features = DualChannelAttention(4, heads=1), torch.randn(1, 4, 4)
    graph = to_matrix(torch.tensor([[5.0, 0, 0, 4, 0, 6]]))  # a chain
    query, value = layer.query(features)[0].numpy(), layer.value(features)[0].numpy()
    keys = layer.keys(features)[0].numpy()
    expected = features[0, 1].numpy().copy()
    for members, key in (([0, 1, 2], keys[:, :4]), ([1, 3], keys[:, 4:])):
        expected += softmax(key[members] @ query[1] / len(members) ** 0.5) @ value[members]
    np.testing.assert_allclose(layer(features, neighbourhoods(graph))[0, 1], expected, atol=1e-5)


@torch.no_grad()
def test_eq_4_on_two_regions():
    layer = GraphConvolutions(1)
    for linear in layer.children():
        linear.weight.fill_(2), linear.bias.zero_()
    adjacency = normalised_adjacency(to_matrix(torch.tensor([3.0])))  # [[1, 3], [3, 1]] / 4
    # Inner layer: relu(2 · [−2, 2] + 1) = [0, 5]. Outer: 2 · [3.75, 1.25] + 1 = [8.5, 3.5].
    assert layer(torch.tensor([[4.0], [-4.0]]), adjacency, torch.ones(1)).tolist() == [[19], [9]]


@torch.no_grad()
def test_eq_5_shares_each_heads_attention_among_a_regions_set():
    """Both heads' values are one-hot, so the output is the weights. Only the first has keys."""
    layer, features = DualChannelAttention(8, heads=2), torch.eye(4).repeat(1, 2)[None]
    for weight in layer.parameters():
        weight.zero_()
    layer.value.weight.copy_(torch.eye(8))
    layer.query.bias[0] = 1
    layer.keys.weight[0, :4] = 3**0.5 * torch.tensor([1.0, 2, 5, 100]).log()
    chain = to_matrix(torch.tensor([[5.0, 0, 0, 4, 0, 6]]))
    weights = (layer(features, neighbourhoods(chain)) - features)[0, 1].view(2, 4)
    direct = np.array([[1 / 8, 2 / 8, 5 / 8, 0], [1 / 3, 1 / 3, 1 / 3, 0]])
    np.testing.assert_allclose(weights, direct + np.array([0, 1 / 2, 0, 1 / 2]), atol=1e-6)


@torch.no_grad()
def test_eq_6_is_the_sigmoid_of_the_features_inner_products():
    generator, features = PaperGenerator(3, 1, PAPER), [[2.0, 0, 0, 0], [4, 2, 0, 0], [0, 5, 0, 0]]
    generator.encoder = Stub(0.0, lambda *_: torch.tensor([features]))
    estimate = to_matrix(generator(torch.zeros(1, 3), blank(1, 3), torch.tensor([1])))
    # The products are 8, 0 and 10. Over √4, and less 4, they are 0, −4 and 1.
    expected = [[0, 0.5, 0.01799], [0.5, 0, 0.73106], [0.01799, 0.73106, 0]]
    np.testing.assert_allclose(estimate[0], expected, atol=1e-5)


def test_eq_7_adds_fresh_noise_to_the_estimate(random):
    estimate, noisy = torch.full((2, 50_000), 0.8), torch.full((2, 50_000), 100.0)
    last, early = PaperGenerator(3, 1, PAPER).step_back(
        estimate, noisy, torch.tensor([1, 4]), random
    )
    assert torch.equal(last, estimate[0])
    assert early.mean() == pytest.approx(0.8 * RETAINED[3] ** 0.5, abs=0.01)
    assert early.var() == pytest.approx((1 - RETAINED[3]) / 2, abs=0.01)


@torch.no_grad()
def test_the_discriminator_on_two_regions():
    critic = Discriminator(regions=2, width=1)
    for name, weight in critic.named_parameters():
        weight.fill_("weight" in name)
    critic.layers[0].weight.copy_(torch.tensor([8.0, -8]))
    # With the adjacency [[1, 3], [3, 1]] / 4 and a bias of 1, the layers give
    # [−3, 5], leaked to [−0.6, 5]; then [4.6, 1.8]; then [3.5, 4.9].
    score = critic(to_matrix(torch.tensor([[3.0]])), blank(1, 2).nodes, torch.tensor([0]))
    assert score.item() == pytest.approx(4.2)


def test_algorithm_1_descends_eq_8_and_then_eqs_9_and_10():
    """Networks of one weight each, whose gradients are derived below."""
    clean, pattern = torch.tensor([0.1, 0.2, 0.6]).repeat(400, 1), torch.tensor([0.3, 0.1, 0.8])
    generator = PaperGenerator(3, 1, PAPER)
    trainer = Trainer(generator, Examples(clean, clean, blank(400, 3)), PAPER, seed=0)
    make = Stub(0.5, lambda w, noisy, *_: w * pattern.expand_as(noisy))
    generator.forward = make.forward
    trainer.discriminator = judge = Stub(0.4, lambda w, graph, *_: w * to_edges(graph).mean(1))
    trainer.fit_generator = torch.optim.SGD(make.parameters(), 0.1)
    trainer.fit_discriminator = torch.optim.SGD(judge.parameters(), 0.1)
    trainer.step(torch.arange(400))

    ((noisy, _, step),) = make.calls
    assert set(step.tolist()) == set(range(1, 11))
    assert all(torch.equal(call[2], step - 1) for call in judge.calls)
    real, fake, _ = (to_edges(call[0]).detach().numpy() for call in judge.calls)
    now, before = RETAINED[step, None], RETAINED[step - 1, None]
    for state, start, kept in (
        (noisy.numpy(), clean, now),
        (real, clean, before),
        (fake, pattern / 2, before),
    ):
        noise = state - kept**0.5 * start.numpy()
        assert np.mean(noise**2) == pytest.approx(np.mean(1 - kept) / 2, rel=0.15)
        assert abs(noise.mean()) < 0.06

    real, fake = real.mean(1), fake.mean(1)
    critic = 0.4 - 0.1 * np.mean(2 * (0.4 * real - 1) * real + 2 * 0.4 * fake**2)
    assert judge.weight.item() == pytest.approx(critic, abs=1e-6)
    adversarial = np.mean(2 * (critic * fake - 1) * critic * before[:, 0] ** 0.5 * 0.4)
    reconstruction = (0.3 - 0.1 - 0.8) / 3  # eq. 11 ignores scale, so it has no slope here
    assert make.weight.item() == pytest.approx(0.5 - 0.1 * (adversarial + reconstruction), abs=1e-5)


@torch.no_grad()
def test_algorithm_2_denoises_in_ten_strides(random):
    generator = PaperGenerator(3, 1, PAPER)
    generator.forward = lambda noisy, _, step: 0.5 * noisy + step[:, None]
    sampled = generator.sample(blank(1, 3), random)[-1]
    random.manual_seed(0)
    noises = (torch.randn(1, 3, generator=random).numpy() / 2**0.5 for _ in range(11))
    state = next(noises)
    for t in range(90, -1, -10):
        estimate, kept = 0.5 * state + (t + 10) / 10, RETAINED[t // 10]
        state = kept**0.5 * estimate + (1 - kept) ** 0.5 * next(noises)
    np.testing.assert_allclose(sampled, state, atol=1e-5)


def test_longer_series_are_cropped_to_their_start_and_shorter_ones_refused():
    series = np.array([[1.0, 7], [3, 5], [90, -40]])
    nodes = PaperGenerator(2, 2, PAPER).condition([connectivity.Scan.from_series(series)]).nodes
    np.testing.assert_allclose(nodes[0], np.array([[-1, 1], [1, -1]]) / 2**0.5, atol=1e-6)
    with pytest.raises(InputError, match="has 3 volumes, but this paper-preset model needs 4"):
        PaperGenerator(2, 4, PAPER).condition([connectivity.Scan.from_series(series)])


def test_eqs_8_to_11():
    real, fake = torch.tensor([1.0, 0.5]), torch.tensor([0.0, 0.4])
    assert losses.discriminator_loss(real, fake) == pytest.approx(0.125 + 0.08)
    assert losses.adversarial_loss(fake) == pytest.approx(0.68)
    assert losses.reconstruction_loss(real, fake, 1) == pytest.approx(0.55)
    assert losses.reconstruction_loss(real, fake, 2) == pytest.approx(0.505)
    assert losses.correlation_loss(
        torch.tensor([[1.0, 2, 3]]), torch.tensor([[1.0, 3, 2]])
    ) == pytest.approx(0.5)


def exact_betweenness(edges):
    matrix = connectivity.to_matrix(edges)
    return bct.betweenness_wei(bct.invert(matrix)) / ((len(matrix) - 1) * (len(matrix) - 2))


def test_eq_11_compares_betweenness_region_by_region():
    chain, star = torch.tensor([[1.0, 0, 0, 1, 0, 1]]), torch.tensor([[1.0, 1, 1, 0, 0, 0]])
    # Each inner region of the chain carries 2 of 3 pairs; the star's hub carries all.
    loss = losses.betweenness_loss(chain, losses.soft_betweenness(star))
    assert loss == pytest.approx((1 + 2 / 3 + 2 / 3 + 0) / 4, abs=1e-5)


def test_soft_betweenness_of_a_chain_with_a_region_cut_off():
    chain = torch.tensor([[1.0, 0, 0, 0, 1, 0, 0, 1, 0, 0]])
    np.testing.assert_allclose(
        losses.soft_betweenness(chain)[0], [0, 1 / 3, 1 / 3, 0, 0], atol=1e-6
    )


def test_soft_betweenness_is_near_exact_on_real_connectomes(real_data):
    for name in ("prague_aal90_sc", "ghent_dk68"):
        edges = np.load(real_data / f"cohorts/{name}.npz")["sc"][:2]
        for soft, person in zip(losses.soft_betweenness(torch.tensor(edges)), edges, strict=True):
            assert np.corrcoef(soft, exact_betweenness(person.astype(float)))[0, 1] > 0.98


def test_the_betweenness_loss_has_a_useful_gradient(cohort):
    start, target = torch.tensor(cohort.shares[:2], dtype=torch.float32).split(1)
    edges, goal = start.clone().requires_grad_(), losses.soft_betweenness(target)
    before = losses.betweenness_loss(edges, goal)
    before.backward()
    direction = start * edges.grad
    moved = start * torch.exp(-0.02 * direction / direction.abs().max())
    assert losses.betweenness_loss(moved, goal) < before


def test_the_priors_denoiser_is_near_the_gaussian_posterior(random):
    ends = to_edges(torch.eye(24)[:, :, None] + torch.eye(24)[:, None])  # edges share their regions
    covariance = (ends.T @ ends + torch.eye(276)) / 3
    clean = torch.randn(400, 276) @ torch.linalg.cholesky(covariance).T
    prior, retained = fit_prior(clean), torch.full((400, 1), 0.3)
    covariance = covariance / prior.unit.outer(prior.unit)
    gain = 0.3**0.5 * covariance @ torch.linalg.inv(0.3 * covariance + 0.7 * torch.eye(276))
    noisy = 0.3**0.5 * clean / prior.unit + 0.7**0.5 * torch.randn(400, 276)
    exact = noisy @ gain
    assert (prior.denoise(noisy, retained) - exact).norm() < 0.15 * exact.norm()
    doubt = (covariance - 0.3**0.5 * gain @ covariance).diagonal().mean().item()
    assert prior.doubt(retained, random).var() == pytest.approx(doubt, rel=0.15)


def test_marginals_recover_sparsity_and_tails(random):
    scores = torch.randn(4000, 3)
    values = scores.mul(torch.tensor([0.3, 1.0, 1.0])).exp() * (
        scores > torch.tensor([-9, -9, 0.5])
    )
    drawn = fit_marginals(values).weights(torch.randn(20_000, 3))
    levels = torch.tensor([0.05, 0.5, 0.75, 0.95])
    np.testing.assert_allclose(drawn.quantile(levels, 0), values.quantile(levels, 0), rtol=0.1)
    np.testing.assert_allclose((drawn == 0).float().mean(0), [0, 0, 0.69], atol=0.02)
