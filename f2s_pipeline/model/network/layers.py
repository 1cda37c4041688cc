"""The paper's networks: the generator's DMSA and GCN layers, and the discriminator."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu, relu, scaled_dot_product_attention

from f2s_pipeline.model.network.diffusion import STEPS
from f2s_pipeline.model.tensors import identity_like

LAYERS = 3


def normalised_adjacency(graph: Tensor) -> Tensor:
    """A GCN's D^-½ (A + I) D^-½. Degrees count magnitudes, since noisy weights have both signs."""
    graph = graph + identity_like(graph)
    scale = graph.abs().sum(-1).rsqrt()
    return graph * scale[..., :, None] * scale[..., None, :]


def neighbourhoods(graph: Tensor) -> Tensor:
    """Eq. 3's ∪ and its complement: (batch, 2, regions, regions).

    A noisy matrix has no zeros, so a region is "directly connected" to those whose weight is above
    its row's mean. It belongs to both of its own sets, so neither is ever empty.
    """
    direct = graph > graph.mean(-1, keepdim=True)
    return torch.stack([direct, ~direct], 1) | identity_like(direct)


class DualChannelAttention(nn.Module):
    """DMSA, eq. 3: one query and value, and a key each for direct and indirect neighbours."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.value = nn.Linear(width, width), nn.Linear(width, width)
        self.keys = nn.Linear(width, 2 * width)

    def forward(self, features: Tensor, members: Tensor) -> Tensor:
        def split(rows: Tensor) -> Tensor:
            return rows.unflatten(-1, (self.heads, -1)).transpose(1, 2)

        query, value = split(self.query(features)), split(self.value(features))
        keys, result = self.keys(features).chunk(2, -1), features
        for key, member in zip(keys, members.split(1, 1), strict=True):
            scaled = query * member.sum(-1, keepdim=True).rsqrt()
            attended = scaled_dot_product_attention(scaled, split(key), value, member, scale=1.0)
            result = result + attended.transpose(1, 2).flatten(2)
        return result


class GraphConvolutions(nn.Module):
    """Eq. 4: two GCN layers and a linear map, each biased by the step's embedding."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second, self.linear = (nn.Linear(width, width) for _ in range(3))

    def forward(self, features: Tensor, adjacency: Tensor, bias: Tensor) -> Tensor:
        hidden = relu(self.first(adjacency @ features) + bias)
        return self.linear(relu(self.second(adjacency @ hidden) + bias) + bias)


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
        features, bias = self.embed(nodes) + self.region, self.step(step)[:, None]
        adjacency, members = normalised_adjacency(graph), neighbourhoods(graph)
        layers = zip(self.attention, self.convolutions, self.norms, strict=True)
        for attend, convolve, norm in layers:
            features = attend(features, members)
            features = norm(features + convolve(features, adjacency, bias))
        return features


class Discriminator(nn.Module):
    """Section 2.2.2: three GCN layers over one-hot regions, averaged into one score."""

    def __init__(self, regions: int, width: int, condition_features: int = 0) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(size, width) for size in (regions, width, width))
        self.condition = nn.Linear(condition_features, width) if condition_features else None
        self.step, self.score = nn.Embedding(STEPS + 1, width), nn.Linear(width, 1)
        nn.init.normal_(self.step.weight, std=0.1)

    def forward(self, graph: Tensor, nodes: Tensor, step: Tensor) -> Tensor:
        adjacency, bias = normalised_adjacency(graph), self.step(step)[:, None]
        features = self.layers[0](adjacency) + bias  # adjacency times one-hot is adjacency
        if self.condition:
            features = features + self.condition(nodes)
        for layer in self.layers[1:]:
            features = layer(adjacency @ leaky_relu(features, 0.2)) + bias
        return self.score(leaky_relu(features, 0.2).mean(1))[:, 0]
