"""The anchor in use: people in, shifts out, and cross-fitting to learn how far to trust it."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from f2s_pipeline.cohort import Cohort
from f2s_pipeline.model.anchor.estimator import Anchor, fit_anchor
from f2s_pipeline.model.checkpoint import Checkpoint
from f2s_pipeline.model.tensors import TINY, Fitted

_RIDGE = 0.05
_LEAST_WEIGHT = 0.1  # an unproven shift is kept small, so that its direction can be tested


class Reference(Fitted):
    """The training people's connectivity, and what held-out people said of the anchor."""

    mean_fc: Tensor
    shrinkage: Tensor
    usual_distance: Tensor
    largest_distance: Tensor


class CrossFit(NamedTuple):
    anchor: Anchor
    reference: Reference
    fc: Tensor  # (people, regions, regions), one run of each
    shift: Tensor  # (people, edges), each from an anchor that did not see the person's fold


def complete(fc: Tensor, mean_fc: Tensor) -> Tensor:
    """Fill missing regions in with the cohort's regression of them on the others."""
    seen = ~fc.diagonal().isnan()
    if seen.all():
        return fc
    known = mean_fc[seen][:, seen]
    regression = torch.linalg.solve(known + _RIDGE * torch.eye(len(known)).to(fc), mean_fc[seen])
    regression[:, seen] = torch.eye(len(known)).to(fc)
    filled = mean_fc + regression.T @ (fc[seen][:, seen] - known) @ regression
    scale = filled.diagonal().clamp_min(_RIDGE).rsqrt()
    return filled * scale[:, None] * scale


def connectivity_of(cohort: Cohort) -> tuple[Tensor, Tensor, Tensor]:
    """Completed correlations: each person's mean, one run of each, and the cohort's mean."""
    runs = [
        torch.as_tensor(np.array([s.fc for s in person.scans], np.float32))
        for person in cohort.people
    ]
    mean_fc = (
        torch.stack([own.nanmean(0) for own in runs]).nanmean(0).nan_to_num().fill_diagonal_(1)
    )
    runs = [torch.stack([complete(fc, mean_fc) for fc in own]) for own in runs]
    single = [own[index % len(own)] for index, own in enumerate(runs)]
    return torch.stack([own.mean(0) for own in runs]), torch.stack(single), mean_fc


def cross_fit(
    cohort: Cohort,
    roots: Tensor,
    folds: Tensor,
    start: Anchor | None,
    checkpoint: Checkpoint,
    progress: bool,
) -> CrossFit:
    # The fit gains from all of a person's runs, but it is judged on one, as it will be used.
    fc, single, mean_fc = connectivity_of(cohort)
    shift, missed, distance = torch.empty_like(roots), torch.empty_like(roots), torch.empty(len(fc))
    masks = [folds == number for number in folds.unique()]

    def predict(out: Tensor) -> tuple[Tensor, Tensor]:
        anchor = fit_anchor(fc[~out], roots[~out], start)
        return anchor(single[out]), anchor.tangent(single[out]).flatten(1).norm(dim=1)

    with tqdm(desc="Anchor", total=len(masks) + 1, unit="fit", disable=not progress) as bar:
        for number, out in enumerate(masks):
            # Only the shift is kept. The others' mean would carry the person's own connectome.
            shift[out], distance[out] = checkpoint.remember(f"fold {number}", partial(predict, out))
            missed[out] = roots[out] - roots[~out].mean(0)
            bar.update()
        anchor = fit_anchor(fc, roots, start)
        bar.update()

    shrunk = torch.empty_like(shift)
    for out in masks:
        shrunk[out] = shift[out] * _shrinkage(shift[~out], missed[~out])
    usual = distance.median()
    margin = (6 * (distance - usual).abs().median()).clamp_min(0.15 * usual)
    reference = Reference(
        mean_fc=mean_fc,
        shrinkage=_shrinkage(shift, missed),
        usual_distance=usual,
        largest_distance=usual + margin,
    )
    return CrossFit(anchor, reference, single, shrunk)


def _shrinkage(shift: Tensor, missed: Tensor) -> Tensor:
    """The slope of held-out people's true shifts on the predicted ones, less where it is unsure."""
    match, energy = (shift * missed).sum(1), shift.square().sum(1) + TINY
    slope = match.sum() / energy.sum()
    variance = ((match - slope * energy) / energy.sum()).square().sum()
    # The variance is doubled because each pair of people meets in two folds.
    return (slope - 2 * variance / slope.clamp_min(TINY)).clamp(_LEAST_WEIGHT, 1)
