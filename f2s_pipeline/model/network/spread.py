"""Make samples as varied as new people are, and no closer to the training people than those."""

import torch
from torch import Tensor

from f2s_pipeline.model.calibration import strength_bands
from f2s_pipeline.model.network.adversarial import Examples
from f2s_pipeline.model.network.anchored import AnchoredGenerator
from f2s_pipeline.model.tensors import TINY

_DRAWS, _BATCH = 96, 16
_MARGIN, _WIDER, _MOST_WIDENINGS = 1.01, 1.01, 25


@torch.no_grad()
def fit_spread(generator: AnchoredGenerator, examples: Examples, folds: Tensor) -> None:
    """Set the generator's `spread`, first by variance and then by distance."""
    people = len(examples)
    who = torch.arange(_DRAWS) * people // _DRAWS
    random, condition = torch.default_generator, examples.condition.take(who)
    drawn = torch.cat(
        [generator.sample(examples.condition.take(part), random)[-1] for part in who.split(_BATCH)]
    )
    band = strength_bands(generator.marginals.mean)
    wanted, found = (
        torch.bincount(band, generator.departure(clean).square().mean(0))
        for clean in (examples.clean, drawn)
    )
    # A newcomer lies further from the mean than the people that it was taken from.
    generator.spread = (wanted * (people + 1) / (people - 1) / (found + TINY)).sqrt()[band]

    def nearest(shares: Tensor, own_fold: Tensor) -> Tensor:
        distance = torch.cdist(shares.sqrt(), examples.shares.sqrt())
        return distance.masked_fill(own_fold[:, None] == folds, torch.inf).amin(1).mean()

    for _ in range(_MOST_WIDENINGS):
        sampled = nearest(generator.decode(drawn, condition), folds[who])
        if sampled >= _MARGIN * nearest(examples.shares, folds):
            return
        generator.spread *= _WIDER
