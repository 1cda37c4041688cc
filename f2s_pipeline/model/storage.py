"""A model as one safetensors file, with its card in the metadata."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import write_atomically
from f2s_pipeline.model.anchor.crossfit import Reference
from f2s_pipeline.model.anchor.estimator import Anchor
from f2s_pipeline.model.calibration import Interval
from f2s_pipeline.model.card import STARTER, ModelCard, read_card
from f2s_pipeline.model.marginals import Marginals
from f2s_pipeline.model.models import AnchoredModel, Errors, Model, PaperModel
from f2s_pipeline.model.network.anchored import AnchoredGenerator
from f2s_pipeline.model.network.paper import PaperGenerator
from f2s_pipeline.model.network.prior import GaussianPrior
from f2s_pipeline.model.presets import Preset
from f2s_pipeline.model.tensors import choose_device

_SHARED = "generator.marginals."  # the model's own, which are stored once


def save_model(model: Model, path: Path) -> None:
    state = model.state_dict()
    tensors = {
        k: v.cpu().contiguous().clone() for k, v in state.items() if not k.startswith(_SHARED)
    }
    write_atomically(path, safetensors.torch.save(tensors, model.card.to_metadata()))


def load_model(path: Path | str = STARTER, device: str = "cpu") -> Model:
    """Open a model file; by default the packaged starter model."""
    card, target = read_card(path), choose_device(device)
    # Copies are aligned, as they were in training; MKL rounds differently on the mapped file.
    tensors = {name: mapped.clone() for name, mapped in safetensors.torch.load_file(path).items()}
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError("is damaged: some of its weights are not finite", path)
    try:
        with torch.random.fork_rng(devices=[]):  # building layers must not disturb the caller's
            return _build(card, tensors).to(target).eval()
    except (KeyError, RuntimeError, TypeError) as error:
        raise InputError(f"is damaged: its weights do not fit its card ({error})", path) from error


def _build(card: ModelCard, tensors: dict[str, Tensor]) -> Model:
    def part(name: str) -> dict[str, Tensor]:
        start = f"{name}."
        return {k.removeprefix(start): v for k, v in tensors.items() if k.startswith(start)}

    preset, marginals, weights = (
        Preset(**card.settings),
        Marginals(**part("marginals")),
        part("generator"),
    )
    common = (
        card,
        marginals,
        Errors(**part("errors")),
        Interval(**part("interval")),
        Interval(**part("wide")),
    )
    model: Model
    if card.volumes:
        model = PaperModel(*common)
        model.generator = PaperGenerator(len(card.regions), card.volumes, preset)
    else:
        model = AnchoredModel(*common)
        model.anchor, model.reference = Anchor(**part("anchor")), Reference(**part("reference"))
        model.generator = AnchoredGenerator(
            marginals, GaussianPrior(**part("generator.prior")), preset
        )
        weights |= marginals.state_dict(prefix="marginals.")
    model.generator.load_state_dict(weights)
    return model
