"""The default generator: it draws a person's departure from their closed-form estimate."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, silu

from f2s_pipeline.model.marginals import Marginals
from f2s_pipeline.model.network.diffusion import NOISE_STD, STEPS, symmetric_noise
from f2s_pipeline.model.network.generator import Condition, Generator
from f2s_pipeline.model.network.layers import RegionEncoder
from f2s_pipeline.model.network.prior import GaussianPrior
from f2s_pipeline.model.presets import Preset
from f2s_pipeline.model.tensors import Random, to_edges, to_matrix, to_shares

_NODE_FEATURES, _GRAM_RANK = 6, 8
_TERMS, _TRAITS, _GATE_WIDTH = 9, 4, 16


class AnchoredGenerator(Generator):
    """A₀ is each edge's normal score less the anchor's, in the prior's units.

    The network learns only what the Gaussian prior's denoiser gets wrong. So it starts from a
    working sampler, and early stopping keeps a small cohort from making it worse than one.
    """

    spread: Tensor  # (edges,), a factor on the departures that are decoded
    traits: Tensor
    by_share: Tensor  # (regions, regions), each row at unit norm, as in the next
    by_root: Tensor

    def __init__(self, marginals: Marginals, prior: GaussianPrior, preset: Preset) -> None:
        regions = len(prior.patterns)
        super().__init__(regions)
        self.marginals, self.prior = marginals, prior
        self.register_buffer("spread", torch.ones(self.edge_count))
        derived = {
            "traits": _traits(marginals, prior),
            "by_share": normalize(to_matrix(marginals.mean), dim=1),
            "by_root": normalize(to_matrix(marginals.root_mean), dim=1),
        }
        for name, constant in derived.items():
            self.register_buffer(name, constant, persistent=False)
        self.encoder = RegionEncoder(regions, _NODE_FEATURES, preset.width, preset.heads)
        self.to_ends = nn.Linear(preset.width, 2 * _GRAM_RANK + 1)
        self.from_traits = nn.Linear(_TRAITS, _GATE_WIDTH)
        self.to_gates = nn.Parameter(torch.zeros(STEPS + 1, _TERMS, _GATE_WIDTH))

    def condition(self, shift: Tensor, tangent: Tensor) -> Condition:
        """From the anchor's shift in square-root shares, and tangent-space connectivity."""
        coupling = normalize(to_edges(tangent), dim=1) * self.edge_count**0.5
        edges = self.marginals.in_scores(shift), coupling
        nodes = torch.cat([self._pool(to_matrix(feature)) for feature in edges], -1)
        return Condition(nodes, torch.stack(edges, 1))

    def encode(self, scores: Tensor, condition: Condition) -> Tensor:
        return (scores - condition.edges[:, 0]) / self.prior.unit * NOISE_STD

    def departure(self, clean: Tensor) -> Tensor:
        """A₀ in normal scores."""
        return clean * self.prior.unit / NOISE_STD

    def decode(self, clean: Tensor, condition: Condition) -> Tensor:
        scores = condition.edges[:, 0] + self.spread * self.departure(clean)
        return to_shares(self.marginals.weights(scores))

    def forward(self, noisy: Tensor, condition: Condition, step: Tensor) -> Tensor:
        retained, marginals = self.schedule.retained[step, None], self.marginals
        gaussian = self.prior.denoise(noisy / NOISE_STD, retained)
        unexplained = noisy / NOISE_STD - retained.sqrt() * gaussian
        scores = condition.edges[:, 0] + gaussian * self.prior.unit
        graph = to_matrix(
            (marginals.root_mean + marginals.root_std * scores) / marginals.root_mean.max()
        )

        residue = to_matrix(unexplained)
        nodes = torch.cat([condition.nodes, self._pool(residue)], -1)
        left, right, own = self.to_ends(self.encoder(nodes, graph, step)).split(_GRAM_RANK, -1)
        nearby = self.by_share @ residue
        from_regions = torch.stack([left @ right.mT / _GRAM_RANK, own.expand_as(graph), nearby], 1)
        shift, coupling = condition.edges.unbind(1)
        from_edges = (
            gaussian,
            unexplained,
            scores.square() - 1,
            shift,
            coupling,
            coupling.square() - 1,
        )
        terms = torch.cat([to_edges(from_regions + from_regions.mT), torch.stack(from_edges, 1)], 1)
        # Each edge weighs the terms by what kind of edge it is, and by the step.
        gates = self.to_gates[step] @ silu(self.from_traits(self.traits)).T
        correction = (gates * terms).sum(1) / _GATE_WIDTH**0.5
        return NOISE_STD * (gaussian + (1 - retained).sqrt() * correction)

    def step_back(self, estimate: Tensor, noisy: Tensor, step: Tensor, random: Random) -> Tensor:
        """DDPM's posterior, from a draw of A₀: with long strides its mean would lose variance."""
        doubt = self.prior.doubt(self.schedule.retained[step, None], random)
        clean = estimate + NOISE_STD * doubt
        return self.schedule.posterior(clean, noisy, step, symmetric_noise(noisy, random))

    def _pool(self, matrices: Tensor) -> Tensor:
        """Each region's plain and strength-weighted sum of its edges: (people, regions, 2)."""
        plain = matrices.sum(-1) / len(self.by_root) ** 0.5
        return torch.stack([plain, (matrices * self.by_root).sum(-1)], -1)


def _traits(marginals: Marginals, prior: GaussianPrior) -> Tensor:
    """Each edge's strength, sparsity, variability and unit, standardised: (edges, traits)."""
    variability = marginals.root_std / (marginals.root_mean + marginals.root_mean.mean() / 10)
    sparsity = marginals.absent_below.clamp(-3, 3)
    traits = torch.stack([marginals.root_mean.sqrt(), sparsity, variability, prior.unit], 1)
    return (traits - traits.mean(0)) / (traits.std(0) + 1e-6)
