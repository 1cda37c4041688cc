"""A Gaussian model of how people depart from their estimate, and its denoiser.

Edges vary together in two ways. A few factors move the whole brain. Beyond those, edges that share
a region or join neighbouring ones vary alike: in a basis of patterns over regions, each pair of
patterns has its own variance. That part is estimated from every row of every person, so unlike a
long list of factors it does not make samples resemble the training people.
"""

import torch
from torch import Tensor

from f2s_pipeline.model.marginals import normal_scores
from f2s_pipeline.model.tensors import Fitted, Random, normal_like, to_edges, to_matrix

_MOST_FACTORS, _PEOPLE_PER_FACTOR = 4, 12
_PRIOR_PEOPLE = 2  # the weight with which each variance is drawn toward the mean of its kind
_ROUNDS = 12


class GaussianPrior(Fitted):
    unit: Tensor  # (edges,): a departure of 1, in normal scores
    factors: Tensor  # (factors, edges), orthonormal
    factor_variances: Tensor
    patterns: Tensor  # (regions, regions), orthonormal columns
    pattern_variances: Tensor  # (regions, regions)

    def denoise(self, noisy: Tensor, retained: Tensor) -> Tensor:
        """E[clean | noisy], where noisy = √retained · clean + √(1 − retained) · noise."""
        return retained.sqrt() * self._filter(noisy, retained, 1)

    def doubt(self, retained: Tensor, random: Random) -> Tensor:
        """A draw of clean − E[clean | noisy]."""
        noise = normal_like(retained.expand(-1, len(self.unit)), random)
        return (1 - retained).sqrt() * self._filter(noise, retained, 0.5)

    def _filter(self, edges: Tensor, retained: Tensor, power: float) -> Tensor:
        """Scale each component by a power of its variance when clean over that when noisy.

        This is exact but for the matrix's diagonal, which is taken to be zero.
        """

        def gain(variance: Tensor, retained: Tensor) -> Tensor:
            return (variance / (retained * variance + 1 - retained)) ** power

        along, basis = edges @ self.factors.T, self.patterns
        spectrum = basis.T @ to_matrix(edges - along @ self.factors) @ basis
        spectrum = spectrum * gain(self.pattern_variances, retained[..., None])
        rest = to_edges(basis @ spectrum @ basis.T)
        along = along * gain(self.factor_variances, retained) - rest @ self.factors.T
        return rest + along @ self.factors


def fit_prior(departures: Tensor) -> GaussianPrior:
    people = len(departures)

    def pooled(variances: Tensor) -> Tensor:
        return variances.lerp(variances.mean(), _PRIOR_PEOPLE / (people + _PRIOR_PEOPLE))

    count = max(1, min(_MOST_FACTORS, people // _PEOPLE_PER_FACTOR))
    power, mixtures = torch.linalg.eigh(departures @ departures.T / people)
    factors = torch.nn.functional.normalize(mixtures[:, -count:].T @ departures)
    factor_variances = (power[-count:] - power[:-count].mean()).clamp_min(1)

    rest = to_matrix(departures - departures @ factors.T @ factors)
    patterns = torch.linalg.eigh(rest.flatten(0, 1).T @ rest.flatten(0, 1)).eigenvectors
    variances = (patterns.T @ rest @ patterns).square().sum(0) / (people - count)
    variances.diagonal().div_(2)  # symmetry doubles these
    variances = pooled(variances).clamp_min(1e-3)

    # The unit gives each edge back the variance that it really has.
    squares, products = patterns.square(), (patterns * row for row in patterns)
    crossed = torch.stack([(product @ variances * product).sum(1) for product in products])
    modelled = to_edges(squares @ variances @ squares.T + crossed)
    modelled += factor_variances @ factors.square()
    return GaussianPrior(
        unit=(pooled(departures.square().mean(0)) / modelled).sqrt(),
        factors=factors,
        factor_variances=factor_variances,
        patterns=patterns,
        pattern_variances=variances,
    )


def fit_scores(shares: Tensor, shift: Tensor) -> Tensor:
    """Everyone's normal scores, given their anchor's `shift`.

    A zero says only that a score is low. Ordering an edge's zeros at random would hide that sparse
    people are sparse throughout. So the scores are half erased, drawn again from a prior that is
    fitted to them, and the zeros put in the order of that draw.
    """
    scores = normal_scores(shares, torch.randn(shares.shape))
    half = torch.full((len(shares), 1), 0.5)
    for _ in range(_ROUNDS if (shares == 0).any() else 0):
        prior = fit_prior(scores - shift)
        noisy = half.sqrt() * ((scores - shift) / prior.unit + torch.randn(shares.shape))
        draw = prior.denoise(noisy, half) + prior.doubt(half, torch.default_generator)
        scores = normal_scores(shares, shift + prior.unit * draw)
    return scores
