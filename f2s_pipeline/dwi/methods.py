"""The choices for tractography. Nothing heavy is imported here, so that --help can list them."""

from f2s_pipeline import limits

PROBABILISTIC, DETERMINISTIC = "probabilistic", "deterministic"
LEAST_DIRECTIONS = {
    PROBABILISTIC: limits.MIN_CSD_DIRECTIONS,
    DETERMINISTIC: limits.MIN_TENSOR_DIRECTIONS,
}
DEFAULT_STREAMLINES = 250_000  # two seeds agree at r ≥ 0.97; see docs/benchmarks.md
