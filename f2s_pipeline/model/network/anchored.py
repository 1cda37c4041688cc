"""The default generator: it draws a person's departure from their closed-form estimate."""

import torch
from torch import Tensor, nn

from f2s_pipeline.model.marginals import Marginals
from f2s_pipeline.model.network.diffusion import NOISE_STD, symmetric_noise
from f2s_pipeline.model.network.generator import Condition, Generator
from f2s_pipeline.model.network.layers import RegionEncoder
from f2s_pipeline.model.network.prior import GaussianPrior
from f2s_pipeline.model.presets import Preset
from f2s_pipeline.model.tensors import to_edges, to_matrix, to_shares

NODE_FEATURES = 4
_EDGE_WIDTH, _GRAM_RANK = 8, 8


class AnchoredGenerator(Generator):
    """A₀ is each edge's normal score less the anchor's, in the prior's units.

    The network learns only what a Gaussian prior's exact denoiser gets wrong, so it starts from a
    working sampler, and a small cohort cannot make it worse than one.
    """

    spread: Tensor  # (edges,), a factor on the departures that are decoded

    def __init__(self, marginals: Marginals, prior: GaussianPrior, preset: Preset) -> None:
        regions = len(to_matrix(marginals.mean))
        super().__init__(regions)
        self.marginals, self.prior = marginals, prior
        self.register_buffer("spread", torch.ones(self.edge_count))
        self.encoder = RegionEncoder(regions, NODE_FEATURES + 2, preset.width, preset.heads)
        self.to_ends = nn.Linear(preset.width, 2 * _GRAM_RANK + 1)
        self.edge_network = nn.Sequential(
            nn.Linear(8, _EDGE_WIDTH), nn.SiLU(), nn.Linear(_EDGE_WIDTH, 1)
        )
        self.gains = nn.Parameter(torch.zeros(len(self.schedule.retained), 3))

    def condition(self, shift: Tensor, tangent: Tensor) -> Condition:
        """From the anchor's shift in square-root shares, and tangent-space connectivity."""
        regions = tangent.shape[-1]
        edges = torch.stack([self.marginals.in_scores(shift), to_edges(tangent) * regions**0.5], -1)
        nodes = torch.cat([self._pool(edges[..., 0]), self._pool(edges[..., 1])], -1)
        return Condition(nodes, edges)

    def encode(self, scores: Tensor, condition: Condition) -> Tensor:
        return (scores - condition.edges[..., 0]) / self.prior.unit * NOISE_STD

    def departure(self, clean: Tensor) -> Tensor:
        """A₀ in normal scores."""
        return clean * self.prior.unit / NOISE_STD

    def decode(self, clean: Tensor, condition: Condition) -> Tensor:
        scores = condition.edges[..., 0] + self.spread * self.departure(clean)
        return to_shares(self.marginals.weights(scores))

    def forward(self, noisy: Tensor, condition: Condition, step: Tensor) -> Tensor:
        retained = self.schedule.retained[step, None]
        gaussian = self.prior.denoise(noisy / NOISE_STD, retained)
        unexplained = noisy / NOISE_STD - retained.sqrt() * gaussian
        marginals, shift = self.marginals, condition.edges[..., 0]
        roots = marginals.root_mean + marginals.root_std * (shift + gaussian * self.prior.unit)
        graph = to_matrix(roots / marginals.root_mean.max())
        nodes = torch.cat([condition.nodes, self._pool(unexplained)], -1)
        left, right, own = self.to_ends(self.encoder(nodes, graph, step)).split(_GRAM_RANK, -1)
        gram = left @ right.mT / _GRAM_RANK
        ends = torch.stack([to_edges(gram + gram.mT), to_edges(own + own.mT)], -1)
        context = (
            gaussian,
            retained.sqrt(),
            marginals.root_mean / marginals.root_mean.max(),
            marginals.absent_below.clamp(-3, 3) / 3,
        )
        features = torch.cat(
            [ends, condition.edges, torch.stack(torch.broadcast_tensors(*context), -1)], -1
        )
        terms = torch.cat([ends, self.edge_network(features)], -1)
        correction = (terms @ self.gains[step, :, None])[..., 0]
        return NOISE_STD * (gaussian + (1 - retained).sqrt() * correction)

    def step_back(
        self, estimate: Tensor, noisy: Tensor, step: Tensor, random: torch.Generator
    ) -> Tensor:
        """DDPM's posterior, from a draw of A₀: with long strides its mean would lose variance."""
        doubt = self.prior.doubt(self.schedule.retained[step, None], random)
        clean = estimate + NOISE_STD * doubt
        return self.schedule.posterior(clean, noisy, step, symmetric_noise(noisy, random))

    def _pool(self, edges: Tensor) -> Tensor:
        """Each region's plain and strength-weighted sum of its edges: (people, regions, 2)."""
        strength = to_matrix(self.marginals.root_mean)
        weights = nn.functional.normalize(
            torch.stack([torch.ones_like(strength), strength], -1), dim=1
        )
        return torch.einsum("bij,ijk->bik", to_matrix(edges), weights)
