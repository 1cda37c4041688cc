"""Eq. 11's betweenness, with a gradient."""

from typing import Any

import torch
from torch import Tensor

from f2s_pipeline.model.cpu import in_cached_parts
from f2s_pipeline.model.tensors import invert, to_edges, to_matrix

_SHARPNESS = 300  # θ times the diameter; e^-2θd must stay inside float64
_HORIZON = 8  # in median distances


def soft_betweenness(edges: Tensor) -> Tensor:
    """Betweenness as a share of all pairs, from (people, edges); an edge's length is 1 / weight.

    Counting shortest paths has no gradient. Instead every path counts with the weight
    exp(−θ length), so that the shortest dominate. Z = (I − W)⁻¹ sums them, and the share of the
    paths from i to j that pass k is z_ik z_kj / (z_ij z_kk).
    """
    return in_cached_parts(_SoftBetweenness.apply, 4 * edges.shape[-1], edges)


class _SoftBetweenness(torch.autograd.Function):
    """Differentiated by hand, in a third of autograd's passes. θ and the scales are constants."""

    @staticmethod
    def forward(context: Any, edges: Tensor) -> Tensor:
        lengths = edges.amax(-1, keepdim=True) / edges
        distance = to_edges(_distances(to_matrix(lengths)))
        distance = distance.nan_to_num(torch.nan, posinf=torch.nan)
        # One barely attached region must not blur every other path, so its pairs are left out.
        linked = distance.clone().le_(_HORIZON * distance.nanmedian(-1, keepdim=True).values)
        diameter = (distance.nan_to_num() * linked).amax(-1, keepdim=True)
        usable = lengths.clone().lt_(1.1 * diameter)  # longer edges are on no shortest path
        cost = (lengths * (_SHARPNESS / diameter)).clamp_max(2 * _SHARPNESS)
        hops = cost.neg().double().exp_().mul_(usable)

        system, linked = to_matrix(hops), to_matrix(linked)
        damping = (2 * system.sum(-1).amax(-1, keepdim=True)).clamp_min(1).reciprocal()
        system.mul_(-damping[..., None]).diagonal(dim1=-2, dim2=-1).fill_(1)
        paths = invert(system).mT  # the same, but stored by rows
        per_pair = linked / paths.clamp_min(1e-150)
        onward, loops = paths @ per_pair, paths.diagonal(dim1=-2, dim2=-1)
        through = (onward * paths).sum(-1) / loops

        slope = hops.mul_(damping).mul_(cost * usable / edges.clamp_min(1e-30))  # of hops
        context.save_for_backward(slope, paths, per_pair, onward, through)
        own_pairs = 2 * linked.sum(-1)
        return ((through - own_pairs) / _pairs(paths)).to(edges.dtype)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        slope, paths, per_pair, onward, through = context.saved_tensors
        weight = (gradient / paths.diagonal(dim1=-2, dim2=-1) / _pairs(paths))[..., None]
        by_paths = (paths @ (weight * paths)).mul_(per_pair).mul_(per_pair)
        by_ends = weight * onward
        by_paths.neg_().add_(by_ends).add_(by_ends.mT)
        by_paths.diagonal(dim1=-2, dim2=-1).sub_(weight[..., 0] * through)
        return (2 * slope * to_edges(paths @ by_paths @ paths)).to(gradient.dtype)


def _pairs(matrices: Tensor) -> int:
    return (matrices.shape[-1] - 1) * (matrices.shape[-1] - 2)


def _distances(lengths: Tensor) -> Tensor:
    """Floyd and Warshall's shortest distances, in place."""
    detour = torch.empty_like(lengths)
    for column, row in zip(lengths.split(1, -1), lengths.split(1, -2), strict=True):
        torch.minimum(lengths, torch.add(column, row, out=detour), out=lengths)
    return lengths
