"""From an image or an array to labelled DataFrames, with no dataset and no workflow."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from nibabel import Nifti1Image

from f2s_pipeline import limits, naming
from f2s_pipeline.atlas.choice import find_atlas
from f2s_pipeline.atlas.packaged import SPACES
from f2s_pipeline.bold import strategies
from f2s_pipeline.bold.denoise import clean
from f2s_pipeline.bold.image_confounds import estimate_confounds
from f2s_pipeline.bold.modulator import extract_signals
from f2s_pipeline.connectivity import Scan
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io.atlases import AtlasFiles
from f2s_pipeline.io.confounds import read_design
from f2s_pipeline.io.connectomes import as_scan, read_functional
from f2s_pipeline.io.files import read_json
from f2s_pipeline.io.images import BoldImage, Source, read_volume
from f2s_pipeline.io.results import predicted_matrix
from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.opened import open_predictor

log = logging.getLogger("f2s")


def extract_series(
    bold: Source,
    *,
    mask: Source | None = None,
    confounds: str | Path | None = None,
    repetition_time: float | None = None,
    denoise: str = strategies.DEFAULT_STRATEGY,
    atlas: str | Path | AtlasFiles = naming.AAL90,
    atlas_table: str | Path | None = None,
) -> pd.DataFrame:
    """Denoised series, (volumes, regions), of preprocessed BOLD in an adult MNI152 space.

    `confounds` is fMRIPrep's table. `repetition_time` is by default that in the image's sidecar.
    """
    if denoise not in strategies.STRATEGIES:
        raise InputError(f"denoise must be one of {', '.join(strategies.STRATEGIES)}: {denoise!r}")
    _require_paths(confounds=confounds, atlas=atlas, atlas_table=atlas_table)
    image, parcellation = BoldImage(bold), find_atlas(atlas, atlas_table).read()
    found = naming.entities(image.path)
    if ("sub" in found or "space" in found) and found.get("space") not in SPACES:
        cause = "is not named as being in an adult MNI152 space; the f2s command takes raw scans"
        raise InputError(cause, image.path)
    if repetition_time is None and (sidecar := naming.sidecar(image.path)).is_file():
        repetition_time = read_json(sidecar).get("RepetitionTime")
    if not 0 < float(repetition_time or 1) <= limits.MAX_REPETITION_TIME:
        raise InputError(f"its repetition time, {repetition_time}, is not in seconds", image.path)
    signals = extract_signals(image, parcellation, None if mask is None else read_volume(mask))
    table, estimated = (
        Path(confounds) if confounds else None,
        estimate_confounds(signals, repetition_time),
    )
    with blame(image.path):
        design = read_design(denoise, image.length, repetition_time, table, estimated)
        series = clean(signals.regions, design, repetition_time)
    if from_image := bool(design.regressors) and not confounds:
        log.warning("%s: with no confounds, head motion is not regressed out", image.path)
    frame = pd.DataFrame(series, np.flatnonzero(design.keep), parcellation.regions)
    recipe = strategies.recipe(denoise, from_image=from_image)
    frame.attrs = {"DenoiseStrategy": recipe, "RepetitionTime": repetition_time}
    return frame


def predict_connectome(
    data: Any, model: str | Path = STARTER, *, device: str = "auto", **extraction: Any
) -> pd.DataFrame:
    """The expected connectome, as shares of streamlines whose upper triangle sums to 1.

    `data` is a BOLD image, which takes the options of `extract_series`; or region series or their
    correlations, as an array, a DataFrame or a file. The result's `attrs` say what it is good for.
    """
    atlas = extraction.get("atlas", naming.AAL90)
    _require_paths(model=model, atlas=atlas)
    loaded = open_predictor(Path(model), device).model
    card, is_path = loaded.card, isinstance(data, str | Path)
    if isinstance(data, Nifti1Image) or (is_path and ".nii" in Path(data).suffixes):
        extraction["atlas"] = files = find_atlas(atlas, extraction.pop("atlas_table", None))
        if model == STARTER and files.name != naming.AAL90:
            raise InputError(f"the starter model knows AAL90 only; give a model for {files.name}")
        with blame(model):
            files.read().require_regions(card.regions)
        extraction.setdefault("denoise", strategies.strategy_of(card.denoise))
        data = extract_series(data, **extraction)
    elif extraction:
        raise InputError(f"{', '.join(extraction)}: only an image takes that")
    prediction = loaded.predict(_scan(data, card.regions), samples=0)
    if card.caveat:
        log.warning("%s", card.caveat)
    for warning in prediction.warnings:
        log.warning("%s", warning)
    matrix = predicted_matrix(prediction.expected, card)
    frame = pd.DataFrame(matrix, pd.Index(card.regions, name="Node"), card.regions)
    frame.attrs = {"Interpretation": card.statements(), "Warnings": prediction.warnings}
    return frame


def _require_paths(**arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, str | Path | AtlasFiles | None):
            raise InputError(f"{name} must be the path of a file, not a {type(value).__name__}")


def _scan(data: Any, regions: list[str]) -> Scan:
    if isinstance(data, str | Path):
        return read_functional(Path(data), regions)
    if np.asarray(data).dtype.kind not in "iuf":
        raise InputError("the data must be one image, or one table that holds only numbers")
    scan, about = as_scan(data, regions), getattr(data, "attrs", {})
    spacing = about.get("RepetitionTime")  # which DataFrame.corr passes on to a matrix
    seconds = spacing * len(scan.series) if spacing and scan.series is not None else None
    return replace(scan, denoise=about.get("DenoiseStrategy"), seconds=seconds)
