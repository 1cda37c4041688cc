"""Algorithm 1: train a generator against the discriminator."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import clip_grad_norm_
from tqdm import tqdm

from f2s_pipeline.model.checkpoint import Checkpoint
from f2s_pipeline.model.cpu import fast_products, training_precision
from f2s_pipeline.model.network import losses
from f2s_pipeline.model.network.diffusion import STEPS, symmetric_noise
from f2s_pipeline.model.network.generator import Condition, Generator
from f2s_pipeline.model.network.layers import Discriminator
from f2s_pipeline.model.presets import Preset
from f2s_pipeline.model.tensors import to_matrix

_DISCRIMINATOR_WIDTH = 64
_HELD_OUT_DRAWS = 60


@dataclass(frozen=True)
class Examples:
    clean: Tensor  # A₀, (people, edges)
    shares: Tensor
    condition: Condition

    def __len__(self) -> int:
        return len(self.clean)

    def take(self, people: Tensor) -> "Examples":
        return Examples(self.clean[people], self.shares[people], self.condition.take(people))

    def to(self, device: torch.device) -> "Examples":
        return Examples(self.clean.to(device), self.shares.to(device), self.condition.to(device))


class Trainer:
    def __init__(self, generator: Generator, examples: Examples, preset: Preset, seed: int) -> None:
        self.device = examples.clean.device
        _, regions, features = examples.condition.nodes.shape
        critic = Discriminator(regions, _DISCRIMINATOR_WIDTH, features if preset.anchored else 0)
        self.generator, self.discriminator = generator.to(self.device), critic.to(self.device)
        self.fit_generator, self.fit_discriminator = (
            torch.optim.Adam(network.parameters(), preset.learning_rate, fused=True)
            for network in (self.generator, self.discriminator)
        )
        if not preset.anchored:  # the anchored networks are too narrow to gain
            nodes = examples.condition.nodes.to(training_precision(examples.clean[: preset.batch]))
            examples = replace(examples, condition=examples.condition._replace(nodes=nodes))
        self.examples, self.preset, self.seed = examples, preset, seed
        self.random = torch.Generator(self.device)
        self.betweenness = torch.cat([losses.soft_betweenness(s) for s in examples.shares.split(8)])

    def fit(
        self, held_out: Examples, checkpoint: Checkpoint, progress: bool
    ) -> list[dict[str, float]]:
        """Train, and return the learning curve. With patience, the best epoch is kept."""
        parts: list[Any] = [
            self.generator,
            self.discriminator,
            self.fit_generator,
            self.fit_discriminator,
        ]
        curve = [{"epoch": 0.0, "held_out": self.held_out_loss(held_out)}]
        best = copy.deepcopy(self.generator.state_dict())
        if saved := checkpoint.get("network"):
            curve, best = saved["curve"], saved["best"]
            for part, state in zip(parts, saved["parts"], strict=True):
                part.load_state_dict(state)
        epochs, patience = self.preset.epochs, self.preset.patience
        remaining = range(len(curve), epochs + 1)
        bar = tqdm(
            remaining, "DiffGAN", epochs, initial=len(curve) - 1, unit="epoch", disable=not progress
        )
        for epoch in bar:
            leader = min(curve, key=lambda point: point["held_out"])
            if patience and epoch > leader["epoch"] + patience:
                break
            curve.append(
                {"epoch": epoch, **self.epoch(epoch), "held_out": self.held_out_loss(held_out)}
            )
            if not all(map(math.isfinite, curve[-1].values())):
                raise FloatingPointError(f"training diverged in epoch {epoch}: {curve[-1]}")
            if not patience or curve[-1]["held_out"] < leader["held_out"]:
                best = copy.deepcopy(self.generator.state_dict())
            bar.set_postfix(held_out_loss=f"{curve[-1]['held_out']:.4g}", refresh=False)
            state = {"curve": curve, "best": best, "parts": [part.state_dict() for part in parts]}
            checkpoint.put_when_due("network", state)
        bar.close()
        self.generator.load_state_dict(best)
        return curve

    def epoch(self, number: int) -> dict[str, float]:
        self.random.manual_seed(self.seed * 1_000_003 + number)  # so a resumed run is the same run
        order = torch.randperm(len(self.examples), generator=self.random, device=self.device)
        batches = order.tensor_split(math.ceil(len(order) / self.preset.batch))
        results = [self.step(people) for people in batches]
        means = torch.stack([torch.stack(list(terms.values())) for terms in results]).mean(0)
        return dict(zip(results[0], means.tolist(), strict=True))

    def step(self, people: Tensor) -> dict[str, Tensor]:
        batch = self.examples.take(people)
        with fast_products(batch.clean):
            return self._step(batch, people)

    def _step(self, batch: Examples, people: Tensor) -> dict[str, Tensor]:
        generator, preset, random = self.generator, self.preset, self.random
        clean, condition = batch.clean, batch.condition
        step = torch.randint(1, STEPS + 1, people.shape, generator=random, device=self.device)
        noisy = generator.schedule.diffuse(clean, step, symmetric_noise(clean, random))
        estimate = generator(noisy, condition, step)
        real = generator.schedule.posterior(clean, noisy, step, symmetric_noise(clean, random))
        fake = generator.step_back(estimate, noisy, step, random)

        def judge(state: Tensor) -> Tensor:
            return self.discriminator(to_matrix(state), condition.nodes, step - 1)

        critique = losses.discriminator_loss(judge(real), judge(fake.detach()))
        self._descend(self.fit_discriminator, critique)

        shares, few = generator.decode(estimate, condition), slice(preset.betweenness_batch)
        terms = {
            "adversarial": losses.adversarial_loss(judge(fake)),
            "reconstruction": losses.reconstruction_loss(
                estimate, clean, preset.reconstruction_power
            ),
            "consistency": losses.correlation_loss(shares, batch.shares)
            + losses.betweenness_loss(shares[few], self.betweenness[people[few]]),
        }
        self._descend(
            self.fit_generator,
            terms["reconstruction"]
            + preset.adversarial_weight * terms["adversarial"]
            + preset.consistency_weight * terms["consistency"],
        )
        return {name: term.detach() for name, term in {"discriminator": critique, **terms}.items()}

    @torch.no_grad()
    def held_out_loss(self, held_out: Examples) -> float:
        """The reconstruction loss over all steps, with the same noise every time."""
        random, total = (
            torch.Generator(self.device).manual_seed(0),
            torch.zeros((), device=self.device),
        )
        draws = torch.arange(max(_HELD_OUT_DRAWS, len(held_out)), device=self.device)
        for draw in draws.split(self.preset.batch):
            batch, step = held_out.take(draw % len(held_out)), 1 + draw * STEPS // len(draws)
            noisy = self.generator.schedule.diffuse(
                batch.clean, step, symmetric_noise(batch.clean, random)
            )
            with fast_products(noisy):
                estimate = self.generator(noisy, batch.condition, step)
            loss = losses.reconstruction_loss(
                estimate, batch.clean, self.preset.reconstruction_power
            )
            total += loss * len(draw)
        return total.item() / len(draws)

    @staticmethod
    def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
        weights = optimiser.param_groups[0]["params"]
        optimiser.zero_grad()
        loss.backward(inputs=weights)
        clip_grad_norm_(weights, 1.0)  # betweenness is steep where two paths nearly tie
        optimiser.step()
