"""The pages of a training run and of an evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from f2s_pipeline.evaluation.graph import MEASURES
from f2s_pipeline.model.card import ModelCard
from f2s_pipeline.reports import plots
from f2s_pipeline.reports.page import Page

USE_TITLE = "What the prediction can be used for"
_SCORES = ["r", "skill", "individual_r", "top1", "rank"]
_INTERVALS = (
    "Scores with 95% bootstrap intervals. Skill is the share of the group mean's squared error "
    "that "
    "is removed. Individual r, top1 and rank ask whether the departure from the mean is the "
    "person's own."
)
_CURVES = "The network's losses. The dot is the epoch with the best held-out loss."


def what_it_is_for(held_out: Mapping[str, Any]) -> list[str]:
    """In plain words, from a card's held-out scores."""
    skill, r, mean_r = (
        held_out["model"]["skill"],
        held_out["model"]["r"],
        held_out["group_mean"]["r"],
    )
    use = (
        "Use it as a typical connectome only. Nothing shows that its differences between people "
        "are real."
        if not held_out["beat_mean"]
        else f"It carries real information about the individual, but {1 - skill['value']:.0%} of "
        "how people "
        "differ stays unexplained. Use it in research over many people, and not to judge one "
        "person's tracts."
    )
    return [
        use,
        f"On held-out people it correlates with tractography at r = {r['value']:.3f}; the group "
        f"mean alone reaches {mean_r['value']:.3f}.",
    ]


def show_scores(page: Page, summaries: Mapping[str, pd.DataFrame]) -> None:
    """Predictors side by side; a summary has a row per score, and value, lower and upper."""
    page.figure(
        plots.plot_score_intervals({name: s.loc[_SCORES] for name, s in summaries.items()}),
        _INTERVALS,
    )

    def cell(row: pd.Series) -> str:
        interval = "" if pd.isna(row["lower"]) else f" ({row['lower']:.3g} to {row['upper']:.3g})"
        return "n/a" if pd.isna(row["value"]) else f"{row['value']:.3g}{interval}"

    table = pd.DataFrame(
        {name: summary.round(10).apply(cell, axis=1) for name, summary in summaries.items()}
    )
    page.table(table.rename_axis("score").reset_index())


def write_training_page(card: ModelCard, name: str, path: Path) -> Path:
    page, held_out = Page(f"Training of {name}"), card.held_out
    page.callout(USE_TITLE, [*what_it_is_for(held_out), *card.statements()])
    facts = {
        "people": card.people,
        "runs": card.runs,
        "atlas": card.atlas,
        "regions": len(card.regions),
    }
    page.table(
        pd.DataFrame(
            [
                facts
                | {
                    "denoising": card.denoise,
                    "preset": card.preset,
                    "network_weight": card.network_weight,
                    "seed": card.seed,
                }
            ]
        )
    )
    page.heading("The model beside the group mean")
    page.paragraph(
        f"On {held_out['people']} people: {held_out['method']}. f2s evaluate adds graph measures "
        "and a control."
    )
    show_scores(
        page,
        {name: pd.DataFrame(held_out[name], dtype=float).T for name in ("model", "group_mean")},
    )
    if card.calibration:
        page.heading("Calibration")
        page.figure(
            plots.plot_calibration(card.calibration["below"], card.calibration["above"]),
            "Each tail should hold 5%. Intervals were set on half of the held-out people and "
            "tested on the other half, both ways.",
        )
    page.heading("Learning curves")
    page.figure(plots.plot_learning_curves([card.learning_curve]), _CURVES)
    page.heading("Terms")
    page.paragraph(card.terms)
    return page.save(path)


def write_evaluation_page(
    people: pd.DataFrame,
    summary: pd.DataFrame,
    cards: Sequence[ModelCard],
    statements: Sequence[str],
    path: Path,
) -> Path:
    """`people` and `summary` are the evaluation's two tables, and `cards` those of its models."""
    page = Page("Evaluation")
    page.callout("Result", statements)
    page.heading("The model beside the group mean")
    page.paragraph(
        "The group mean is that of the training people. The permuted control is the model on "
        "another person's fMRI."
    )
    summaries = {
        name: summary[[name, f"{name}_lower", f"{name}_upper"]].set_axis(
            ["value", "lower", "upper"], axis=1
        )
        for name in people["predictor"].unique()
    }
    show_scores(
        page, {name: rows[~rows.index.str.contains("_q")] for name, rows in summaries.items()}
    )
    page.figure(
        plots.plot_distributions(people, ["mae", "r", "skill"], "predictor"),
        "Each person's error, correlation and skill.",
    )
    page.heading("Graph measures")
    page.figure(
        plots.plot_distributions(people, [f"{name}_error" for name in MEASURES], "predictor"),
        "Each person's errors. The model's are those of one sample, which varies as a person "
        "does, so they are usually larger than the mean's.",
    )
    page.heading("Calibration")
    tails = (summary["model"].filter(like=f"{end}_interval_q") for end in ("below", "above"))
    page.figure(
        plots.plot_calibration(*tails),
        "The test people's edges beyond each end of the 90% interval. Each tail should hold 5%.",
    )
    page.heading("Learning curves")
    page.figure(plots.plot_learning_curves([card.learning_curve for card in cards]), _CURVES)
    return page.save(path)
