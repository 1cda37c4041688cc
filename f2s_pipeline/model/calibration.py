"""Intervals whose tails held 5% each of held-out people's edges."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from f2s_pipeline.model.marginals import LIMIT, Marginals, chance_absent
from f2s_pipeline.model.tensors import Fitted

TAIL = 0.05
_BANDS, _EDGES_PER_BAND, _HALVINGS = 8, 40, 12


class Trial(NamedTuple):
    """People who were predicted without being trained on."""

    marginals: Marginals  # of the people who were trained on
    shift: Tensor  # (people, edges), in scores
    measured: Tensor  # (people, edges), in shares


class Interval(Fitted):
    """The offsets, in normal scores, from a person's predicted score to their bounds."""

    lower: Tensor
    upper: Tensor


def strength_bands(mean: Tensor) -> Tensor:
    count = max(1, min(_BANDS, len(mean) // _EDGES_PER_BAND))
    return mean.argsort(stable=True).argsort() * count // len(mean)


def share_below(measured: Tensor, bound: Tensor, absent: Tensor, level: float) -> Tensor:
    """How much each value counts as under a bound that claims to be the `level` quantile.

    A zero ties with a bound of zero. It then counts with the chance that a random order among the
    edge's zeros, which make up the share `absent`, would put it under that level.
    """
    tied = (measured == 0) & (bound == 0)
    return torch.where(tied, level / absent.clamp_min(level), (measured < bound).float())


def tail_shares(measured: Tensor, lower: Tensor, upper: Tensor, marginals: Marginals) -> Tensor:
    """(2, people, 5): the share below and above the bounds, over all edges and then by quartile."""
    absent, by_strength = chance_absent(marginals).cpu(), marginals.mean.argsort(stable=True).cpu()
    outside = torch.stack(
        [
            share_below(measured, lower, absent, TAIL),
            1 - share_below(measured, upper, absent, 1 - TAIL),
        ]
    )
    outside = outside.where(~measured.isnan(), torch.nan)
    return torch.stack(
        [outside[..., edges].nanmean(-1) for edges in (by_strength, *by_strength.tensor_split(4))],
        -1,
    )


def calibrate(trials: Sequence[Trial], mean: Tensor) -> Interval:
    """Bisect for each band of edge strength's offsets."""
    band = strength_bands(mean)

    def offsets(level: float) -> Tensor:
        ones = torch.ones(int(band.max()) + 1)
        offset = ones * (LIMIT / 2 if level > 0.5 else -LIMIT / 2)
        for halving in range(2, 2 + _HALVINGS):
            counted = torch.zeros(2, len(band))
            for marginals, shift, measured in trials:
                bound, known = marginals.weights(shift + offset[band]), ~measured.isnan()
                below = share_below(measured, bound, chance_absent(marginals), level)
                counted += torch.stack([below.sum(0), known.sum(0)])
            under, total = torch.zeros(2, len(ones)).index_add(1, band, counted)
            offset += LIMIT / 2**halving * (level * total - under).sign()
        return offset[band]

    return Interval(lower=offsets(TAIL), upper=offsets(1 - TAIL))
