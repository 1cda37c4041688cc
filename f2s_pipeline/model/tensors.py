"""Small tensor tools that the model's parts share."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from f2s_pipeline import connectivity
from f2s_pipeline.errors import InputError

TINY = 1e-20
Random = torch.Generator | list[torch.Generator]  # one stream for a batch, or one for each row


class Fitted(nn.Module):
    """Arrays from a closed-form fit. Its state dict alone rebuilds it."""

    def __init__(self, **arrays: Tensor) -> None:
        super().__init__()
        if set(arrays) != set(type(self).__annotations__):
            raise KeyError(f"{type(self).__name__} was given {sorted(arrays)}")
        for name, array in arrays.items():
            self.register_buffer(name, array.contiguous())


@cache
@torch.inference_mode(False)  # training may use them later
def _indices(regions: int, device: torch.device) -> tuple[Tensor, Tensor]:
    cells = connectivity.to_edges(np.arange(regions**2).reshape(regions, regions))
    edge_of_cell = connectivity.to_matrix(np.arange(1, len(cells) + 1)).ravel()
    return torch.as_tensor(cells, device=device), torch.as_tensor(edge_of_cell, device=device)


def to_edges(matrices: Tensor) -> Tensor:
    """(..., regions, regions) to the upper triangle, (..., edges)."""
    cells, _ = _indices(matrices.shape[-1], matrices.device)
    return matrices.flatten(-2).gather(-1, cells.expand(*matrices.shape[:-2], -1))


def to_matrix(edges: Tensor) -> Tensor:
    """(..., edges) to symmetric matrices with a zero diagonal."""
    regions = connectivity.count_regions(edges.shape[-1])
    _, edge_of_cell = _indices(regions, edges.device)
    cells = nn.functional.pad(edges, (1, 0)).gather(-1, edge_of_cell.expand(*edges.shape[:-1], -1))
    return cells.unflatten(-1, (regions, regions))


def identity_like(matrices: Tensor) -> Tensor:
    return torch.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)


def invert(matrices: Tensor) -> Tensor:
    """Of positive definite matrices. On a CPU, batched LU breaks once the threads were set."""
    if matrices.is_cuda:  # where cholesky_inverse makes the host wait, to check for errors
        return torch.linalg.inv_ex(matrices).inverse
    return torch.cholesky_inverse(torch.linalg.cholesky_ex(matrices).L)


def normal_like(like: Tensor, random: Random) -> Tensor:
    """Drawn on the generator's device, whatever `like` is on, so every device draws the same."""
    if isinstance(random, list):
        return torch.stack([torch.randn(like.shape[1:], generator=row) for row in random]).to(
            like.device
        )
    return torch.randn(like.shape, generator=random, device=random.device).to(like.device)


def to_shares(edges: Tensor) -> Tensor:
    return edges / edges.sum(-1, keepdim=True)


def choose_device(name: str) -> torch.device:
    """`auto` is the GPU when there is one."""
    if name == "cpu":
        return torch.device("cpu")
    if name != "auto" and not torch.cuda.is_available():
        raise InputError(f"the device {name} was asked for, but torch finds no CUDA GPU")
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
