"""From a cohort to a model, with scores and intervals from people who were held out."""

import hashlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from f2s_pipeline import __version__, limits
from f2s_pipeline.cohort import Cohort, fill_unmeasured
from f2s_pipeline.errors import InputError
from f2s_pipeline.evaluation import scores
from f2s_pipeline.model.anchor.crossfit import cross_fit
from f2s_pipeline.model.calibration import Trial, calibrate
from f2s_pipeline.model.card import ModelCard
from f2s_pipeline.model.checkpoint import Checkpoint
from f2s_pipeline.model.marginals import Marginals, fit_marginals, normal_scores
from f2s_pipeline.model.models import AnchoredModel, Errors, Model, PaperModel, expected_shares
from f2s_pipeline.model.network.adversarial import Examples, Trainer
from f2s_pipeline.model.network.anchored import AnchoredGenerator
from f2s_pipeline.model.network.generator import Generator
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.network.prior import fit_prior
from f2s_pipeline.model.presets import PRESETS, Preset
from f2s_pipeline.model.tensors import choose_device, to_shares

FOLDS = 5  # the network is trained on all but the first


@dataclass(frozen=True)
class Options:
    preset: str = "default"
    epochs: int | None = None
    seed: int = 0
    device: str = "auto"
    progress: bool = False

    @property
    def settings(self) -> Preset:
        preset = PRESETS[self.preset]
        return preset if self.epochs is None else replace(preset, epochs=self.epochs)


def train(cohort: Cohort, options: Options | None = None, checkpoint: Path | None = None) -> Model:
    """Train a model. Progress is kept in the file `checkpoint`, and resumed from it."""
    if cohort.families < limits.MIN_PEOPLE:
        cause = (
            f"training needs {limits.MIN_PEOPLE} unrelated people, and there are {cohort.families}"
        )
        raise InputError(cause)
    options = options or Options()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)
        run = _Training(cohort, options, checkpoint)
        return (run.anchored() if options.settings.anchored else run.paper()).cpu().eval()


