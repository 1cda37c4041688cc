"""Each edge's distribution over people, as a map to and from a standard normal score.

An edge is absent below the score `absent_below`. Above it, the cube root of its share is
centre + scale · (exp(skew · score) − 1) / skew. So four numbers hold its sparsity, size, spread and
tail.
"""

import torch
from torch import Tensor
from torch.special import ndtr, ndtri

from f2s_pipeline.model.tensors import TINY, Fitted

LIMIT = 4.0  # scores beyond it would extrapolate the tails
_STEADY = 0.25  # of the mean spread
_SKEWS = (0.01, -0.1, 0.1, -0.2, 0.2, -0.3, 0.3, 0.45, 0.6)
_SKEW_COST = 1.0  # in people's worth of variance, so that small cohorts keep light tails


class Marginals(Fitted):
    mean: Tensor
    root_mean: Tensor
    root_std: Tensor
    absent_below: Tensor
    centre: Tensor
    scale: Tensor
    skew: Tensor
    largest: Tensor  # of all shares
    smallest: Tensor  # a typical person's weakest connection

    def weights(self, scores: Tensor) -> Tensor:
        """Normal scores to shares, which need not sum to 1."""
        scores = scores.clamp(-LIMIT, LIMIT)
        roots = self.centre + self.scale * _bend(scores, self.skew)
        return roots.clamp_min(0).pow(3) * (scores > self.absent_below)

    def in_scores(self, root_shift: Tensor) -> Tensor:
        """A shift in square-root shares, as one in scores. Edges that barely vary barely move."""
        variance = self.root_std.square() + (_STEADY * self.root_std.mean()).square() + TINY
        return (root_shift * self.root_std / variance).clamp(-LIMIT, LIMIT)


def fit_marginals(shares: Tensor) -> Marginals:
    """Regress each edge's sorted values on normal order statistics, leaving out its zeros."""
    people = len(shares)
    roots = shares.sort(0).values.pow(1 / 3)
    present = (roots > 0).float()
    count = present.sum(0).clamp_min(1)
    root_mean = roots.sum(0) / count
    centred = (roots - root_mean) * present
    total = centred.square().sum(0)
    order = _order_statistics(people).to(shares)
    fits = []
    for skew in torch.tensor(_SKEWS):
        bent = _bend(order, skew)
        bent_mean = bent @ present / count
        variance = (bent.square() @ present - count * bent_mean.square()).clamp_min(1e-4)
        scale = (bent @ centred / variance).clamp_min(0)
        error = total - scale.square() * variance + _SKEW_COST * skew.square() * total / count
        fits.append(
            torch.stack([error, root_mean - scale * bent_mean, scale, skew.expand_as(scale)])
        )
    candidates = torch.stack(fits)
    _, centre, scale, skew = candidates.take_along_dim(candidates[:, :1].argmin(0, True), 0)[0]
    return Marginals(
        mean=shares.mean(0),
        root_mean=shares.sqrt().mean(0),
        root_std=shares.sqrt().std(0, correction=0),
        absent_below=ndtri(1 - present.mean(0)).clamp(-2 * LIMIT, 2 * LIMIT),
        centre=centre,
        scale=scale,
        skew=skew,
        largest=shares.max(),
        smallest=shares.where(shares > 0, 1).amin(1).median(),
    )


def normal_scores(shares: Tensor, tie_breaker: Tensor) -> Tensor:
    """Each person's score on each edge, by rank. `tie_breaker` orders the zeros."""
    by_rank = shares.where(shares > 0, -tie_breaker.neg().exp()).argsort(0)
    order = _order_statistics(len(shares))[:, None].expand_as(shares)
    return torch.empty_like(shares).scatter_(0, by_rank, order)


def chance_absent(marginals: Marginals) -> Tensor:
    return ndtr(marginals.absent_below)


def _order_statistics(people: int) -> Tensor:
    order = ndtri((torch.arange(people) + 0.5) / people)
    return order / order.std(correction=0)


def _bend(scores: Tensor, skew: Tensor) -> Tensor:
    return torch.expm1(skew * scores) / skew
