"""Why the losses do what they do for the default preset, on people whom its model has not seen."""

from collections.abc import Callable

import pandas as pd
import torch
from scipy.stats import mannwhitneyu
from torch import Tensor, cosine_similarity

from benchmarks.paper import diffgan
from benchmarks.paper.store import Store
from benchmarks.paper.tables import Splits, Table
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.model.models import Model
from f2s_pipeline.model.network import losses
from f2s_pipeline.model.network.adversarial import Examples, Trainer
from f2s_pipeline.model.network.diffusion import STEPS, symmetric_noise
from f2s_pipeline.model.network.generator import Condition
from f2s_pipeline.model.network.prior import fit_scores
from f2s_pipeline.model.presets import Preset
from f2s_pipeline.model.tensors import to_matrix

_WARM_UP_EPOCHS, _BATCHES, _CRITIC_STEPS = 40, 12, 300
Probe = Callable[[Model, Cohort], dict[str, dict[str, float]]]


def table(probe: Probe, store: Store, splits: Splits) -> Table:
    """Each figure's mean over the splits."""
    folds = [
        pd.DataFrame(probe(diffgan.trained(store, "default", {}, train), test))
        for train, test in splits
    ]
    return (sum(folds) / len(folds)).map("{:z.2f}".format).to_dict()


def gradients(model: Model, people: Cohort) -> dict[str, dict[str, float]]:
    """Each loss's unweighted pull on the generator, beside the reconstruction loss's."""
    trainer = _trainer(model, people)
    trainer.fit_generator.param_groups[0]["lr"] = 0.0  # only the discriminator warms up
    for epoch in range(_WARM_UP_EPOCHS):
        trainer.epoch(epoch)
    batches = [
        _gradients(trainer, half[torch.randperm(len(half))[: trainer.preset.batch]])
        for half in torch.arange(len(people)).tensor_split(2)
        for _ in range(_BATCHES)
    ]
    pulls = {
        name: torch.stack([batch[name] for batch in batches]).unflatten(0, (2, _BATCHES))
        for name in batches[0]
    }
    usual = pulls["Reconstruction"]
    # The halves are crossed, so that the noise of the same people does not count as agreement.
    return {
        name: {
            "Norm": float(pull.norm(dim=-1).mean() / usual.norm(dim=-1).mean()),
            "Cosine": float(cosine_similarity(pull.mean(1), usual.mean(1).flip(0)).mean()),
        }
        for name, pull in pulls.items()
    }


def discrimination(model: Model, people: Cohort) -> dict[str, dict[str, float]]:
    """A discriminator's easiest task: no noise, and fakes that do not adapt.

    It is trained on half of the people. Edges shuffled among people are a crude fake, for scale.
    """
    trainer = _trainer(model, people)
    real, condition = trainer.examples.clean, trainer.examples.condition
    with torch.no_grad():
        samples = model.generator.sample(condition, torch.default_generator)[-1]
    shuffled = real.gather(0, torch.rand(real.shape).argsort(0))
    return {
        name: {"AUC": _area_under_curve(_trainer(model, people), fake)}
        for name, fake in (("f2s's samples", samples), ("Shuffled edges", shuffled))
    }


def _area_under_curve(trainer: Trainer, fake: Tensor) -> float:
    examples, optimiser = trainer.examples, trainer.fit_discriminator

    def judge(people: Tensor) -> list[Tensor]:
        nodes, last = examples.condition.nodes[people], torch.zeros_like(people)
        graphs = (to_matrix(edges[people]) for edges in (examples.clean, fake))
        return [trainer.discriminator(graph, nodes, last) for graph in graphs]

    seen, unseen = torch.arange(len(fake)).tensor_split(2)
    for _ in range(_CRITIC_STEPS):
        optimiser.zero_grad()
        losses.discriminator_loss(*judge(seen[torch.randperm(len(seen))[:8]])).backward()
        optimiser.step()
    with torch.no_grad():
        return (
            mannwhitneyu(*(scores.numpy() for scores in judge(unseen))).statistic / len(unseen) ** 2
        )


@torch.no_grad()
def _trainer(model: Model, people: Cohort) -> Trainer:
    torch.manual_seed(0)
    conditions = [model.read(scan).condition for scan in people.scans]
    condition = Condition(*map(torch.cat, zip(*conditions, strict=True)))
    shares = torch.as_tensor(people.shares).float()
    clean = model.generator.encode(fit_scores(shares, condition.edges[:, 0]), condition)
    examples = Examples(clean, shares, condition)
    return Trainer(model.generator, examples, Preset(**model.card.settings), seed=0)


def _gradients(trainer: Trainer, people: Tensor) -> dict[str, Tensor]:
    generator, batch, random = trainer.generator, trainer.examples.take(people), trainer.random
    step, few = torch.randint(1, STEPS + 1, people.shape), slice(trainer.preset.betweenness_batch)
    noisy = generator.schedule.diffuse(batch.clean, step, symmetric_noise(batch.clean, random))
    estimate = generator(noisy, batch.condition, step)
    fake = to_matrix(generator.step_back(estimate, noisy, step, random))
    shares = generator.decode(estimate, batch.condition)
    terms = {
        "Reconstruction": losses.reconstruction_loss(estimate, batch.clean, 2),
        "Adversarial": losses.adversarial_loss(
            trainer.discriminator(fake, batch.condition.nodes, step - 1)
        ),
        "Correlation": losses.correlation_loss(shares, batch.shares),
        "Betweenness": losses.betweenness_loss(shares[few], trainer.betweenness[people[few]]),
    }
    weights = list(generator.parameters())
    return {
        name: torch.cat([g.ravel() for g in torch.autograd.grad(term, weights, retain_graph=True)])
        for name, term in terms.items()
    }
