"""Fit a comparator. Every choice is made on a fifth of the training people."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from benchmarks.paper.comparators.base import Comparator, Inputs, strongest_links
from benchmarks.paper.store import Arrays, Store
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.model.marginals import Marginals, fit_marginals
from f2s_pipeline.model.models import expected_shares
from f2s_pipeline.model.tensors import TINY, to_shares


@dataclass(frozen=True)
class Attempt:
    model: type[Comparator]
    from_mean: bool  # predict the departure from the training mean, or else the connectome
    learning_rate: float = 1e-3
    power: float = 0.5  # to which shares are raised
    coupling: float = 1.0  # see `strongest_links`
    steps: int = 800
    batch: int = 4
    check_every: int = 20
    patience: int = 120  # in steps


def search(store: Store, start: Attempt, train: Cohort, test: Cohort) -> Arrays:
    """Change one setting at a time, and keep the change if it lowers the validation error."""
    fc = np.stack([scan.fc for scan in (*train.scans, *test.scans)])
    watched = train.split(5, seed=0) == 0

    def result(attempt: Attempt) -> Arrays:
        return store.call(fit, attempt, fc, train.shares, watched)

    choices = start.model.choices | ({} if start.from_mean else {"power": (1.0, 0.5)})
    best = replace(start, **{name: first for name, (first, _) in choices.items()})
    for name, (_, second) in choices.items():
        best = min(best, replace(best, **{name: second}), key=lambda a: result(a)["error"])
    return result(best)


def fit(attempt: Attempt, fc: np.ndarray, shares: np.ndarray, watched: np.ndarray) -> Arrays:
    """Predict the rows of `fc` beyond those of `shares`. Training stops early on `watched`."""
    torch.manual_seed(0)
    seen, unseen = (torch.as_tensor(np.flatnonzero(mask)) for mask in (~watched, watched))
    measured, matrices = torch.as_tensor(shares).float(), torch.as_tensor(fc).float()
    axis = 0 if attempt.from_mean else None
    features = matrices - matrices[seen].mean(axis)
    inputs = Inputs(features / features[seen].std(), strongest_links(matrices, attempt.coupling))
    values = measured**attempt.power
    centre = values[seen].mean(axis)
    scale = (values[seen] - centre).std()
    targets = (values - centre) / scale

    network = attempt.model(targets[seen])
    optimiser = torch.optim.Adam(network.parameters(), attempt.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, attempt.steps)

    @torch.no_grad()
    def output(people: Tensor) -> Tensor:
        return torch.cat([network.eval()(inputs.take(few)) for few in people.split(attempt.batch)])

    def decode(outputs: Tensor, weight: Tensor, marginals: Marginals) -> Tensor:
        """A departure is shrunk by `weight`, as f2s's own is."""
        if attempt.from_mean:
            return expected_shares(marginals, weight * scale * outputs, torch.zeros(()))
        return to_shares((centre + scale * outputs).clamp_min(TINY) ** (1 / attempt.power))

    best, of_seen = {"error": np.inf, "step": 0}, fit_marginals(measured[seen])
    for step in range(1, attempt.steps + 1):
        people = seen[torch.randperm(len(seen))[: attempt.batch]]
        optimiser.zero_grad()
        network.train().loss(inputs.take(people), targets[people]).backward()
        optimiser.step()
        schedule.step()
        if step % attempt.check_every:
            continue
        outputs = output(unseen)
        weight = ((outputs * targets[unseen]).sum() / (outputs.square().sum() + TINY)).clamp(0, 1)
        error = float((decode(outputs, weight, of_seen) - measured[unseen]).square().sum())
        if error < best["error"]:
            best = {"error": error, "step": step, "weight": weight}
            kept = copy.deepcopy(network.state_dict())
        elif step >= best["step"] + attempt.patience:
            break
    network.load_state_dict(kept)
    outputs = output(torch.arange(len(shares), len(fc)))
    return best | {"expected": decode(outputs, best["weight"], fit_marginals(measured)).numpy()}
