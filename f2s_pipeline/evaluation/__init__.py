"""How good a prediction is, always beside the group mean."""
