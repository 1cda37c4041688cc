"""How hard each loss pulls on the default generator, and whether people agree on the direction."""

import pandas as pd
import torch
from torch import Tensor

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

_WARM_UP_EPOCHS, _BATCHES = 40, 12


def table(store: Store, splits: Splits) -> Table:
    folds = [probe(diffgan.trained(store, "default", {}, train), test) for train, test in splits]
    return (sum(folds) / len(folds)).map("{:z.2f}".format).to_dict("index")


def probe(model: Model, people: Cohort) -> pd.DataFrame:
    """On people that the model has not seen, against a discriminator newly trained on them."""
    torch.manual_seed(0)
    trainer = Trainer(model.generator, _examples(model, people), Preset(**model.card.settings), 0)
    trainer.fit_generator.param_groups[0]["lr"] = 0.0
    for epoch in range(_WARM_UP_EPOCHS):
        trainer.epoch(epoch)
    halves = [
        [
            _gradients(trainer, half[torch.randperm(len(half))[: trainer.preset.batch]])
            for _ in range(_BATCHES)
        ]
        for half in torch.arange(len(people)).tensor_split(2)
    ]
    # Each is (halves, batches, weights).
    pulls = {
        name: torch.stack([torch.stack([b[name] for b in half]) for half in halves])
        for name in halves[0][0]
    }
    reference = pulls["Reconstruction"]
    return pd.DataFrame(
        {
            name: {
                "Norm": float(pull.norm(dim=-1).mean() / reference.norm(dim=-1).mean()),
                "Agreement": float(torch.cosine_similarity(*pull.mean(1), dim=0)),
                "With reconstruction": float(
                    torch.cosine_similarity(pull.mean(1), reference.mean(1).flip(0)).mean()
                ),
            }
            for name, pull in pulls.items()
        }
    ).T


@torch.no_grad()
def _examples(model: Model, people: Cohort) -> Examples:
    conditions = [model.read(scan).condition for scan in people.scans]
    condition = Condition(*map(torch.cat, zip(*conditions, strict=True)))
    shares = torch.as_tensor(people.shares).float()
    scores = fit_scores(shares, condition.edges[:, 0])
    return Examples(model.generator.encode(scores, condition), shares, condition)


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
