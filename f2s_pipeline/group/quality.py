"""Measures of a run's quality, and what is wrong with it in plain words."""

import numpy as np
import pandas as pd

from f2s_pipeline import limits, naming
from f2s_pipeline.errors import some
from f2s_pipeline.io import records
from f2s_pipeline.io.outputs import BoldResult, DiffusionResult

# For each measure: the direction in which it is bad, and the least difference that matters.
MEASURES = {
    "usable_seconds": (-1, 60),
    "censored_share": (1, 0.1),
    "mean_fd": (1, 0.1),
    "mean_std_dvars": (1, 0.2),
    "missing_regions": (1, 1),
    "mean_coverage": (-1, 0.02),
    "mean_fc": (0, 0.1),
    "individual_weight": (-1, 0.1),
    "largest_dwi_motion": (1, 1),
    "assigned_share": (-1, 0.05),
    "density": (0, 0.05),
}
_FEWEST_FOR_OUTLIERS, _OUTLYING = 5, 3.5
_HIGH_FD, _HIGH_CENSORING, _SHORT_SECONDS, _HIGH_DWI_MOTION = 0.3, 0.25, 240, 3


def measure_bold(run: BoldResult) -> dict[str, float]:
    about, motion = run.denoising, run.snapshot(records.MOTION)
    kept, censored = about["NumberOfVolumes"], len(about["CensoredVolumes"])
    coverage = run.table(naming.COVERAGE)

    def mean(trace: str) -> float:
        return float(np.nanmean(motion[trace])) if trace in motion else np.nan

    return {
        "usable_seconds": kept * (about["RepetitionTime"] or np.nan),
        "censored_share": censored / (kept + censored),
        "mean_fd": mean("framewise_displacement"),
        "mean_std_dvars": mean("std_dvars"),
        "missing_regions": int((coverage < limits.MIN_COVERAGE).sum()),
        "mean_coverage": float(coverage.mean()),
        "mean_fc": float(np.nanmean(run.edges(naming.FC))),
        "individual_weight": run.prediction.get("IndividualWeight", np.nan),
    }


def measure_diffusion(scan: DiffusionResult) -> dict[str, float]:
    about, edges = scan.tracking, scan.edges(naming.EMPIRICAL)
    return {
        "missing_regions": len(about["MissingRegions"]),
        "largest_dwi_motion": about.get("LargestHeadMotion", np.nan),
        "assigned_share": about["AssignedShare"],
        "density": float(np.mean(edges > 0, where=~np.isnan(edges))),
    }


def bold_problems(run: BoldResult) -> list[str]:
    found, from_image = measure_bold(run), run.denoising["ConfoundsSource"].startswith("the image")
    checks = {
        f"the head moved much (mean displacement {found['mean_fd']:.2f} mm)": found["mean_fd"]
        > _HIGH_FD,
        f"{found['censored_share']:.0%} of the volumes were censored": found["censored_share"]
        > _HIGH_CENSORING,
        f"only {found['usable_seconds']:.0f} s are usable": found["usable_seconds"]
        < _SHORT_SECONDS,
        "it has no confounds file, so head motion was not regressed out": from_image,
        "it was not denoised": run.denoising["DenoiseStrategy"] == "none",
        "it has no T1w, so the atlas is placed less exactly": run.registration is not None
        and "T1w" not in run.registration["Route"],
    }
    return [text for text, holds in checks.items() if holds] + run.prediction.get("Warnings", [])


def diffusion_problems(scan: DiffusionResult) -> list[str]:
    about, motion = scan.tracking, scan.tracking.get("LargestHeadMotion", 0)
    checks = {
        f"the head moved by up to {motion:.1f} mm": motion > _HIGH_DWI_MOTION,
        f"{some(about['MissingRegions'])} could not be reached": bool(about["MissingRegions"]),
    }
    return [text for text, holds in checks.items() if holds] + about.get("Warnings", [])


def mark_outliers(table: pd.DataFrame) -> pd.Series:
    """For each run, the measures in which it is far worse than the others of its data type."""
    marks = pd.Series("", table.index, dtype=object)
    for name, (bad, least) in MEASURES.items():
        values, kinds = table[name].astype(float), table["datatype"]
        excess = values - values.groupby(kinds).transform("median")
        spread = 1.4826 * excess.abs().groupby(kinds).transform("median")
        excess = excess * bad if bad else excess.abs()
        enough = values.groupby(kinds).transform("count") >= _FEWEST_FOR_OUTLIERS
        marks[enough & (excess > _OUTLYING * spread) & (excess >= least)] += f" {name}"
    return marks.str.strip()
