"""MGCN-GAN (Zhang, Wang and Zhu 2022): several GCNs side by side, against a GCN discriminator."""

from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, mse_loss, softplus

from benchmarks.paper.comparators.base import Comparator, Inputs
from f2s_pipeline.model.network.layers import normalised_adjacency
from f2s_pipeline.model.network.losses import correlation_loss
from f2s_pipeline.model.tensors import to_edges, to_matrix

_LEAK, _CRITIC_WIDTH = 0.05, 32


class GCN(nn.Module):
    """Its layer norms scale and shift each entry, so they can hold the mean connectome."""

    def __init__(self, regions: int, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise((regions, *widths)))
        self.norms = nn.ModuleList(nn.LayerNorm([regions, width]) for width in widths)

    def forward(self, features: Tensor, adjacency: Tensor) -> Tensor:
        for layer, norm in zip(self.layers, self.norms, strict=True):
            features = leaky_relu(norm(adjacency @ layer(features)), _LEAK)
        return features


class Critic(nn.Module):
    """The logit that a connectome is real, from three GCN layers over one-hot regions."""

    def __init__(self, regions: int) -> None:
        super().__init__()
        self.gcn = GCN(regions, *[_CRITIC_WIDTH] * 3)
        self.score = nn.Linear(regions * _CRITIC_WIDTH, 1)

    def forward(self, edges: Tensor) -> Tensor:
        adjacency = normalised_adjacency(to_matrix(edges))
        return self.score(self.gcn(torch.eye(adjacency.shape[-1]), adjacency).flatten(1))


class MGCNGAN(Comparator):
    choices: ClassVar = {"learning_rate": (3e-2, 3e-3), "coupling": (0.01, 0.3)}

    def __init__(self, targets: Tensor) -> None:
        super().__init__(targets)
        regions = self.regions
        hidden = (), (2 * regions,), (regions // 2,)
        self.branches = nn.ModuleList(GCN(regions, *widths, regions) for widths in hidden)
        self.mixture = nn.Parameter(torch.full((len(hidden),), 0.1))
        self.offset = nn.Parameter(torch.zeros(()))
        self.critic = Critic(regions)

    def forward(self, inputs: Inputs) -> Tensor:
        branches = zip(self.mixture, self.branches, strict=True)
        mixed = sum(weight * branch(*inputs) for weight, branch in branches)
        return to_edges(mixed + mixed.mT) + self.offset

    def loss(self, inputs: Inputs, targets: Tensor) -> Tensor:
        """The structure-preserving loss plus the critic's. Neither reaches the other's weights."""
        fake = self(inputs)
        critique = softplus(-self.critic(targets)) + softplus(self.critic(fake.detach()))
        frozen = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        adversarial = softplus(-torch.func.functional_call(self.critic, frozen, fake))
        by_region = mse_loss(fake, targets) + correlation_loss(to_matrix(fake), to_matrix(targets))
        structure = self.regions * by_region + correlation_loss(fake, targets)
        return structure + adversarial.mean() + critique.mean()
