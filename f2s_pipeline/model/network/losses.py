"""The paper's losses. Connectomes are (batch, edges)."""

import torch
from torch import Tensor

from f2s_pipeline.model.network.betweenness import soft_betweenness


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
