"""What the comparators share: functional connectivity in, standardised edges out."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from f2s_pipeline.connectivity import count_regions
from f2s_pipeline.model.network.layers import normalised_adjacency
from f2s_pipeline.model.tensors import identity_like

_NEIGHBOURS = 0.1  # of the regions


class Inputs(NamedTuple):
    """Both are (people, regions, regions)."""

    features: Tensor  # standardised connectivity
    adjacency: Tensor

    def take(self, people: Tensor) -> "Inputs":
        return Inputs(self.features[people], self.adjacency[people])


def strongest_links(fc: Tensor, coupling: float) -> Tensor:
    """A GCN's adjacency, in which a region's links weigh `coupling` times as much as it does.

    All of a dense matrix, at full weight, would average the regions into one.
    """
    fc = (fc - identity_like(fc)).clamp_min(0)
    strong = fc >= torch.quantile(fc, 1 - _NEIGHBOURS, -1, keepdim=True)
    links = fc * (strong | strong.mT)
    return normalised_adjacency(coupling * links / links.sum(-1).mean())


class Comparator(nn.Module, ABC):
    choices: ClassVar[dict[str, tuple[float, float]]]  # each setting's first try, and its second

    def __init__(self, targets: Tensor) -> None:
        """`targets` are the training people's, (people, edges), with mean 0 and variance 1."""
        super().__init__()
        self.regions = count_regions(targets.shape[1])

    @abstractmethod
    def forward(self, inputs: Inputs) -> Tensor: ...

    @abstractmethod
    def loss(self, inputs: Inputs, targets: Tensor) -> Tensor: ...
