"""The paper's losses. Connectomes are (batch, edges)."""

import torch
from torch import Tensor

from f2s_pipeline.model.tensors import identity_like, invert, to_matrix

_SHARPNESS = 300  # θ times the diameter; e^-2θd must stay inside float64
_HORIZON = 8  # in median distances


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    """Eq. 8."""
    return (real - 1).square().mean() + fake.square().mean()


def adversarial_loss(fake: Tensor) -> Tensor:
    """Eq. 9."""
    return (fake - 1).square().mean()


def reconstruction_loss(estimate: Tensor, clean: Tensor, power: int) -> Tensor:
    """Eq. 10, which the paper calls both the absolute (power 1) and the squared error (2)."""
    return (estimate - clean).abs().pow(power).mean()


def correlation_loss(estimate: Tensor, measured: Tensor) -> Tensor:
    """Eq. 11's first term, as 1 − r: minimising r itself would be the wrong sign."""
    one, other = (edges - edges.mean(-1, keepdim=True) for edges in (estimate, measured))
    return 1 - torch.cosine_similarity(one, other).mean()


def betweenness_loss(estimate: Tensor, measured_betweenness: Tensor) -> Tensor:
    """Eq. 11's second term, averaged over regions as eq. 10 is over edges."""
    return (soft_betweenness(estimate) - measured_betweenness).abs().mean()


def soft_betweenness(edges: Tensor) -> Tensor:
    """Betweenness with a gradient, as a share of all pairs; an edge's length is 1 / weight.

    Counting shortest paths has no gradient. Instead every path counts with the weight
    exp(−θ length), so that the shortest dominate. Z = (I − W)⁻¹ sums them, and the share of the
    paths from i to j that pass k is z_ik z_kj / (z_ij z_kk).
    """
    weights = to_matrix(edges.double() / edges.detach().amax(-1, keepdim=True))
    regions, identity = weights.shape[-1], identity_like(weights)
    with torch.no_grad():
        distance = _distances(weights.float().reciprocal())
        distance = distance.where(distance.isfinite() & (identity == 0), torch.nan)
        # One barely attached region must not blur every other path, so its pairs are left out.
        linked = distance <= _HORIZON * distance.flatten(-2).nanmedian(-1).values[..., None, None]
        theta = _SHARPNESS / distance.where(linked, 0).amax((-2, -1), keepdim=True)
        usable = weights > theta / (1.1 * _SHARPNESS)  # longer edges are on no shortest path
    hops = torch.exp(-theta / weights.where(usable, 1)) * usable
    hops = hops / (2 * hops.detach().sum(-1, keepdim=True).amax(-2, keepdim=True)).clamp_min(1)
    paths = invert(identity - hops)
    through = ((paths @ (linked / paths.clamp_min(1e-150))) * paths).sum(-1)
    through = through / paths.diagonal(dim1=-2, dim2=-1) - 2 * linked.sum(-1)  # not k's own pairs
    return (through / ((regions - 1) * (regions - 2))).float()


def _distances(lengths: Tensor) -> Tensor:
    """Floyd and Warshall's shortest distances."""
    for via in range(lengths.shape[-1]):
        lengths = torch.minimum(lengths, lengths[..., :, via, None] + lengths[..., None, via, :])
    return lengths
