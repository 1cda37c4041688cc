"""Three matrices that describe a person's functional connectivity, relative to their cohort's.

tangent  the matrix logarithm of the correlations
partial  the partial correlations
drift    how far each region's signal has moved toward each neighbour's. An atlas fits everyone a
         little differently, and tissue that changes region should take its tracts with it.
"""

import torch
from torch import Tensor

from f2s_pipeline.model.tensors import TINY, identity_like

_SHRINKAGE = 0.1  # toward the identity, so that scans with fewer volumes than regions invert
_DRIFT_PENALTY, _DRIFT_STEPS = 0.4, 10


def log_and_partial(fc: Tensor) -> Tensor:
    """(people, regions, regions) to (people, 2, regions, regions)."""
    values, vectors = torch.linalg.eigh(fc)
    values = (1 - _SHRINKAGE) * values.clamp_min(0)[:, None] + _SHRINKAGE
    precision = vectors / values @ vectors.mT
    scale = precision.diagonal(dim1=1, dim2=2).rsqrt()
    partial = -precision * scale[:, None] * scale[..., None]
    return torch.stack([vectors * values.log() @ vectors.mT, partial], 1)


def affinity(mean_root: Tensor) -> Tensor:
    """1 for a region itself and for its strongest neighbour, down to 0 where no tract runs."""
    return identity_like(mean_root) + mean_root / (mean_root.amax(1, keepdim=True) + TINY)


def describe(fc: Tensor, centre: Tensor, mean_root: Tensor) -> Tensor:
    """(people, 3, regions, regions). `centre` is the cohort's mean of `log_and_partial`."""
    centred = log_and_partial(fc) - centre
    return torch.cat([centred, _drift(centred[:, 0], centre[0], affinity(mean_root))[:, None]], 1)


def _drift(tangent: Tensor, mean_log: Tensor, spread: Tensor) -> Tensor:
    """The directed part of the local mixing M that best gives (I + M) C (I + M)ᵀ for the mean C.

    To first order that tangent is X + Xᵀ with X = C^-½ M C^½. Conjugate gradients solve the ridge
    problem for M, whose entries have the prior `spread`.
    """
    values, vectors = torch.linalg.eigh(mean_log)
    precision, whiten, colour, covariance = (
        vectors * (power * values).exp() @ vectors.T for power in (-1, -0.5, 0.5, 1)
    )
    error = 2 * spread * (whiten @ tangent @ colour)
    solution, direction = torch.zeros_like(error), error
    for _ in range(_DRIFT_STEPS):
        mixing = spread * direction
        image = 2 * spread * (precision @ mixing @ covariance + mixing.mT)
        image += _DRIFT_PENALTY * direction
        remaining = _dot(error, error)
        step = remaining / (_dot(direction, image) + TINY)
        solution, error = solution + step * direction, error - step * image
        direction = error + _dot(error, error) / (remaining + TINY) * direction
    mixing = spread * solution
    return mixing - mixing.mT


def _dot(first: Tensor, second: Tensor) -> Tensor:
    return (first * second).sum((1, 2), keepdim=True)
