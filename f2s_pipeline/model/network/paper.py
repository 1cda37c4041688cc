"""The paper's generator: region series in, the connectome itself out."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from f2s_pipeline.connectivity import Scan, standardise
from f2s_pipeline.errors import InputError
from f2s_pipeline.model.network.diffusion import symmetric_noise
from f2s_pipeline.model.network.generator import Condition, Generator
from f2s_pipeline.model.network.layers import RegionEncoder
from f2s_pipeline.model.presets import Preset
from f2s_pipeline.model.tensors import Random, to_edges, to_matrix, to_shares


class PaperGenerator(Generator):
    """A₀ is the connectome over the training people's largest weight, so it lies in [0, 1]."""

    def __init__(self, regions: int, volumes: int, preset: Preset) -> None:
        super().__init__(regions)
        self.volumes = volumes
        self.encoder = RegionEncoder(regions, volumes, preset.width, preset.heads)
        self.gain, self.bias = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(-4.0))

    def condition(self, scans: Sequence[Scan]) -> Condition:
        """Series cropped to the training length. At unit norm they do not drown the regions."""
        nodes = []
        for scan in scans:
            if scan.series is None:
                raise InputError("the paper preset takes time series, not correlation matrices")
            if len(scan.series) < self.volumes:
                raise InputError(
                    f"has {len(scan.series)} volumes, but this paper-preset model needs "
                    f"{self.volumes}; the default preset takes any length"
                )
            nodes.append(np.nan_to_num(standardise(scan.series[: self.volumes])).T)
        series = torch.as_tensor(np.stack(nodes) / self.volumes**0.5, dtype=torch.float32)
        return Condition(series, torch.empty(len(nodes), 0, 0)).to(self.gain.device)

    def forward(self, noisy: Tensor, condition: Condition, step: Tensor) -> Tensor:
        """Eq. 6, with the logits scaled and biased so that the sigmoid does not saturate."""
        features = self.encoder(condition.nodes, to_matrix(noisy), step)
        gram = to_edges(features @ features.mT) / features.shape[-1] ** 0.5
        return torch.sigmoid(self.gain * gram + self.bias)

    def step_back(self, estimate: Tensor, noisy: Tensor, step: Tensor, random: Random) -> Tensor:
        """Eq. 7."""
        return self.schedule.diffuse(estimate, step - 1, symmetric_noise(estimate, random))

    def decode(self, clean: Tensor, condition: Condition) -> Tensor:
        return to_shares(clean.clamp_min(0))
