"""Time and peak memory of every feature, through every interface."""
