"""The symmetric diffusion process.

Connectomes are held as upper triangles, so they are symmetric with a zero diagonal by construction.
`step` counts strides: step k is the paper's t = k d.
"""

import torch
from torch import Tensor, nn

from f2s_pipeline.model.tensors import Random, normal_like

T, STRIDE = 100, 10
STEPS = T // STRIDE
NOISE_STD = 0.5**0.5  # of one entry of (ε + εᵀ) / 2


def symmetric_noise(like: Tensor, random: Random) -> Tensor:
    """Eq. 1's (ε + εᵀ) / 2."""
    return NOISE_STD * normal_like(like, random)


class Schedule(nn.Module):
    """Eq. 1's chain. `retained` is the product of its 1 − β up to each step: eq. 2's η̃."""

    retained: Tensor

    def __init__(self) -> None:
        super().__init__()
        # DDPM's β assumes T = 1000. Unscaled, 36% of the signal's variance would be left at T.
        beta = torch.linspace(1e-4, 0.02, T, dtype=torch.float64) * 1000 / T
        retained = torch.cat([torch.ones(1), (1 - beta).cumprod(0)])[::STRIDE]
        self.register_buffer("retained", retained.float(), persistent=False)

    def diffuse(self, clean: Tensor, step: Tensor, noise: Tensor) -> Tensor:
        """Eq. 2, and eq. 7 when `clean` is the generator's estimate."""
        retained = self.retained[step, None]
        return retained.sqrt() * clean + (1 - retained).sqrt() * noise

    def posterior(self, clean: Tensor, noisy: Tensor, step: Tensor, noise: Tensor) -> Tensor:
        """A draw from DDPM's q(A at step − 1 | A at step, A₀). Unlike eq. 7 it recalls `noisy`."""
        now, before = self.retained[step, None], self.retained[step - 1, None]
        lost = 1 - now / before
        mean = before.sqrt() * lost * clean + (1 - lost).sqrt() * (1 - before) * noisy
        return mean / (1 - now) + (lost * (1 - before) / (1 - now)).sqrt() * noise
