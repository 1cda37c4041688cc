"""Count streamlines between regions as they come."""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from f2s_pipeline.io.images import Volume

SEARCH_RADIUS = 4  # mm


class Tally:
    """Each end goes to the region of the nearest labelled voxel within SEARCH_RADIUS.

    DIPY's connectivity_matrix asks only the end's own voxel, which is usually white matter.
    """

    def __init__(self, labels: Volume, regions: int) -> None:
        voxels = np.argwhere(labels.data)
        self._tree = KDTree(apply_affine(labels.affine, voxels))
        self._labels = np.append(labels.data[tuple(voxels.T)].astype(int), 0)  # 0: none in reach
        self._counts = np.zeros((regions + 1, regions + 1), int)
        self._lengths = np.zeros(self._counts.shape)

    def add(self, streamlines: Sequence[np.ndarray], step: float) -> None:
        """Their points are in world mm, `step` apart."""
        ends = np.array([(line[0], line[-1]) for line in streamlines])
        nearest = self._tree.query(ends, distance_upper_bound=SEARCH_RADIUS)[1]
        edges = tuple(self._labels[nearest].T)
        np.add.at(self._counts, edges, 1)
        np.add.at(self._lengths, edges, [step * (len(line) - 1) for line in streamlines])

    @property
    def counts(self) -> np.ndarray:
        """(regions, regions), symmetric, with a zero diagonal."""
        return _between_regions(self._counts)

    @property
    def mean_lengths(self) -> np.ndarray:
        """In mm; NaN where there is no streamline."""
        return _between_regions(self._lengths) / np.where(self.counts, self.counts, np.nan)

    @property
    def assigned(self) -> float:
        """The share of the streamlines that join two different regions."""
        return float(self.counts.sum() / 2 / self._counts.sum())


def _between_regions(directed: np.ndarray) -> np.ndarray:
    matrix = (directed + directed.T)[1:, 1:]
    np.fill_diagonal(matrix, 0)
    return matrix
