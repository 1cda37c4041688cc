"""A trained model: one fMRI run in, a connectome with its uncertainty out."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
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
from f2s_pipeline.model.cpu import threads
from f2s_pipeline.model.marginals import Marginals
from f2s_pipeline.model.network.anchored import AnchoredGenerator
from f2s_pipeline.model.network.diffusion import STRIDE, T
from f2s_pipeline.model.network.generator import Condition, Generator
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.tensors import TINY, Fitted, to_shares

OTHER_RECIPE_TRUST = 0.5
_SHOWN_STEPS = (100, 60, 40, 20, 10, 0)
_LARGEST_BATCH = 32  # of samples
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
    trajectory: dict[str, np.ndarray] = field(default_factory=dict)  # of the first sample


class Errors(Fitted):
    """What was measured on held-out people."""

    std: Tensor  # (edges,)
    explained: Tensor  # (edges,), the mean squared shift in square-root shares


class Reading(NamedTuple):
    """What a preset makes of one scan."""

    condition: Condition
    expected: Tensor
    shift: Tensor  # in normal scores
    trust: float
    warnings: list[str]


class Model(nn.Module, ABC):
    generator: Generator

    def __init__(
        self,
        card: ModelCard,
        marginals: Marginals,
        errors: Errors,
        interval: Interval,
        wide: Interval,
    ) -> None:
        super().__init__()
        self.card, self.marginals, self.errors = card, marginals, errors
        self.interval, self.wide = interval, wide  # around the prediction, and around the mean

    @abstractmethod
    def read(self, scan: Scan) -> Reading: ...

    @torch.inference_mode()
    def predict(self, scan: Scan, *, samples: int = 1, seed: int = 0, name: str = "") -> Prediction:
        """Only the samples depend on `seed` and `name`, which gives each run its own noise."""
        scan.require_regions(len(self.card.regions))
        with threads(1):  # sums split over threads round differently
            reading = self.read(scan)
            trajectory: dict[str, np.ndarray] = {}
            drawn: list[Tensor] = []
            while len(drawn) < samples:
                paths = self._sample(reading.condition, f"{seed} {name}", len(drawn))
                trajectory = trajectory or self._trajectory(paths[:, 0], reading.condition)
                drawn.extend(self.generator.decode(paths[-1], reading.condition))
            prediction = self._bounded(
                reading.expected, reading.shift, reading.trust, drawn[:samples]
            )
        prediction.trajectory.update(trajectory)
        prediction.warnings.extend(reading.warnings)
        if scan.missing.any():
            lost = some(np.array(self.card.regions)[scan.missing])
            prediction.warnings.append(f"no signal in {lost}: a typical signal stands in")
        return prediction

    @property
    def zero(self) -> float:
        """Shares under this count as no connection: half a typical person's weakest."""
        return float(self.marginals.smallest) / 2

    def group_mean(self) -> Prediction:
        """The baseline. Its one sample is the mean without the edges that most people lack."""
        mean = self.marginals.mean
        consensus = to_shares(mean * (self.marginals.absent_below <= 0))
        return self._bounded(mean, torch.zeros_like(mean), 0.0, [consensus])

    def _bounded(
        self, expected: Tensor, shift: Tensor, trust: float, samples: list[Tensor]
    ) -> Prediction:
        def array(tensor: Tensor) -> np.ndarray:
            return tensor.double().numpy(force=True)

        marginals, wide, narrow = self.marginals, self.wide, self.interval
        size = (expected / (marginals.mean + TINY)).clamp(0.25, 4)
        return Prediction(
            expected=array(to_shares(expected.double())),
            std=array(self.errors.std * size.sqrt()),
            lower=array(marginals.weights(shift + wide.lower.lerp(narrow.lower, trust))),
            upper=array(marginals.weights(shift + wide.upper.lerp(narrow.upper, trust))),
            samples=np.reshape([array(sample) for sample in samples], (-1, len(expected))),
            trust=trust,
            warnings=[],
        )

    def _sample(self, condition: Condition, key: str, first: int) -> Tensor:
        """The batch that starts with sample `first`.

        Batches double in size and are drawn whole, so no sample depends on how many are wanted.
        """
        size = min(max(first, 1), _LARGEST_BATCH)
        digests = (hashlib.sha256(f"{key} {first + i}".encode()).digest() for i in range(size))
        streams = [torch.Generator().manual_seed(int.from_bytes(d[:7])) for d in digests]
        return self.generator.sample(condition.repeated(size), streams)

    def _trajectory(self, path: Tensor, condition: Condition) -> dict[str, np.ndarray]:
        states = path[[(T - step) // STRIDE for step in _SHOWN_STEPS]]
        return {
            "steps": np.array(_SHOWN_STEPS),
            "states": states.half().numpy(force=True),
            "connectomes": self.generator.decode(states, condition).numpy(force=True),
        }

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
        condition = self.generator.condition(shift, tangent)
        if weight := trust * self.card.network_weight:
            correction = self.generator.departure(self.generator.first_estimate(condition))
            shift = shift + weight * marginals.root_std * correction
        shift = shift[0]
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
