"""A Gaussian model of how people depart from their estimate, and its denoiser.

Edges vary together in two ways. A few factors move the whole brain. Beyond those, edges that share
a region or join neighbouring ones vary alike: in a basis of patterns over regions, each pair of
patterns has its own variance. That part is estimated from every row of every person, so unlike a
long list of factors it does not remember anyone.
"""

import torch
from torch import Tensor

from f2s_pipeline.model.marginals import normal_scores
from f2s_pipeline.model.tensors import Fitted, to_edges, to_matrix

MOST_FACTORS, PEOPLE_PER_FACTOR = 4, 12
ROUNDS, KEEP = 12, 0.5  # of drawing the zeros' order, and the share of each round's that is kept


class GaussianPrior(Fitted):
    unit: Tensor  # (edges,): a departure of 1, in normal scores
    factors: Tensor  # (factors, edges), orthonormal
    factor_variances: Tensor
    patterns: Tensor  # (regions, regions), orthonormal columns
    pattern_variances: Tensor  # (regions, regions)

    def denoise(self, noisy: Tensor, retained: Tensor) -> Tensor:
        """E[clean | noisy], where noisy = √retained · clean + √(1 − retained) · noise."""
        return retained.sqrt() * self._filter(noisy, retained, 1)

    def doubt(self, retained: Tensor, random: torch.Generator) -> Tensor:
        """A draw of clean − E[clean | noisy]."""
        shape = len(retained), len(self.unit)
        noise = torch.randn(shape, generator=random, device=random.device).to(retained.device)
        return (1 - retained).sqrt() * self._filter(noise, retained, 0.5)

    def _filter(self, edges: Tensor, retained: Tensor, power: float) -> Tensor:
        """Scale each component by a power of its variance when clean over that when noisy."""

        def gain(variance: Tensor, retained: Tensor) -> Tensor:
            return (variance / (retained * variance + 1 - retained)) ** power

        along, basis = edges @ self.factors.T, self.patterns
        spectrum = basis.T @ to_matrix(edges - along @ self.factors) @ basis
        rest = to_edges(
            basis @ (spectrum * gain(self.pattern_variances, retained[..., None])) @ basis.T
        )
        along = along * gain(self.factor_variances, retained) - rest @ self.factors.T
        return rest + along @ self.factors


def fit_prior(departures: Tensor) -> GaussianPrior:
    people, variance = len(departures), departures.square().mean(0).clamp_min(0.02)
    count = max(1, min(MOST_FACTORS, people // PEOPLE_PER_FACTOR))
    power, mixtures = torch.linalg.eigh(departures @ departures.T / people)
    factors = torch.nn.functional.normalize(mixtures[:, -count:].T @ departures)
    factor_variances = (power[-count:] - power[:-count].mean()).clamp_min(1)

    rest = to_matrix(departures - departures @ factors.T @ factors)
    rows = rest.flatten(0, 1)
    patterns = torch.linalg.eigh(rows.T @ rows).eigenvectors
    pattern_variances = (patterns.T @ rest @ patterns).square().sum(0) / (people - count)
    pattern_variances.diagonal().div_(2)  # these are not repeated across the diagonal

    squares = patterns.square()
    crossed = torch.stack(
        [((both := patterns * row) @ pattern_variances * both).sum(1) for row in patterns]
    )
    modelled = (
        to_edges(squares @ pattern_variances @ squares.T + crossed)
        + factor_variances @ factors.square()
    )
    return GaussianPrior(
        unit=(variance / modelled.clamp_min(1e-6)).sqrt(),
        factors=factors,
        factor_variances=factor_variances,
        patterns=patterns,
        pattern_variances=pattern_variances.clamp_min(1e-3),
    )


def fit_scores(shares: Tensor, shift: Tensor, seen: Tensor) -> tuple[Tensor, GaussianPrior]:
    """Everyone's normal scores, and the prior that the `seen` people's departures follow.

    A zero says only that a score is low. Ordering an edge's zeros at random would hide that sparse
    people are sparse throughout, so they are ordered by draws from the prior, which is refitted.
    """
    guess, retained = torch.randn(shares.shape), torch.full((len(shares), 1), KEEP)
    for _ in range(ROUNDS if (shares == 0).any() else 1):
        scores = normal_scores(shares, guess)
        prior = fit_prior((scores - shift)[seen])
        noisy = KEEP**0.5 * (scores - shift) / prior.unit + (1 - KEEP) ** 0.5 * torch.randn(
            shares.shape
        )
        draw = prior.denoise(noisy, retained) + prior.doubt(retained, torch.default_generator)
        guess = shift + prior.unit * draw
    return scores, prior
