"""What people who were left out of a fit say about it: scores, errors and intervals."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from f2s_pipeline import limits
from f2s_pipeline.cohort import Cohort
from f2s_pipeline.evaluation import scores
from f2s_pipeline.model.calibration import Interval, Trial, calibrate, tail_shares
from f2s_pipeline.model.marginals import Marginals


class HeldOut:
    """Collects predictions, fold by fold."""

    def __init__(self, cohort: Cohort, shares: Tensor) -> None:
        self.measured = shares.where(torch.as_tensor(~np.isnan(cohort.shares)), torch.nan)
        self.family_of = np.array([person.family for person in cohort.people])
        self.families: list[str] = []
        self.trials: list[Trial] = []
        self.predictions: list[Tensor] = []

    def add(self, who: Tensor, others: Marginals, shift: Tensor, expected: Tensor) -> None:
        """`others` were fitted without the people in `who`; `shift` is in square-root shares."""
        self.families += list(self.family_of[who.numpy()])
        self.trials.append(Trial(others, others.in_scores(shift), self.measured[who]))
        self.predictions.append(expected)

    def std(self) -> Tensor:
        misses = torch.cat(self.predictions) - torch.cat([trial.measured for trial in self.trials])
        return misses.square().nanmean(0).sqrt().nan_to_num()

    def intervals(self, mean: Tensor) -> tuple[Interval, Interval]:
        """Around the predictions, and around the group mean."""
        at_mean = [trial._replace(shift=torch.zeros(())) for trial in self.trials]
        return calibrate(self.trials, mean), calibrate(at_mean, mean)

    def calibration(self, mean: Tensor) -> dict[str, list[float]] | None:
        """Each tail by quartile of edge strength, with each half calibrated on the other."""
        if len(self.families) < limits.MIN_TO_IDENTIFY:
            return None
        halves = [
            [Trial(t.marginals, t.shift[half::2], t.measured[half::2]) for t in self.trials]
            for half in (0, 1)
        ]
        tails = []
        for known, unknown in (halves, halves[::-1]):
            interval = calibrate(known, mean)
            for others, shift, measured in unknown:
                bounds = (others.weights(shift + end) for end in (interval.lower, interval.upper))
                tails.append(tail_shares(measured, next(bounds), next(bounds), others))
        below, above = (
            torch.cat(tails, 1).nanmean(1)[:, 1:].nan_to_num().double().round(decimals=4).tolist()
        )
        return {"below": below, "above": above}

    def report(self, method: str, adapted: bool) -> tuple[dict[str, Any], str]:
        """The scores for a model card, and its verdict."""
        means = [trial.marginals.mean.expand_as(trial.measured) for trial in self.trials]
        summaries = {
            "model": self._summarise(self.predictions),
            "group_mean": self._summarise(means),
        }
        tables = {
            name: summary.round(4).astype(object).where(summary.notna(), None).to_dict("index")
            for name, summary in summaries.items()
        }
        skill, people, families = (
            summaries["model"].loc["skill"],
            len(self.families),
            len(set(self.families)),
        )
        facts = {
            "people": people,
            "method": method,
            "beat_mean": scores.beats_the_mean(skill, families),
        }
        return facts | tables, scores.verdict(skill, people, families, adapted=adapted)

    def _summarise(self, predictions: list[Tensor]) -> pd.DataFrame:
        folds = [
            scores.score_people(predicted.numpy(), measured.numpy(), others.mean.numpy())
            for predicted, (others, _, measured) in zip(predictions, self.trials, strict=True)
        ]
        people = pd.concat(folds, ignore_index=True)
        people.loc[:, people.isna().any()] = np.nan  # a score that only some folds have
        return scores.summarise(people, np.array(self.families))


def proven_gain(correction: Tensor, missed: Tensor) -> Tensor:
    """The weight for the network's correction: the low end of what held-out people support."""
    match, energy = (correction * missed).sum(1), correction.square().sum(1).mean()
    if len(match) < limits.MIN_TO_IDENTIFY or energy <= 1e-8 * missed.square().sum(1).mean():
        return torch.tensor(0.0)
    return ((match.mean() - 2 * match.std() / len(match) ** 0.5) / energy).clamp(0, 1)
