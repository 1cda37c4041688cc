"""The paper's networks: the generator's DMSA and GCN layers, and the discriminator."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, linear, pad

from f2s_pipeline.model.cpu import in_cached_parts
from f2s_pipeline.model.network.diffusion import STEPS
from f2s_pipeline.model.tensors import identity_like

LAYERS = 3
_EXCLUDED = 1e30
_LANES = 32  # keys are padded to a multiple, which halves the time of a softmax


def normalised_adjacency(graph: Tensor) -> Tensor:
    """A GCN's D^-½ (A + I) D^-½. Degrees count magnitudes, since noisy weights have both signs."""
    graph = graph + identity_like(graph)
    scale = graph.abs().sum(-1).rsqrt()
    return graph * scale[..., :, None] * scale[..., None, :]


class Neighbourhood(NamedTuple):
    mask: Tensor  # (batch, 1, regions, padded regions): 0 for members, and else hugely negative
    scale: Tensor  # (batch, 1, regions, 1): one over the root of their number


def neighbourhoods(graph: Tensor, dtype: torch.dtype = torch.float32) -> list[Neighbourhood]:
    """Eq. 3's ∪ and its complement.

    A noisy matrix has no zeros, so a region is "directly connected" to those whose weight is above
    its row's mean. It belongs to both of its own sets, so neither is ever empty.
    """
    direct = graph.detach().clone().gt_(graph.mean(-1, keepdim=True))  # floats outrun booleans
    members = torch.stack([direct, 1 - direct])[:, :, None].to(dtype)
    members = pad(members, (0, -graph.shape[-1] % _LANES))
    members.diagonal(dim1=-2, dim2=-1).fill_(1)
    scales = members.sum(-1, keepdim=True).rsqrt()
    return list(map(Neighbourhood, members.sub_(1).mul_(_EXCLUDED), scales))


class DualChannelAttention(nn.Module):
    """DMSA, eq. 3: one query and value, and a key each for direct and indirect neighbours.

    Eq. 5 is read as one entry of eq. 3's softmax: a region's weights sum to 1 over each set.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.value = nn.Linear(width, width), nn.Linear(width, width)
        self.keys = nn.Linear(width, 2 * width)

    def forward(self, features: Tensor, members: list[Neighbourhood]) -> Tensor:
        def heads(weight: Tensor, bias: Tensor) -> Tensor:
            return _affine(features, weight, bias).unflatten(-1, (self.heads, -1)).transpose(1, 2)

        def padded(weight: Tensor, bias: Tensor) -> Tensor:
            return pad(heads(weight, bias), (0, 0, 0, -features.shape[1] % _LANES)).contiguous()

        query = heads(self.query.weight, self.query.bias).contiguous()
        keys = map(padded, self.keys.weight.chunk(2), self.keys.bias.chunk(2))
        value = padded(self.value.weight, self.value.bias)
        direct, indirect = (
            (query * scale @ key.mT).add_(mask).softmax(-1)
            for key, (mask, scale) in zip(keys, members, strict=True)
        )
        return features + ((direct + indirect) @ value).transpose(1, 2).flatten(2)


class GraphConvolutions(nn.Module):
    """Eq. 4: two GCN layers and a linear map, each biased by the step's embedding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second, self.linear = (nn.Linear(width, width) for _ in range(3))

    def forward(self, features: Tensor, adjacency: Tensor, bias: Tensor) -> Tensor:
        for layer in (self.first, self.second):
            features = _affine(adjacency @ features, layer.weight, layer.bias + bias).relu_()
        return _affine(features, self.linear.weight, self.linear(bias))


class RegionEncoder(nn.Module):
    """The generator's body. Region embeddings, skips and layer norm keep it from saturating."""

    def __init__(self, regions: int, inputs: int, width: int, heads: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.region = nn.Parameter(torch.randn(regions, width))
        self.step = nn.Embedding(STEPS + 1, width)
        nn.init.normal_(self.step.weight, std=0.1)
        self.attention = nn.ModuleList(DualChannelAttention(width, heads) for _ in range(LAYERS))
        self.convolutions = nn.ModuleList(GraphConvolutions(width) for _ in range(LAYERS))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(LAYERS))

    def forward(self, nodes: Tensor, graph: Tensor, step: Tensor) -> Tensor:
        """It computes in the precision of `nodes`, and answers in that of `graph`."""
        return in_cached_parts(self._encode, graph[0].numel(), nodes, graph, step)

    def _encode(self, nodes: Tensor, graph: Tensor, step: Tensor) -> Tensor:
        features = _affine(nodes, self.embed.weight, self.embed.bias + self.region)
        bias = self.step(step)[:, None]
        adjacency = normalised_adjacency(graph).to(nodes.dtype)
        members = neighbourhoods(graph, nodes.dtype)
        layers = zip(self.attention, self.convolutions, self.norms, strict=True)
        for attend, convolve, norm in layers:
            features = attend(features, members)
            features = norm(features + convolve(features, adjacency, bias))
        return features.to(graph.dtype)


class Discriminator(nn.Module):
    """Section 2.2.2: three GCN layers over one-hot regions, averaged into one score."""

    def __init__(self, regions: int, width: int, condition_features: int = 0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(size, width) for size in (regions, width, width))
        self.condition = nn.Linear(condition_features, width) if condition_features else None
        self.step, self.score = nn.Embedding(STEPS + 1, width), nn.Linear(width, 1)
        nn.init.normal_(self.step.weight, std=0.1)

    def forward(self, graph: Tensor, nodes: Tensor, step: Tensor) -> Tensor:
        """It computes in the precision of `nodes`, and answers in that of `graph`."""
        return in_cached_parts(self._judge, graph[0].numel(), graph, nodes, step)

    def _judge(self, graph: Tensor, nodes: Tensor, step: Tensor) -> Tensor:
        adjacency, bias = normalised_adjacency(graph).to(nodes.dtype), self.step(step)[:, None]
        first, *others = cast(list[nn.Linear], self.layers)
        # Adjacency times one-hot is adjacency.
        features = _affine(adjacency, first.weight, first.bias + bias)
        if self.condition:
            features = features + self.condition(nodes)
        for layer in others:
            gathered = adjacency @ leaky_relu(features, 0.2)
            features = _affine(gathered, layer.weight, layer.bias + bias)
        return self.score(leaky_relu(features, 0.2).mean(1).to(graph.dtype))[:, 0]


def _affine(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """A linear layer whose bias may differ by person or region, and is added in place."""
    return linear(features, weight.to(features.dtype)).add_(bias.to(features.dtype))
