import bct
import numpy as np
import pytest

from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.evaluation.graph import MEASURES


def check(weights):
    size = len(weights)
    expected = {
        "degree": bct.degrees_und(weights),
        "strength": bct.strengths_und(weights),
        "clustering": bct.clustering_coef_wu(weights),
        "betweenness": bct.betweenness_wei(bct.invert(weights)) / ((size - 1) * (size - 2)),
        "local_efficiency": bct.efficiency_wei(weights, local=True),
        "global_efficiency": bct.efficiency_wei(weights),
    }
    for name, measure in MEASURES.items():
        np.testing.assert_allclose(measure(weights), expected[name], 1e-9, 1e-12, err_msg=name)


@pytest.mark.parametrize("density", [0, 0.08, 0.3, 1])
@pytest.mark.parametrize("levels", [1, 6, 10**9], ids=["binary", "tied", "distinct"])
def test_measures_equal_bctpys(density, levels):
    random = np.random.default_rng(1)
    check(to_matrix(random.integers(1, levels + 1, 190) / levels * (random.random(190) < density)))


def test_measures_equal_bctpys_on_a_real_connectome(real_data):
    check(to_matrix(np.load(real_data / "cohorts/ghent_dk68.npz")["sc"][1].astype(float)))
