"""From a preprocessed BOLD image to denoised region series."""
