"""From a cohort to a model, with scores and intervals from people who were held out."""

import hashlib
import logging
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from f2s_pipeline import __version__, limits
from f2s_pipeline.cohort import Cohort, fill_unmeasured
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import checksum
from f2s_pipeline.model.anchor.crossfit import cross_fit
from f2s_pipeline.model.card import ModelCard, read_card
from f2s_pipeline.model.checkpoint import Checkpoint
from f2s_pipeline.model.held_out import HeldOut, proven_gain
from f2s_pipeline.model.marginals import fit_marginals
from f2s_pipeline.model.models import AnchoredModel, Errors, Model, PaperModel, expected_shares
from f2s_pipeline.model.network.adversarial import Examples, Trainer
from f2s_pipeline.model.network.anchored import AnchoredGenerator
from f2s_pipeline.model.network.generator import Generator
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.network.prior import fit_prior, fit_scores
from f2s_pipeline.model.network.spread import fit_spread
from f2s_pipeline.model.presets import PRESETS
from f2s_pipeline.model.storage import load_model, save_model
from f2s_pipeline.model.tensors import choose_device, to_shares

log = logging.getLogger("f2s")
FOLDS = 5  # the network is trained on all but the first


@dataclass(frozen=True)
class Options:
    preset: str | None = None  # by default that of `init`, or else "default"
    epochs: int | None = None
    seed: int = 0
    device: str = "auto"
    init: Path | None = None  # a model to adapt
    progress: bool = False
    changes: dict[str, Any] = field(default_factory=dict)  # to the preset's fields

    @property
    def regions(self) -> list[str] | None:
        """The regions that the cohort must be read on, if any."""
        return read_card(self.init).regions if self.init else None


def train_to_file(cohort: Cohort, options: Options, path: Path) -> Model:
    """Train and save. Until then a checkpoint lies beside `path`."""
    checkpoint = path.with_name(f"{path.name}.checkpoint")
    save_model(model := train(cohort, options, checkpoint), path)
    checkpoint.unlink(missing_ok=True)
    return model


def train(cohort: Cohort, options: Options | None = None, checkpoint: Path | None = None) -> Model:
    """Train a model. Progress is kept in the file `checkpoint`, and resumed from it."""
    if cohort.families < limits.MIN_PEOPLE:
        needed = f"training needs {limits.MIN_PEOPLE} unrelated people"
        raise InputError(f"{needed}, and there are {cohort.families}")
    options = options or Options()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(options.seed)
        run = _Training(cohort, options, checkpoint)
        return (run.anchored() if run.preset.anchored else run.paper()).eval()


