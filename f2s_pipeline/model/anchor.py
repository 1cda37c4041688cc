"""The anchor: a closed-form estimate of how a person's connectome departs from the cohort's mean.

Three matrices describe a person's functional connectivity relative to the cohort's:

tangent  the matrix logarithm of the correlations
partial  the partial correlations
drift    how far each region's signal has moved toward each neighbour's. An atlas fits everyone
         a little differently, and tissue that changes region takes its tracts with it.

They give five views of the shift in square-root streamline shares: two rules that all edges
share, and one ridge regression per region on each matrix. Each view also comes smoothed over
neighbouring edges. The ten are blended with weights fitted to leave-one-out predictions.
"Neighbour" always means a region joined by a strong tract in the cohort's mean connectome.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

FC_SHRINKAGE = 0.1  # toward the identity, so that scans with fewer volumes than regions invert
DRIFT_PENALTY = 0.4
DRIFT_STEPS = 10
NEIGHBOURS = 12  # whose rows a region's ridge reads, its own included
DISTANT_WEIGHT = 0.3  # of a column that is no neighbour; a region's strongest neighbour has 1 more
RIDGE_PENALTY = 2.0  # in units of the kernel's mean diagonal
MAX_RANK = 12
PEOPLE_PER_RANK = 3  # the stored weights have far fewer components than there are people
SPREAD_FLOOR = 0.1  # of the mean spread, so that edges that barely vary do not swamp the smoothing
OWN_EDGE_PRIOR = 0.03  # across cohorts, stronger coupling than usual goes with a stronger tract
PRIOR_WIDTH = 0.02  # of a blend weight, in units of correlation with the shift
PRIOR_ROUNDS = 5
USUAL_QUANTILE = 0.9
CHUNK = 16  # people at a time, to bound memory
TINY = 1e-20


class Anchor(nn.Module):
    """Maps correlation matrices (people, regions, regions) to shifts (people, edges).

    `Anchor(fitted.state_dict())` rebuilds a fitted anchor.
    """

    mean_log: Tensor  # (regions, regions), as are the next three
    mean_partial: Tensor
    mean_root: Tensor
    spread: Tensor
    neighbours: Tensor  # (regions, neighbours)
    encoder: Tensor  # (regions, 3, neighbours * regions, rank), float16
    decoder: Tensor  # (regions, 3, rank, regions)
    blend: Tensor  # (views, edges)
    usual_distance: Tensor  # scalar

    def __init__(self, **state: Tensor) -> None:
        super().__init__()
        for name, value in state.items():
            self.register_buffer(name, value.contiguous())

    def forward(self, fc: Tensor) -> Tensor:
        """The expected shift of each edge's square-root share from the training mean."""
        shifts = []
        for chunk in fc.split(CHUNK):
            features = self._features(chunk)
            views = self._views(features, self._ridge_rows(features))
            shifts.append((views * self.blend).sum(1) * self.trust(features[:, 0])[:, None])
        return torch.cat(shifts)

    def tangent(self, fc: Tensor) -> Tensor:
        """Log-Euclidean departure from the training mean, as (people, regions, regions)."""
        return _log_and_partial(fc)[0] - self.mean_log

    def trust(self, tangent: Tensor) -> Tensor:
        """1 for input like the training people's, less for a noisier scan or another recipe."""
        return (self.usual_distance / (tangent.flatten(1).norm(dim=1) + TINY)).clamp(max=1)

    def _features(self, fc: Tensor) -> Tensor:
        log, partial = _log_and_partial(fc)
        tangent = log - self.mean_log
        drift = _drift(tangent, self.mean_log, _affinity(self.mean_root))
        return torch.stack([tangent, partial - self.mean_partial, drift], 1)

    def _ridge_rows(self, features: Tensor) -> Tensor:
        rows = [
            _patch(features, near) @ encoder.float() @ decoder
            for near, encoder, decoder in zip(
                self.neighbours, self.encoder, self.decoder, strict=True
            )
        ]
        return torch.stack(rows, 2).transpose(0, 1)

    def _views(self, features: Tensor, ridge_rows: Tensor) -> Tensor:
        """Ten estimates of the shift, each up to scale, as (people, views, edges)."""
        own_edge = features[:, :1] * self.spread
        carried_tracts = features[:, 2:] @ self.mean_root
        views = torch.cat([own_edge, carried_tracts, ridge_rows], 1)
        views = views + views.mT
        shares = self.mean_root.square()
        standardised = views / (self.spread + SPREAD_FLOOR * self.spread.mean() + TINY)
        smoothed = shares / (shares.sum(1, keepdim=True) + TINY) @ standardised * self.spread
        return torch.cat([_upper(views), _upper(smoothed + smoothed.mT)], 1)


