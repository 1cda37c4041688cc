"""A training step with all its losses, and a sample of each person in the batch."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from benchmarks.speed import jobs
from f2s_pipeline.model.network.adversarial import Examples, Trainer
from f2s_pipeline.model.network.anchored import AnchoredGenerator
from f2s_pipeline.model.network.generator import Generator
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.presets import PRESETS
from f2s_pipeline.model.storage import load_model
from f2s_pipeline.simulation.people import simulate_cohort

REGIONS, VOLUMES = 90, 187


def _time(name: str, device: str, _: Path, __: Path, batch: int) -> None:
    cohort, preset = simulate_cohort(batch, REGIONS, VOLUMES), replace(PRESETS[name], batch=batch)
    shares = torch.tensor(cohort.shares, dtype=torch.float32)
    generator: Generator
    if preset.anchored:
        generator = load_model().generator
        assert isinstance(generator, AnchoredGenerator)
        tangent = torch.randn(batch, REGIONS, REGIONS)
        condition = generator.condition(torch.zeros_like(shares), tangent)
        examples = Examples(torch.randn_like(shares), shares, condition)
    else:
        preset = replace(preset, betweenness_batch=batch)
        generator = PaperGenerator(REGIONS, VOLUMES, preset)
        examples = Examples(shares / shares.max(), shares, generator.condition(cohort.scans))
    examples = examples.to(torch.device(device))
    trainer, everyone = Trainer(generator, examples, preset, 0), torch.arange(batch, device=device)
    finish = torch.get_device_module(device).synchronize

    def step() -> None:
        trainer.step(everyone)
        finish()

    @torch.no_grad()
    def sample() -> None:
        generator.sample(examples.condition, trainer.random)
        finish()

    repeats = 49 if device == "cuda" else 5 if batch <= 64 else 1
    times = [jobs.milliseconds(work, repeats) for work in (step, sample)]
    print(f"training step {times[0]:.1f} ms, {batch} samples {times[1]:.1f} ms")


if __name__ == "__main__":
    jobs.run({f"{p}-{d}": partial(_time, p, d) for p in PRESETS for d in ("cpu", "cuda")})
