"""Results as labelled TSVs, each with its sidecar."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from f2s_pipeline import __version__, limits, naming
from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.io.files import Metadata, write_together
from f2s_pipeline.io.tables import Numbers, encode_numbers, write_numbers

if TYPE_CHECKING:
    from f2s_pipeline.dwi.tractography import Connectome
    from f2s_pipeline.model.card import ModelCard
    from f2s_pipeline.model.models import Prediction

SOFTWARE = {"Software": f"f2s {__version__}"}
SHARES = "share of the person's streamlines"


def write_series(
    start: Path, series: np.ndarray, regions: Sequence[str], about: Metadata
) -> list[Path]:
    """`start` is the folder and the prefix of the files' names, here and below."""
    description = {"Description": "The mean signal of each region.", "Units": "arbitrary"}
    table = Numbers(series, tuple(regions))
    return write_numbers(_path(start, naming.TIMESERIES), table, description | about | SOFTWARE, 10)


def write_coverage(
    start: Path, coverage: np.ndarray, regions: Sequence[str], about: Metadata
) -> list[Path]:
    description = {
        "Description": "How much of each region has usable signal. Under 0.5 its series is n/a.",
        "Units": "share of the region's voxels",
    }
    table = Numbers(coverage[:, None], ("coverage",), tuple(regions))
    return write_numbers(_path(start, naming.COVERAGE), table, description | about | SOFTWARE)


def write_fc(start: Path, fc: np.ndarray, regions: Sequence[str], about: Metadata) -> list[Path]:
    description = {
        "Description": "Functional connectivity.",
        "RelationshipMeasure": "Pearson correlation",
        "Units": "r",
    }
    return write_matrix(_path(start, naming.FC), fc, regions, description | about)


def predicted_matrix(edges: np.ndarray, card: "ModelCard") -> np.ndarray:
    """NaN for the regions that the model has never seen measured."""
    unknown = np.isin(card.regions, card.unmeasured)
    return np.where(unknown | unknown[:, None], np.nan, to_matrix(edges))


def write_prediction(
    start: Path, prediction: "Prediction", card: "ModelCard", about: Metadata
) -> list[Path]:
    """Replace any earlier one. Where the expected connectome exists, the rest does."""
    matrices = {
        naming.sample(number): (sample, "One plausible whole connectome, from the sampler.")
        for number, sample in enumerate(prediction.samples, 1)
    } | {
        naming.UNCERTAINTY: (prediction.std, "The standard deviation about the prediction."),
        naming.LOWER: (prediction.lower, "The lower end of the 90% interval."),
        naming.UPPER: (prediction.upper, "The upper end of the 90% interval."),
        naming.PREDICTED: (
            prediction.expected,
            "The expected connectome. Its upper triangle sums to 1.",
        ),
    }
    shared = {
        "Interpretation": [
            "Predicted from fMRI; no white matter was measured.",
            *card.statements(),
        ],
        "Warnings": prediction.warnings,
        "IndividualWeight": round(prediction.trust, 4),
        "RelationshipMeasure": "predicted structural connectivity",
        "Units": SHARES,
        **about,
        "Model": {
            "Preset": card.preset,
            "Atlas": card.atlas,
            "TrainingPeople": card.people,
            "DenoiseStrategy": card.denoise,
            "NetworkWeight": card.network_weight,
            "Caveat": card.caveat,
            "HeldOutScores": card.held_out,
        },
    }
    files: dict[Path, bytes] = {}
    for ending, (edges, description) in matrices.items():
        matrix, described = predicted_matrix(edges, card), {"Description": description} | shared
        files |= _encode_matrix(_path(start, ending), matrix, card.regions, described)
    earlier = naming.existing(start.parent, start.name, predictions_only=True)
    return write_together(files, [path for path in earlier if path not in files])


def write_connectome(
    start: Path,
    connectome: "Connectome",
    coverage: np.ndarray,
    regions: Sequence[str],
    about: Metadata,
) -> list[Path]:
    """The counts go last. A region that is mostly uncovered is n/a, as its counts would be low."""
    lost = coverage < limits.MIN_COVERAGE
    shared = about | connectome.settings
    shared |= {
        "AssignedShare": round(connectome.assigned, 4),
        "MissingRegions": np.array(regions)[lost].tolist(),
    }
    matrices = (
        (naming.LENGTHS, connectome.mean_lengths, "mean streamline length", "mm"),
        (naming.EMPIRICAL, connectome.counts, "streamline count", "streamlines"),
    )
    return [
        path
        for ending, matrix, measure, units in matrices
        for path in write_matrix(
            _path(start, ending),
            np.where(lost | lost[:, None], np.nan, matrix),
            regions,
            {
                "Description": f"The {measure} between regions, from diffusion tractography.",
                "RelationshipMeasure": measure,
                "Units": units,
            }
            | shared,
        )
    ]


def _path(start: Path, ending: str) -> Path:
    return start.with_name(f"{start.name}_{ending}")


def write_matrix(
    path: Path, matrix: np.ndarray, regions: Sequence[str], about: Metadata
) -> list[Path]:
    return write_together(_encode_matrix(path, matrix, regions, about))


def _encode_matrix(
    path: Path, matrix: np.ndarray, regions: Sequence[str], about: Metadata
) -> dict[Path, bytes]:
    kind = {"Weighted": True, "Directed": False, "ValidDiagonal": False}
    table = Numbers(matrix, tuple(regions), tuple(regions))
    return encode_numbers(path, table, about | kind | SOFTWARE, 9)
