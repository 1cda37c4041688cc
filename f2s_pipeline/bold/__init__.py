"""From a BOLD image to denoised region series."""
