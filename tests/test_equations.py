"""The paper's equations, against small cases worked out another way."""

import bct
import numpy as np
import pytest
import torch
from scipy.special import softmax

from f2s_pipeline import connectivity
from f2s_pipeline.model.marginals import fit_marginals
from f2s_pipeline.model.network import losses
from f2s_pipeline.model.network.diffusion import NOISE_STD, STEPS, Schedule, symmetric_noise
from f2s_pipeline.model.network.layers import (
    DualChannelAttention,
    GraphConvolutions,
    neighbourhoods,
    normalised_adjacency,
)
from f2s_pipeline.model.network.prior import fit_prior
from f2s_pipeline.model.tensors import to_edges, to_matrix


@pytest.fixture
def random():
    torch.manual_seed(0)
    return torch.Generator().manual_seed(0)


def test_triangles_and_matrices_convert_both_ways():
    matrix = to_matrix(torch.tensor([[1.0, 2, 3]]))
    assert matrix.tolist() == [[[0, 1, 2], [1, 0, 3], [2, 3, 0]]]
    assert to_edges(matrix).tolist() == [[1, 2, 3]]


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
