"""The two ways to build and train DiffGAN-F2S."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    anchored: bool  # generate departures from a closed-form estimate, or else the connectome
    width: int
    heads: int
    learning_rate: float
    batch: int
    epochs: int
    patience: int | None  # epochs without a better held-out loss before training stops
    reconstruction_power: int
    adversarial_weight: float
    consistency_weight: float
    betweenness_batch: int  # how many of a batch enter the costly betweenness term


PRESETS = {
    "default": Preset(
        anchored=True,
        width=32,
        heads=2,
        learning_rate=2e-3,
        batch=16,
        epochs=60,
        patience=10,
        reconstruction_power=2,
        adversarial_weight=0.01,
        consistency_weight=0.01,
        betweenness_batch=2,
    ),
    "paper": Preset(
        anchored=False,
        width=128,
        heads=4,
        learning_rate=1e-3,
        batch=64,
        epochs=1000,
        patience=None,
        reconstruction_power=1,
        adversarial_weight=1.0,
        consistency_weight=1.0,
        betweenness_batch=64,
    ),
}
