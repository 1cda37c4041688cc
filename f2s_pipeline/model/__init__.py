"""DiffGAN-F2S (arXiv 2309.16205). Equation numbers are the paper's."""