class _Training:
    def __init__(self, cohort: Cohort, options: Options, checkpoint: Path | None) -> None:
        self.cohort, self.options, self.preset = cohort, options, options.settings
        self.device = choose_device(options.device)
        self.shares = torch.as_tensor(fill_unmeasured(cohort.shares), dtype=torch.float32)
        self.measured = self.shares.where(torch.as_tensor(~np.isnan(cohort.shares)), torch.nan)
        self.folds = torch.as_tensor(cohort.split(FOLDS, options.seed))
        self.marginals = fit_marginals(self.shares)
        self.checkpoint = Checkpoint(checkpoint, self._fingerprint())
        self.held_out: list[tuple[Tensor, Trial, Tensor]] = []  # who, their trial, the prediction
        self.curve: list[dict[str, float]] = []

    def anchored(self) -> Model:
        marginals, watched = self.marginals, self.folds == 0
        roots = self.shares.sqrt()
        fit = cross_fit(
            self.cohort, roots, self.folds, None, self.checkpoint, self.options.progress
        )
        explained = fit.shift.square().mean(0)
        for fold in self.folds.unique():
            out = self.folds == fold
            others = fit_marginals(self.shares[~out])
            expected = expected_shares(others, fit.shift[out], explained)
            self._record(out, others, fit.shift[out], expected)

        ranks = normal_scores(self.shares, torch.default_generator)
        prior = fit_prior((ranks - marginals.in_scores(fit.shift))[~watched])
        generator = AnchoredGenerator(marginals, prior, self.preset)
        condition = generator.condition(fit.shift, fit.anchor.tangent(fit.fc))
        examples = Examples(generator.encode(ranks, condition), self.shares, condition)
        estimates = self._fit(generator, examples, watched)
        correction = marginals.root_std * generator.departure(estimates)
        missed = roots[watched] - roots[~watched].mean(0) - fit.shift[watched]

        model = AnchoredModel(*self._calibrated(explained, _proven_gain(correction, missed)))
        model.generator, model.anchor, model.reference = generator, fit.anchor, fit.reference
        model.card = self._card(f"{FOLDS}-fold cross-validation of the anchor", None)
        return model

    def paper(self) -> Model:
        scans = self.cohort.scans
        volumes = min(len(scan.series) if scan.series is not None else 0 for scan in scans)
        generator = PaperGenerator(len(self.cohort.regions), max(volumes, 1), self.preset)
        runs = torch.tensor([len(person.scans) for person in self.cohort.people])
        owner, out = torch.repeat_interleave(runs), self.folds == 0
        shares = self.shares[owner]
        examples = Examples(shares / self.shares[~out].max(), shares, generator.condition(scans))
        first_runs = (runs[out].cumsum(0) - runs[out]).tolist()
        expected = to_shares(self._fit(generator, examples, out[owner])[first_runs])
        others = fit_marginals(self.shares[~out])
        self._record(out, others, expected.sqrt() - others.mean.sqrt(), expected)

        model = PaperModel(*self._calibrated(torch.zeros_like(others.mean), torch.tensor(1.0)))
        model.generator = generator
        model.card = self._card("people left out of training", volumes)
        return model

    def _fit(self, generator: Generator, examples: Examples, watched: Tensor) -> Tensor:
        """Train the network without the `watched` examples, and return its estimates for them."""
        seen, unseen = (examples.take(mask).to(self.device) for mask in (~watched, watched))
        trainer = Trainer(generator, seen, self.preset, self.options.seed)
        self.curve = trainer.fit(unseen, self.checkpoint, self.options.progress)
        with torch.no_grad():
            estimates = generator.first_estimate(unseen.condition).cpu()
        generator.cpu()
        return estimates

    def _record(self, who: Tensor, others: Marginals, shift: Tensor, expected: Tensor) -> None:
        self.held_out.append(
            (who, Trial(others, others.in_scores(shift), self.measured[who]), expected)
        )

    def _calibrated(self, explained: Tensor, network_gain: Tensor) -> tuple[Any, ...]:
        trials = [trial for _, trial, _ in self.held_out]
        misses = torch.cat([expected - trial.measured for _, trial, expected in self.held_out])
        std = misses.square().nanmean(0).sqrt().nan_to_num()
        errors = Errors(std=std, explained=explained, network_gain=network_gain)
        at_mean = [trial._replace(shift=torch.zeros(())) for trial in trials]
        mean = self.marginals.mean
        return self.marginals, errors, calibrate(trials, mean), calibrate(at_mean, mean)

    def _card(self, method: str, volumes: int | None) -> ModelCard:
        import pandas as pd

        cohort, families = self.cohort, np.array([person.family for person in self.cohort.people])
        tested = np.concatenate([families[who.numpy()] for who, _, _ in self.held_out])
        summaries = {}
        for name in ("model", "group_mean"):
            folds = []
            for _, (others, _, measured), expected in self.held_out:
                predicted = expected if name == "model" else others.mean.expand_as(expected)
                folds.append(
                    scores.score_people(predicted.numpy(), measured.numpy(), others.mean.numpy())
                )
            summaries[name] = scores.summarise(pd.concat(folds, ignore_index=True), tested)
        recipes = {scan.denoise for scan in cohort.scans}
        lengths = [scan.seconds for scan in cohort.scans if scan.seconds]
        return ModelCard(
            atlas=cohort.atlas,
            regions=list(cohort.regions),
            people=len(cohort),
            runs=len(cohort.scans),
            denoise=recipes.pop() if len(recipes) == 1 else None,
            scan_seconds=float(np.median(lengths)) if lengths else None,
            preset=self.options.preset,
            settings=asdict(self.preset),
            volumes=volumes,
            seed=self.options.seed,
            held_out={"people": len(tested), "method": method}
            | {
                name: summary.round(4).astype(object).where(summary.notna(), None).to_dict("index")
                for name, summary in summaries.items()
            },
            verdict=scores.verdict(summaries["model"].loc["skill"], len(tested)),
            learning_curve=[{k: round(v, 6) for k, v in point.items()} for point in self.curve],
        )

    def _fingerprint(self) -> str:
        digest = hashlib.sha256(repr((__version__, self.preset, self.options.seed)).encode())
        for array in (self.cohort.shares, self.folds.numpy(), *(s.fc for s in self.cohort.scans)):
            digest.update(array.tobytes())
        return digest.hexdigest()


def _proven_gain(correction: Tensor, missed: Tensor) -> Tensor:
    """The weight for the network's correction: the low end of what held-out people support."""
    match, energy = (correction * missed).sum(1), correction.square().sum(1).mean()
    if len(match) < scores.MIN_TO_IDENTIFY or energy == 0:
        return torch.tensor(0.0)
    return ((match.mean() - 2 * match.std() / len(match) ** 0.5) / energy).clamp(0, 1)