class _Training:
    def __init__(self, cohort: Cohort, options: Options, checkpoint: Path | None) -> None:
        self.cohort, self.options, self.device = cohort, options, choose_device(options.device)
        self.start = _starting_model(cohort, options)
        self.origin = checksum(options.init) if options.init else None
        self.name = self.start.card.preset if self.start else options.preset or "default"
        self.preset = replace(PRESETS[self.name], **options.changes)
        if self.start:  # its weights fix the network's shape
            settings = self.start.card.settings
            self.preset = replace(self.preset, width=settings["width"], heads=settings["heads"])
        if options.epochs is not None:
            self.preset = replace(self.preset, epochs=options.epochs)
        self.recipe = _usual_recipe(cohort)
        self.shares = torch.as_tensor(fill_unmeasured(cohort.shares), dtype=torch.float32)
        self.folds = torch.as_tensor(cohort.split(FOLDS, options.seed))
        if (self.folds == 0).sum() > 2 * len(cohort) / FOLDS:  # one large family fills the first
            self.folds = FOLDS - 1 - self.folds
        self.marginals, self.held_out = fit_marginals(self.shares), HeldOut(cohort, self.shares)
        self.checkpoint = Checkpoint(checkpoint, self._fingerprint())
        self.curve: list[dict[str, float]] = []

    def anchored(self) -> Model:
        marginals, watched, roots = self.marginals, self.folds == 0, self.shares.sqrt()
        start = self.start.anchor if isinstance(self.start, AnchoredModel) else None
        fit = cross_fit(
            self.cohort, roots, self.folds, start, self.checkpoint, self.options.progress
        )
        explained = fit.shift.square().mean(0)
        for out in (self.folds == fold for fold in range(FOLDS)):
            others, shift = fit_marginals(self.shares[~out]), fit.shift[out]
            self.held_out.add(out, others, shift, expected_shares(others, shift, explained))

        anchor_scores = marginals.in_scores(fit.shift)
        scores = fit_scores(self.shares, anchor_scores)
        prior = fit_prior((scores - anchor_scores)[~watched])
        generator = AnchoredGenerator(marginals, prior, self.preset)
        condition = generator.condition(fit.shift, fit.anchor.tangent(fit.fc))
        examples = Examples(generator.encode(scores, condition), self.shares, condition)
        estimates = self._fit(generator, examples, watched)
        fit_spread(generator, examples, self.folds)
        missed = roots[watched] - roots[~watched].mean(0) - fit.shift[watched]
        gain = proven_gain(marginals.root_std * generator.departure(estimates), missed)

        card = self._card(f"{FOLDS}-fold cross-validation of the anchor", float(gain))
        errors = Errors(std=self.held_out.std(), explained=explained)
        model = AnchoredModel(card, marginals, errors, *self.held_out.intervals(marginals.mean))
        model.generator, model.anchor, model.reference = generator, fit.anchor, fit.reference
        return model

    def paper(self) -> Model:
        scans, marginals = self.cohort.scans, self.marginals
        shortest = min(1 if scan.series is None else len(scan.series) for scan in scans)
        volumes = (self.start and self.start.card.volumes) or shortest
        generator = PaperGenerator(len(self.cohort.regions), volumes, self.preset)
        runs = torch.tensor([len(person.scans) for person in self.cohort.people])
        owner, out = torch.repeat_interleave(runs), self.folds == 0
        shares = self.shares[owner]
        examples = Examples(shares / self.shares[~out].max(), shares, generator.condition(scans))
        first_runs = runs[out].cumsum(0) - runs[out]
        expected = to_shares(self._fit(generator, examples, out[owner])[first_runs])
        others = fit_marginals(self.shares[~out])
        self.held_out.add(out, others, expected.sqrt() - others.mean.sqrt(), expected)

        card = replace(self._card("people left out of training", 1.0), volumes=volumes)
        errors = Errors(std=self.held_out.std(), explained=torch.zeros(()))
        model = PaperModel(card, marginals, errors, *self.held_out.intervals(marginals.mean))
        model.generator = generator
        return model

    def _fit(self, generator: Generator, examples: Examples, watched: Tensor) -> Tensor:
        """Train the network without the `watched` examples, and return its estimates for them."""
        if self.start:
            generator.load_state_dict(dict(self.start.generator.named_parameters()), strict=False)
        seen, unseen = (examples.take(mask).to(self.device) for mask in (~watched, watched))
        trainer = Trainer(generator, seen, self.preset, self.options.seed)
        self.curve = trainer.fit(unseen, self.checkpoint, self.options.progress)
        with torch.no_grad():
            estimates = generator.first_estimate(unseen.condition).cpu()
        generator.cpu()
        return estimates

    def _card(self, method: str, network_weight: float) -> ModelCard:
        cohort, (held_out, verdict) = self.cohort, self.held_out.report(method, bool(self.start))
        lengths = [scan.seconds for scan in cohort.scans if scan.seconds]
        return ModelCard(
            atlas=cohort.atlas or (self.start.card.atlas if self.start else None),
            regions=list(cohort.regions),
            people=len(cohort),
            runs=len(cohort.scans),
            denoise=self.recipe,
            scan_seconds=float(np.median(lengths)) if lengths else None,
            preset=self.name,
            settings=asdict(self.preset),
            seed=self.options.seed,
            network_weight=round(network_weight, 4),
            held_out=held_out,
            verdict=verdict,
            learning_curve=[{k: round(v, 6) for k, v in point.items()} for point in self.curve],
            calibration=self.held_out.calibration(self.marginals.mean),
            unmeasured=cohort.unmeasured,
            adapted_from=self.origin,
        )

    def _fingerprint(self) -> str:
        settings = __version__, self.preset, self.options.seed, self.origin
        digest = hashlib.sha256(repr(settings).encode())
        for array in (self.cohort.shares, self.folds.numpy(), *(s.fc for s in self.cohort.scans)):
            digest.update(array.tobytes())
        return digest.hexdigest()


def _starting_model(cohort: Cohort, options: Options) -> Model | None:
    if not options.init:
        return None
    model = load_model(options.init)
    if tuple(model.card.regions) != cohort.regions:
        raise InputError("has other regions than the cohort that it is to adapt to", options.init)
    if options.preset not in (None, model.card.preset):
        raise InputError(f"has the {model.card.preset} preset, not {options.preset}", options.init)
    return model


def _usual_recipe(cohort: Cohort) -> str | None:
    recipes = Counter(scan.denoise for scan in cohort.scans if scan.denoise).most_common()
    if len(recipes) > 1:
        counts = ", ".join(f"{count} with {recipe}" for recipe, count in recipes)
        log.warning(
            "The runs were denoised in different ways (%s). The model records the first.", counts
        )
    return recipes[0][0] if recipes else None
