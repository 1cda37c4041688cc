"""A trained model: one fMRI run in, a connectome with its uncertainty out."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from f2s_pipeline.connectivity import Scan
from f2s_pipeline.errors import some
from f2s_pipeline.model.anchor.crossfit import Reference, complete
from f2s_pipeline.model.anchor.estimator import Anchor
from f2s_pipeline.model.calibration import Interval
from f2s_pipeline.model.card import ModelCard
from f2s_pipeline.model.marginals import Marginals
from f2s_pipeline.model.network.anchored import AnchoredGenerator
from f2s_pipeline.model.network.generator import Condition, Generator
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.tensors import Fitted, threads, to_shares

OTHER_RECIPE_TRUST = 0.5
SHORT_SCAN = 0.5  # of the training scans' length


@dataclass(frozen=True)
class Prediction:
    """Upper triangles, in shares of the person's streamlines."""

    expected: np.ndarray
    std: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    samples: np.ndarray  # (samples, edges)
    trust: float  # how much of the person's departure from the mean was kept
    warnings: list[str]


class Errors(Fitted):
    """What was measured on held-out people."""

    std: Tensor  # (edges,)
    explained: Tensor  # (edges,), the mean squared shift in square-root shares
    network_gain: Tensor  # how much of the network's correction to the anchor holds


class Reading(NamedTuple):
    """What a preset makes of one scan."""

    condition: Condition
    expected: Tensor
    shift: Tensor  # in normal scores
    trust: float
    warnings: list[str]


class Model(nn.Module, ABC):
    card: ModelCard
    generator: Generator

    def __init__(
        self, marginals: Marginals, errors: Errors, interval: Interval, wide: Interval
    ) -> None:
        super().__init__()
        self.marginals, self.errors = marginals, errors
        self.interval, self.wide = interval, wide  # around the prediction, and around the mean

    @abstractmethod
    def read(self, scan: Scan) -> Reading: ...

    @torch.no_grad()
    def predict(self, scan: Scan, *, samples: int = 1, seed: int = 0, name: str = "") -> Prediction:
        """Only the samples depend on `seed` and `name`, which gives each run its own noise."""
        with threads(1):  # sums split over threads round differently
            condition, expected, shift, trust, warnings = self.read(scan)
            lower = self.wide.lower.lerp(self.interval.lower, trust)
            upper = self.wide.upper.lerp(self.interval.upper, trust)
            drawn = [self._sample(condition, f"{seed} {name} {index}") for index in range(samples)]
            scale = (expected / self.marginals.mean.clamp_min(1e-12)).clamp(0.25, 4).sqrt()
            arrays = (
                to_shares(expected.double()),
                self.errors.std * scale,
                self.marginals.weights(shift + lower),
                self.marginals.weights(shift + upper),
                torch.cat([expected.new_empty(0, len(expected)), *drawn]),
            )
        expected_, std, lower_, upper_, drawn_ = (array.double().cpu().numpy() for array in arrays)
        if scan.missing.any():
            lost = np.array(self.card.regions)[scan.missing]
            warnings.append(f"no signal in {some(lost)}: the cohort's typical signal stands in")
        return Prediction(expected_, std, lower_, upper_, drawn_, trust, warnings)

    def _sample(self, condition: Condition, key: str) -> Tensor:
        seed = int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])
        states = self.generator.sample(condition, torch.Generator().manual_seed(seed))
        return self.generator.decode(states[-1], condition)

    def _mismatches(self, scan: Scan) -> dict[str, float]:
        """How a scan's making differs from the training scans', and the trust that each leaves."""
        card, found = self.card, {}
        if scan.denoise and card.denoise and scan.denoise != card.denoise:
            text = (
                f"it was denoised with {scan.denoise}, and the training scans with {card.denoise}"
            )
            found[text] = OTHER_RECIPE_TRUST
        if scan.seconds and card.scan_seconds and scan.seconds < SHORT_SCAN * card.scan_seconds:
            text = (
                f"it lasts {scan.seconds:.0f} s, and the training scans {card.scan_seconds:.0f} s"
            )
            found[text] = (scan.seconds / (SHORT_SCAN * card.scan_seconds)) ** 0.25
        return found

    @staticmethod
    def _fall_back(mismatches: dict[str, float]) -> tuple[float, list[str]]:
        ending = "the estimate falls back toward the group mean"
        warnings = [f"unlike the model's training data: {text}; {ending}" for text in mismatches]
        return float(np.prod(list(mismatches.values()))), warnings


class AnchoredModel(Model):
    generator: AnchoredGenerator
    anchor: Anchor
    reference: Reference

    def read(self, scan: Scan) -> Reading:
        reference, marginals = self.reference, self.marginals
        fc = complete(torch.as_tensor(scan.fc).to(reference.mean_fc), reference.mean_fc)[None]
        tangent, mismatches = self.anchor.tangent(fc), self._mismatches(scan)
        if (distance := tangent.norm()) > reference.largest_distance:
            ratio = distance / reference.usual_distance
            text = f"its connectivity is {ratio:.1f} times as far from their mean as is usual"
            mismatches[text] = float(reference.largest_distance / distance) ** 2
        trust, warnings = self._fall_back(mismatches)
        shift = trust * reference.shrinkage * self.anchor(fc)
        condition = self.generator.condition(shift, trust * tangent)
        correction = self.generator.departure(self.generator.first_estimate(condition))
        shift = (shift + trust * self.errors.network_gain * marginals.root_std * correction)[0]
        expected = expected_shares(marginals, shift, trust**2 * self.errors.explained)
        return Reading(condition, expected, marginals.in_scores(shift), trust, warnings)


class PaperModel(Model):
    generator: PaperGenerator

    def read(self, scan: Scan) -> Reading:
        condition = self.generator.condition([scan])
        trust, warnings = self._fall_back(self._mismatches(scan))
        estimate = to_shares(self.generator.first_estimate(condition))[0]
        expected = self.marginals.mean.lerp(estimate, trust)
        shift = self.marginals.in_scores(expected.sqrt() - self.marginals.mean.sqrt())
        return Reading(condition, expected, shift, trust, warnings)


def expected_shares(marginals: Marginals, shift: Tensor, explained: Tensor) -> Tensor:
    """E[share] = E[root]² + Var[root]. With no shift it is the group mean."""
    variance = (marginals.root_std.square() - explained).clamp_min(0)
    return to_shares((marginals.root_mean + shift).clamp_min(0).square() + variance)
