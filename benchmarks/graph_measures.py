"""Time the six graph measures beside bctpy's, on one real connectome per cohort."""

import time

import bct
import cohorts
import numpy as np

from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.evaluation.graph import MEASURES


def with_bctpy(weights: np.ndarray) -> list[np.ndarray]:
    pairs = (len(weights) - 1) * (len(weights) - 2)
    return [
        bct.degrees_und(weights),
        bct.strengths_und(weights),
        bct.clustering_coef_wu(weights),
        bct.betweenness_wei(bct.invert(weights)) / pairs,
        bct.efficiency_wei(weights, local=True),
        bct.efficiency_wei(weights),
    ]


for name in ("ghent_dk68", "prague_aal90_sc", "hcp_schaefer200"):
    edges = cohorts.load(name)["sc"][0].astype(float)
    weights = to_matrix(edges / edges.max())
    start = time.process_time()
    ours = [measure(weights) for measure in MEASURES.values()]
    middle = time.process_time()
    theirs = with_bctpy(weights)
    own, peer = middle - start, time.process_time() - middle
    gap = max(np.max(abs(a - b)) / np.max(b) for a, b in zip(ours, theirs, strict=True))
    print(f"{name}: {own:.3f} s, bctpy {peer:.1f} s, {peer / own:.0f}×; largest gap {gap:.0e}")
