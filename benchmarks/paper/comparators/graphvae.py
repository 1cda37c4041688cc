"""The variational graph auto-encoder (Kipf and Welling 2016), from one graph to another."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, relu

from benchmarks.paper.comparators.base import Comparator, Inputs
from f2s_pipeline.model.tensors import to_edges

_HIDDEN, _LATENT = 256, 64
_DIVERGENCE = 0.003  # at full weight the latents collapse, and every edge is predicted alike


class GraphVAE(Comparator):
    choices: ClassVar = {"learning_rate": (1e-2, 2e-3), "coupling": (0.01, 0.3)}

    def __init__(self, targets: Tensor) -> None:
        super().__init__(targets)
        self.first = nn.Parameter(torch.randn(self.regions, _HIDDEN))  # times one-hot regions
        self.second = nn.Linear(_HIDDEN, 2 * _LATENT)
        self.second.bias.data[_LATENT:] = -3  # noise of the prior's size would drown the start
        # The sigmoid spans the targets' range, and starts at their mean.
        self.low, self.high = targets.aminmax()
        self.bias = nn.Parameter(torch.logit(self.low / (self.low - self.high)))

    def embed(self, features: Tensor) -> Tensor:
        return self.first

    def encode(self, inputs: Inputs) -> tuple[Tensor, ...]:
        """Each region's mean and log standard deviation, from two GCN layers."""
        hidden = relu(inputs.adjacency @ self.embed(inputs.features))
        return self.second(inputs.adjacency @ hidden).chunk(2, -1)

    def decode(self, latent: Tensor) -> Tensor:
        logits = to_edges(latent @ latent.mT) / _LATENT**0.5 + self.bias
        return self.low + (self.high - self.low) * logits.sigmoid()

    def forward(self, inputs: Inputs) -> Tensor:
        return self.decode(self.encode(inputs)[0])

    def loss(self, inputs: Inputs, targets: Tensor) -> Tensor:
        """The negative ELBO per edge. Edges are Gaussian, with the variance that fits best."""
        mean, log_std = self.encode(inputs)
        drawn = self.decode(mean + log_std.exp() * torch.randn_like(mean))
        divergence = (mean.square() + (2 * log_std).exp() - 1) / 2 - log_std
        return mse_loss(drawn, targets).log() / 2 + _DIVERGENCE * divergence.sum() / targets.numel()


class FeaturedGraphVAE(GraphVAE):
    """Each region's connectivity joins its one-hot vector: the graph alone says too little."""

    def __init__(self, targets: Tensor) -> None:
        super().__init__(targets)
        self.from_features = nn.Linear(self.regions, _HIDDEN, bias=False)

    def embed(self, features: Tensor) -> Tensor:
        return self.first + self.from_features(features)
