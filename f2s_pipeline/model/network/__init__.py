"""The diffusion GAN: its process, layers, losses and training loop."""
