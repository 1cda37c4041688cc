"""The anchor itself: ten linear views of the shift, blended.

Two views are rules that all edges share, and three are a ridge regression per region, one on each
kind of feature. Each also comes smoothed over neighbouring edges.
"""

import torch
from torch import Tensor

from f2s_pipeline.model.anchor import features, regression
from f2s_pipeline.model.tensors import TINY, Fitted, to_edges, to_matrix

_NEIGHBOURS = 12  # whose rows a region's ridge reads, its own included
_DISTANT_WEIGHT = 0.3  # of a column that is no neighbour; the strongest neighbour has 1 more
_SPREAD_FLOOR = 0.1  # of the mean spread, so that edges that barely vary do not swamp the smoothing
_CHUNK = 16  # people at a time, to bound memory


class Anchor(Fitted):
    centre: Tensor  # (2, regions, regions)
    mean_root: Tensor  # (regions, regions), as is the next
    spread: Tensor
    neighbours: Tensor  # (regions, neighbours)
    encoder: Tensor  # (regions, 3, neighbours · regions, rank), in float16
    decoder: Tensor  # (regions, 3, rank, regions)
    blend: Tensor  # (views, edges)

    def forward(self, fc: Tensor) -> Tensor:
        """Correlations, (people, regions, regions), to shifts, (people, edges)."""
        shifts = []
        for chunk in fc.split(_CHUNK):
            described = features.describe(chunk, self.centre, self.mean_root)
            views = _views(described, self.ridge_rows(described), self.mean_root, self.spread)
            shifts.append((views * self.blend).sum(1))
        return torch.cat(shifts)

    def tangent(self, fc: Tensor) -> Tensor:
        return (
            torch.cat([features.log_and_partial(c)[:, 0] for c in fc.split(_CHUNK)])
            - self.centre[0]
        )

    def ridge_rows(self, described: Tensor) -> Tensor:
        regions = zip(self.neighbours, self.encoder, self.decoder, strict=True)
        rows = [
            _patch(described, near) @ encoder.float() @ decoder
            for near, encoder, decoder in regions
        ]
        return torch.stack(rows, 2).transpose(0, 1)


def fit_anchor(fc: Tensor, roots: Tensor, start: Anchor | None = None) -> Anchor:
    """Fit on one row per person: leave-one-out would reward memorising a repeated one.

    With `start`, the ridges shrink toward its weights, as far as those fit these people.
    """
    shift, mean_root, spread = (
        roots - roots.mean(0),
        to_matrix(roots.mean(0)),
        to_matrix(roots.std(0)),
    )
    centre = torch.stack([features.log_and_partial(c).sum(0) for c in fc.split(_CHUNK)]).sum(
        0
    ) / len(fc)
    described = torch.cat([features.describe(c, centre, mean_root) for c in fc.split(_CHUNK)])
    described -= described.mean(0)
    targets, affinity = to_matrix(shift)[:, None], features.affinity(mean_root)
    neighbours = affinity.topk(min(_NEIGHBOURS, len(affinity))).indices
    rows = torch.zeros_like(described)
    if start:
        neighbours, rows = start.neighbours, start.ridge_rows(described)
        match, energy = ((rows * other).sum((0, 2, 3))[:, None, None] for other in (targets, rows))
        carried_over = (match / (energy + TINY)).clamp(0, 1)
        rows *= carried_over

    weights = []
    for region, near in enumerate(neighbours):
        relevance = affinity[region, near].outer(affinity[region] + _DISTANT_WEIGHT).flatten()
        remainder = (targets[:, :, region] - rows[:, :, region]).transpose(0, 1)
        left_out, encoder, decoder = regression.ridge(_patch(described, near), relevance, remainder)
        rows[:, :, region] += left_out.transpose(0, 1)
        if start:
            encoder = torch.cat([encoder, start.encoder[region].float()], 2)
            decoder = torch.cat([decoder, start.decoder[region] * carried_over], 1)
        weights.append(regression.compress(encoder, decoder))

    chunks = zip(described.split(_CHUNK), rows.split(_CHUNK), strict=True)
    views = torch.cat([_views(own, predicted, mean_root, spread) for own, predicted in chunks])
    return Anchor(
        centre=centre,
        mean_root=mean_root,
        spread=spread,
        neighbours=neighbours,
        encoder=torch.stack([encoder for encoder, _ in weights]),
        decoder=torch.stack([decoder for _, decoder in weights]),
        blend=regression.blend(views, shift, roots.mean(0)),
    )


def _views(described: Tensor, ridge_rows: Tensor, mean_root: Tensor, spread: Tensor) -> Tensor:
    """Ten estimates of the shift, each up to scale: (people, views, edges)."""
    own_edge, carried_tracts = described[:, :1] * spread, described[:, 2:] @ mean_root
    views = torch.cat([own_edge, carried_tracts, ridge_rows], 1)
    views = views + views.mT
    shares = mean_root.square()
    standardised = views / (spread + _SPREAD_FLOOR * spread.mean() + TINY)
    smoothed = shares / (shares.sum(1, keepdim=True) + TINY) @ standardised * spread
    return torch.cat([to_edges(views), to_edges(smoothed + smoothed.mT)], 1)


def _patch(described: Tensor, near: Tensor) -> Tensor:
    """The rows of the regions in `near`: (kinds, people, values)."""
    return described.transpose(0, 1)[:, :, near].flatten(2)
