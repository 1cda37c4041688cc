"""The choices for tractography. Nothing heavy is imported here, so that --help can list them."""

METHODS = PROBABILISTIC, DETERMINISTIC = "probabilistic", "deterministic"
DEFAULT_STREAMLINES = 250_000  # enough for two seeds to agree at r ≥ 0.97
