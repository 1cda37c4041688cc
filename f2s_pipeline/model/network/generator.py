"""What both presets' generators share: the reverse process."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn

from f2s_pipeline.model.cpu import fast_products, in_cached_parts
from f2s_pipeline.model.network.diffusion import STEPS, Schedule, symmetric_noise
from f2s_pipeline.model.tensors import Random

_DRAWS = 2  # each is used with both signs


class Condition(NamedTuple):
    """What the generator is told of each person."""

    nodes: Tensor  # (people, regions, features)
    edges: Tensor  # (people, features, edges)

    def take(self, people: Tensor) -> "Condition":
        return Condition(self.nodes[people], self.edges[people])

    def repeated(self, times: int) -> "Condition":
        """Of one person."""
        return Condition(self.nodes.repeat(times, 1, 1), self.edges.repeat(times, 1, 1))

    def to(self, device: torch.device) -> "Condition":
        return Condition(self.nodes.to(device), self.edges.to(device))


class Generator(nn.Module, ABC):
    """G(A at step, fMRI, step). A is a connectome in whatever units the preset diffuses."""

    def __init__(self, regions: int) -> None:
        super().__init__()
        self.edge_count, self.schedule = regions * (regions - 1) // 2, Schedule()

    @abstractmethod
    def forward(self, noisy: Tensor, condition: Condition, step: Tensor) -> Tensor:
        """The estimate of A₀."""

    @abstractmethod
    def step_back(self, estimate: Tensor, noisy: Tensor, step: Tensor, random: Random) -> Tensor:
        """A draw of A one step earlier."""

    @abstractmethod
    def decode(self, clean: Tensor, condition: Condition) -> Tensor:
        """A₀ as shares of streamlines."""

    def sample(self, condition: Condition, random: Random) -> Tensor:
        """Algorithm 2: (steps + 1, people, edges), from pure noise to A₀."""
        people = len(condition.nodes)
        states = [symmetric_noise(condition.nodes.new_empty(people, self.edge_count), random)]

        def estimate(noisy: Tensor, step: Tensor, *parts: Tensor) -> Tensor:
            return self(noisy, Condition(*parts), step)

        with fast_products(states[0]):
            for number in range(STEPS, 0, -1):
                noisy, step = states[-1], torch.full((people,), number, device=states[0].device)
                clean = in_cached_parts(estimate, 2 * self.edge_count, noisy, step, *condition)
                states.append(self.step_back(clean, noisy, step, random))
        return torch.stack(states)

    def first_estimate(self, condition: Condition) -> Tensor:
        """The estimate from pure noise, averaged over a few fixed draws: E[A₀ | fMRI]."""
        like = condition.nodes.new_empty(_DRAWS, self.edge_count)
        noise = symmetric_noise(like, torch.Generator().manual_seed(0))
        noise, step = (
            torch.cat([noise, -noise]),
            torch.full((2 * _DRAWS,), STEPS, device=like.device),
        )
        people = torch.arange(len(condition.nodes), device=like.device)
        return torch.stack(
            [self(noise, condition.take(one.expand(len(step))), step).mean(0) for one in people]
        )
