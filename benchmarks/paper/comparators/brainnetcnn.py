"""BrainNetCNN (Kawahara et al. 2017), with an output per edge in place of its clinical scores."""

from typing import ClassVar

from torch import Tensor, nn
from torch.nn.functional import mse_loss

from benchmarks.paper.comparators.base import Comparator, Inputs

_EDGE_MAPS, _NODE_MAPS, _GRAPH_MAPS, _HIDDEN = 32, 64, 256, 128
_LEAK, _DROPOUT = 1 / 3, 0.5


class EdgeToEdge(nn.Module):
    """A cross-shaped filter: edge (i, j) is a weighted sum of row i plus one of column j."""

    def __init__(self, regions: int, maps: int) -> None:
        super().__init__()
        self.row, self.column = nn.Linear(regions, maps), nn.Linear(regions, maps, bias=False)

    def forward(self, matrices: Tensor) -> Tensor:
        """(people, regions, regions, maps)."""
        return self.row(matrices)[:, :, None] + self.column(matrices.mT)[:, None]


class BrainNetCNN(Comparator):
    choices: ClassVar = {"learning_rate": (1e-3, 1e-4)}

    def __init__(self, targets: Tensor) -> None:
        super().__init__(targets)
        # A filter that spans a whole row, or all the regions, is a linear map of them.
        edge_to_node = nn.Flatten(2), nn.Linear(self.regions * _EDGE_MAPS, _NODE_MAPS)
        node_to_graph = nn.Flatten(1), nn.Linear(self.regions * _NODE_MAPS, _GRAPH_MAPS)
        leak, dropout = nn.LeakyReLU(_LEAK, inplace=True), nn.Dropout(_DROPOUT)
        self.layers = nn.Sequential(
            *(EdgeToEdge(self.regions, _EDGE_MAPS), leak),
            *(*edge_to_node, leak),
            *(*node_to_graph, leak, dropout),
            *(nn.Linear(_GRAPH_MAPS, _HIDDEN), leak),
        )
        self.to_edges = nn.Linear(_HIDDEN, targets.shape[1])
        nn.init.zeros_(self.to_edges.weight)
        self.to_edges.bias.data = targets.mean(0)

    def forward(self, inputs: Inputs) -> Tensor:
        return self.to_edges(self.layers(inputs.features))

    def loss(self, inputs: Inputs, targets: Tensor) -> Tensor:
        return mse_loss(self(inputs), targets)
