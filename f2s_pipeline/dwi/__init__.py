"""From diffusion-weighted images to an empirical connectome."""
