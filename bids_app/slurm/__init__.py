"""A job array for a dataset: its scripts, and what has been submitted before."""