@torch.no_grad()
def fit_anchor(fc: Tensor, root: Tensor) -> Anchor:
    """Fit on correlations (people, regions, regions) and square-root shares (people, edges).

    Each row must be a different person: leave-one-out would otherwise reward memorising.
    """
    people, regions, _ = fc.shape
    root = root.float()
    shift = root - root.mean(0)
    totals = sum(torch.stack(_log_and_partial(chunk)).sum(1) for chunk in fc.split(CHUNK))
    mean_log, mean_partial = torch.as_tensor(totals) / people
    state = {
        "mean_log": mean_log.clone(),
        "mean_partial": mean_partial.clone(),
        "mean_root": _square(root.mean(0), regions),
        "spread": _square(root.std(0), regions),
    }
    cohort = Anchor(**state)
    features = torch.cat([cohort._features(chunk) for chunk in fc.split(CHUNK)])
    features -= features.mean(0)

    affinity = _affinity(cohort.mean_root)
    closeness, state["neighbours"] = affinity.topk(min(NEIGHBOURS, regions))
    targets = _square(shift, regions)
    rank = max(1, min(MAX_RANK, people // PEOPLE_PER_RANK))
    left_out, encoders, decoders = torch.empty_like(features), [], []
    for region, near in enumerate(state["neighbours"]):
        relevance = closeness[region].outer(affinity[region] + DISTANT_WEIGHT).flatten()
        rows, encoder, decoder = _ridge(_patch(features, near), relevance, targets[:, region], rank)
        left_out[:, :, region] = rows.transpose(0, 1)
        encoders.append(encoder)
        decoders.append(decoder)
    state["encoder"], state["decoder"] = torch.stack(encoders), torch.stack(decoders)

    views = torch.cat(list(map(cohort._views, features.split(CHUNK), left_out.split(CHUNK))))
    state["blend"] = _blend(views, shift, root.mean(0))
    # A newcomer lies further from the mean than the people it was taken from.
    distance = features[:, 0].flatten(1).norm(dim=1) * ((people + 1) / (people - 1)) ** 0.5
    state["usual_distance"] = distance.quantile(USUAL_QUANTILE)
    return Anchor(**state)


def _ridge(
    patch: Tensor, relevance: Tensor, target: Tensor, rank: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Regress one target on each centred patch: left-out predictions, then low-rank weights."""
    people = len(target)
    weighted = patch * relevance
    weighted /= (weighted * patch).sum((1, 2), keepdim=True) / people + TINY
    kernel = weighted @ patch.mT
    # Subtracting the constant direction leaves the intercept unpenalised.
    inverse = torch.linalg.inv(kernel + RIDGE_PENALTY * torch.eye(people, device=patch.device))
    inverse -= 1 / (people * RIDGE_PENALTY)
    dual = inverse @ target
    # Measured from the other people's mean, which would otherwise leak -target / (people - 1).
    left_out = target * people / (people - 1) - dual / inverse.diagonal(dim1=1, dim2=2)[..., None]

    basis = torch.linalg.svd(kernel @ dual, full_matrices=False).Vh[:, :rank]
    encoder = weighted.mT @ (dual @ basis.mT)
    scale = encoder.abs().amax(1, keepdim=True) + TINY  # into float16's range
    return left_out, (encoder / scale).half(), basis * scale.mT


def _blend(views: Tensor, shift: Tensor, mean_root: Tensor) -> Tensor:
    """Each view's weight on each edge: linear in the edge's strength, and shrunk toward a prior."""
    energy = shift.square().sum(0) + TINY
    strength = 2 * (mean_root / mean_root.max()).sqrt()
    gates = torch.stack([torch.ones_like(strength), strength - strength @ energy / energy.sum()])
    # With views and shift at unit norm a weight reads as a correlation, so one prior suits any cohort.
    gains = gates[:, None] / (views.norm(dim=(0, 2))[:, None] + TINY)
    size = energy.sum().sqrt()
    grams, matches = [], []
    for person, target in zip(views, shift / size, strict=True):
        design = (gains * person).flatten(0, 1)
        grams.append((design @ design.T).double())
        matches.append((design @ target).double())
    gram, match = torch.stack(grams), torch.stack(matches)
    prior = torch.zeros_like(match[0])
    prior[0] = OWN_EDGE_PRIOR

    def solve(penalty: Tensor) -> Tensor:
        return torch.linalg.solve(gram.sum(0) + penalty.diag(), match.sum(0) + penalty * prior)

    # Start from a loose fit: at the prior, a strong link would be mistaken for noise.
    weights, variance = solve(torch.full_like(prior, 1e-3)), prior.new_tensor(PRIOR_WIDTH**2)
    for _ in range(PRIOR_ROUNDS):
        # Edges are not independent, so the noise is measured between people. It is doubled because
        # leave-one-out counts each pair of people twice.
        noise = 2 * (match - gram @ weights).square().sum(0) / (gram.sum(0).diagonal() + TINY)
        weights = solve(noise / variance + 1e-6)
        # The prior widens as far as the evidence goes, so a strong link is not held back.
        variance = PRIOR_WIDTH**2 + (weights - prior).square().mean()
    return size * (weights.float().view(len(gates), -1, 1) * gains).sum(0)


def _drift(tangent: Tensor, mean_log: Tensor, affinity: Tensor) -> Tensor:
    """The directed part of the local mixing M that best gives (I + M) C (I + M)' for the mean C.

    To first order that tangent is X + X' with X = C^-1/2 M C^1/2. Conjugate gradients solve the
    ridge problem for M, whose entries have a prior spread of `affinity`.
    """
    values, vectors = torch.linalg.eigh(mean_log)
    precision, whiten, colour, covariance = (
        vectors * (power * values).exp() @ vectors.T for power in (-1, -0.5, 0.5, 1)
    )
    error = 2 * affinity * (whiten @ tangent @ colour)
    solution, direction = torch.zeros_like(error), error
    for _ in range(DRIFT_STEPS):
        mixing = affinity * direction
        image = (
            2 * affinity * (precision @ mixing @ covariance + mixing.mT) + DRIFT_PENALTY * direction
        )
        remaining = _dot(error, error)
        step = remaining / (_dot(direction, image) + TINY)
        solution, error = solution + step * direction, error - step * image
        direction = error + _dot(error, error) / (remaining + TINY) * direction
    mixing = affinity * solution
    return mixing - mixing.mT


def _log_and_partial(fc: Tensor) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(fc.float())
    values = (1 - FC_SHRINKAGE) * values.clamp(min=0)[:, None] + FC_SHRINKAGE
    precision = vectors / values @ vectors.mT
    scale = precision.diagonal(dim1=1, dim2=2).rsqrt()
    return vectors * values.log() @ vectors.mT, -precision * scale[:, None] * scale[..., None]


def _affinity(mean_root: Tensor) -> Tensor:
    """1 for a region itself and for its strongest neighbour, down to 0 where no tract runs."""
    itself = torch.eye(len(mean_root), device=mean_root.device)
    return itself + mean_root / (mean_root.amax(1, keepdim=True) + TINY)


def _patch(features: Tensor, near: Tensor) -> Tensor:
    """The rows of the regions in `near`, as (feature, people, values)."""
    return features.transpose(0, 1)[:, :, near].flatten(2)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum((1, 2), keepdim=True)


def _upper(matrices: Tensor) -> Tensor:
    regions = matrices.shape[-1]
    rows, columns = torch.triu_indices(regions, regions, 1, device=matrices.device)
    return matrices[..., rows, columns]


def _square(edges: Tensor, regions: int) -> Tensor:
    rows, columns = torch.triu_indices(regions, regions, 1, device=edges.device)
    matrices = edges.new_zeros(*edges.shape[:-1], regions, regions)
    matrices[..., rows, columns] = edges
    return matrices + matrices.mT
