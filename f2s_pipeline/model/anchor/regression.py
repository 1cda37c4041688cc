"""The anchor's two regressions: a ridge per region, and the blend of all views."""

import torch
from torch import Tensor

from f2s_pipeline.model.tensors import TINY, invert

MAX_RANK, _PEOPLE_PER_RANK = 12, 3  # stored weights have far fewer components than there are people
_RIDGE_PENALTY = 2.0  # in units of the kernel's mean diagonal
_PRIOR_WIDTH, _PRIOR_ROUNDS = 0.02, 5  # in units of correlation with the shift


def ridge(patch: Tensor, relevance: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Regress (kinds, people, outputs) on centred (kinds, people, inputs), kind by kind.

    Returns leave-one-out predictions, and the weights as a low-rank encoder and decoder.
    """
    people = patch.shape[1]
    weighted = patch * relevance
    weighted /= (weighted * patch).sum((1, 2), keepdim=True) / people + TINY
    kernel = weighted @ patch.mT
    # Subtracting the constant direction leaves the intercept unpenalised.
    inverse = invert(kernel + _RIDGE_PENALTY * torch.eye(people))
    inverse -= 1 / (people * _RIDGE_PENALTY)
    dual = inverse @ target
    # Measured from the other people's mean, which would otherwise leak −target / (people − 1).
    left_out = target * people / (people - 1) - dual / inverse.diagonal(dim1=1, dim2=2)[..., None]
    decoder = _main_directions(kernel @ dual, max(1, min(MAX_RANK, people // _PEOPLE_PER_RANK)))
    return left_out, weighted.mT @ (dual @ decoder.mT), decoder


def compress(encoder: Tensor, decoder: Tensor) -> tuple[Tensor, Tensor]:
    """The nearest weights of rank MAX_RANK at most, with the encoder scaled into float16."""
    if decoder.shape[1] > MAX_RANK:
        basis = _main_directions(torch.linalg.qr(encoder, mode="r").R @ decoder, MAX_RANK)
        encoder, decoder = encoder @ (decoder @ basis.mT), basis
    scale = encoder.abs().amax(1, keepdim=True) + TINY
    return (encoder / scale).half(), decoder * scale.mT


def blend(views: Tensor, shift: Tensor, mean_root: Tensor) -> Tensor:
    """Each view's weight on each edge: linear in edge strength, and shrunk toward zero."""
    energy = shift.square().sum(0) + TINY
    strength = 2 * (mean_root / mean_root.max()).sqrt()
    gates = torch.stack([torch.ones_like(strength), strength - strength @ energy / energy.sum()])
    # With views and shift at unit norm a weight reads as a correlation: one prior suits any cohort.
    gains = gates[:, None] / (views.norm(dim=(0, 2))[:, None] + TINY)
    size = energy.sum().sqrt()
    grams, matches = [], []
    for person, target in zip(views, shift / size, strict=True):
        design = (gains * person).flatten(0, 1)
        grams.append((design @ design.T).double())
        matches.append((design @ target).double())
    gram, match = torch.stack(grams), torch.stack(matches)

    def solve(penalty: Tensor) -> Tensor:
        return torch.linalg.solve(gram.sum(0) + penalty.diag(), match.sum(0))

    # Start from a loose fit: at zero, a strong link would be mistaken for noise.
    weights = solve(torch.full_like(match[0], 1e-3))
    for _ in range(_PRIOR_ROUNDS):
        # Edges are not independent, so the noise is measured between people. It is doubled because
        # leave-one-out counts each pair of people twice.
        noise = 2 * (match - gram @ weights).square().sum(0) / (gram.sum(0).diagonal() + TINY)
        # The prior widens as far as the evidence goes, so a strong link is not held back.
        variance = _PRIOR_WIDTH**2 + weights.square().mean()
        weights = solve(noise / variance + 1e-6)
    return size * (weights.float().view(len(gates), -1, 1) * gains).sum(0)


def _main_directions(rows: Tensor, count: int) -> Tensor:
    return torch.linalg.svd(rows, full_matrices=False).Vh[:, :count]
