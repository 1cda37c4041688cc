"""A Gaussian factor model of how people depart from their estimate, and its exact denoiser."""

import torch
from torch import Tensor

from f2s_pipeline.model.tensors import Fitted

_MOST_FACTORS, _PEOPLE_PER_FACTOR = 16, 6


class GaussianPrior(Fitted):
    """In its units a departure has variance 1, except `variances` along the `directions`."""

    unit: Tensor  # (edges,), in normal scores
    directions: Tensor  # (factors, edges), orthonormal
    variances: Tensor  # (factors,)

    def denoise(self, noisy: Tensor, retained: Tensor) -> tuple[Tensor, Tensor]:
        """E[clean | noisy], and the part of `noisy` that the factors leave unexplained."""
        along = noisy @ self.directions.T
        factors = (along * (1 - self._contraction(retained))) @ self.directions
        unexplained = noisy - factors
        return retained.sqrt() * unexplained + factors / retained.sqrt(), unexplained

    def doubt(self, retained: Tensor, random: torch.Generator) -> Tensor:
        """A draw of clean − E[clean | noisy]."""
        shape = len(retained), len(self.unit)
        noise = torch.randn(shape, generator=random, device=random.device).to(retained.device)
        excess = (self.variances * self._contraction(retained)).sqrt() - 1
        return (1 - retained).sqrt() * (
            noise + (noise @ self.directions.T * excess) @ self.directions
        )

    def _contraction(self, retained: Tensor) -> Tensor:
        """One over the variance of `noisy` along each direction."""
        return 1 / (retained * self.variances + 1 - retained)


def fit_prior(departures: Tensor) -> GaussianPrior:
    """Keep few factors: with many, samples would be mixtures of the training people."""
    people = len(departures)
    factors = max(1, min(_MOST_FACTORS, people // _PEOPLE_PER_FACTOR, departures.shape[1] // 10))
    _, sizes, directions = torch.linalg.svd(departures, full_matrices=False)
    power = sizes.square() / people
    signal = (power[:factors] - power[factors:].mean()).clamp_min(0)
    loadings = signal.sqrt()[:, None] * directions[:factors]
    unit = (departures.square().mean(0) - loadings.square().sum(0)).clamp_min(0.02).sqrt()
    _, sizes, directions = torch.linalg.svd(loadings / unit, full_matrices=False)
    return GaussianPrior(unit=unit, directions=directions, variances=1 + sizes.square())
