"""The anchor in use: people in, shifts out, and cross-fitting to learn how far to trust it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from f2s_pipeline.cohort import Cohort
from f2s_pipeline.model.anchor import Anchor, fit_anchor
from f2s_pipeline.model.checkpoint import Checkpoint
from f2s_pipeline.model.tensors import Fitted

_RIDGE = 0.05


class Reference(Fitted):
    """The training people's connectivity, and what held-out people said of the anchor."""

    mean_fc: Tensor
    shrinkage: Tensor
    usual_distance: Tensor
    largest_distance: Tensor


class CrossFit(NamedTuple):
    anchor: Anchor
    reference: Reference
    fc: Tensor  # (people, regions, regions)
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


def connectivity_of(cohort: Cohort) -> tuple[Tensor, Tensor]:
    """Each person's correlations, averaged over their runs and completed; and the cohort's mean."""

    def average(matrices: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(matrices)).nanmean(0)

    runs = [[torch.as_tensor(np.float32(s.fc)) for s in person.scans] for person in cohort.people]
    mean_fc = average([average(own) for own in runs]).nan_to_num().fill_diagonal_(1)
    return torch.stack([average([complete(fc, mean_fc) for fc in own]) for own in runs]), mean_fc


def cross_fit(
    cohort: Cohort, roots: Tensor, folds: Tensor, checkpoint: Checkpoint, progress: bool
) -> CrossFit:
    fc, mean_fc = connectivity_of(cohort)
    shift, residual, distance = (
        torch.empty_like(roots),
        torch.empty_like(roots),
        torch.empty(len(fc)),
    )
    numbers = folds.unique().tolist()
    with tqdm(desc="Anchor", total=len(numbers) + 1, unit="fit", disable=not progress) as bar:
        for number in numbers:
            out = folds == number

            def predict_fold(out: Tensor = out) -> tuple[Tensor, Tensor]:
                anchor = fit_anchor(fc[~out], roots[~out])
                return anchor(fc[out]), anchor.tangent(fc[out]).flatten(1).norm(dim=1)

            # Only the shift is kept. The others' mean would carry the person's own connectome.
            shift[out], distance[out] = checkpoint.remember(f"fold {number}", predict_fold)
            residual[out] = roots[out] - roots[~out].mean(0)
            bar.update()
        anchor = fit_anchor(fc, roots)
        bar.update()
    shrinkage = _shrinkage(shift, residual)
    usual = distance.median()
    reference = Reference(
        mean_fc=mean_fc,
        shrinkage=shrinkage,
        usual_distance=usual,
        largest_distance=usual + (6 * (distance - usual).abs().median()).clamp_min(0.15 * usual),
    )
    return CrossFit(anchor, reference, fc, shrinkage * shift)


def _shrinkage(shift: Tensor, residual: Tensor) -> Tensor:
    match, energy = (shift * residual).sum(1), shift.square().sum(1)
    slope = match.sum() / energy.sum().clamp_min(1e-30)
    return slope.clamp(0.1, 1.0)
