"""The two tables of an evaluation."""

from pathlib import Path

import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.evaluation.scores import with_skill
from f2s_pipeline.io.files import Metadata
from f2s_pipeline.io.results import SOFTWARE
from f2s_pipeline.io.tables import write_records

_MEANINGS = {
    "Predictors": {
        "model": "The model's prediction from the person's own fMRI.",
        "group_mean": "The mean connectome of the people that the model was trained on.",
        "permuted": "The model's prediction from another test person's fMRI.",
    },
    "Scores": {
        "r": "Pearson's r of predicted and measured edges.",
        "skill": "The share of the group mean's squared error that the predictor removes.",
        "individual_r": "r of predicted and measured departures from the fold's mean.",
        "top1": "How often a measured connectome is closest to its own prediction in its fold.",
        "rank": "The percentile of its own prediction in its fold.",
        "mae": "Mean absolute error, in units of the training people's largest share.",
        "coverage": "The share of edges inside the 90% interval, with ties at zero randomised.",
        "*_error": "Mean absolute error of a graph measure, taken on one sample. Weights are in "
        "units of the training people's largest share and lengths are 1 / weight. Edges under half "
        "of a typical training person's weakest count as absent.",
    },
    "Units": "see Scores",
}


def write_scores(
    folder: Path, people: pd.DataFrame, summary: pd.DataFrame, about: Metadata
) -> None:
    about = about | _MEANINGS | SOFTWARE
    people = with_skill(people.drop(columns="family"))
    description = {"Description": "Each held-out person's scores, for each predictor."}
    write_records(folder / naming.PERSON_SCORES, people, description | about)
    description = {"Description": "Scores over people, with 95% bootstrap intervals over families."}
    write_records(folder / naming.SUMMARY_SCORES, summary.reset_index(), description | about)
