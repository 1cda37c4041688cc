"""One person's page."""

from pathlib import Path

import numpy as np
import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.atlas import layout
from f2s_pipeline.group import quality
from f2s_pipeline.io import records
from f2s_pipeline.io.outputs import BoldResult, DiffusionResult, PersonResults, Result
from f2s_pipeline.reports import plots
from f2s_pipeline.reports.methods import describe_methods
from f2s_pipeline.reports.models import USE_TITLE, what_it_is_for
from f2s_pipeline.reports.page import Page
from f2s_pipeline.reports.plots import Panel


def write_person_page(person: PersonResults, path: Path, fingerprint: str = "") -> Path:
    page, regions = Page(person.id), person.regions
    _summarise(page, person)
    partnered = []
    for run in person.fullest_runs():
        if not run.prediction:
            _connectivity(page, run, regions)
            continue
        _prediction(page, run, regions, several=len(person.bold) > 1)
        if scan := person.partner(run):
            _against_tractography(page, run, scan, regions)
            partnered.append(scan)
    page.heading("The scans")
    for run in person.bold:
        _scan(page, run, quality.measure_bold(run))
        series, coverage = run.table(naming.TIMESERIES), run.table(naming.COVERAGE)[:, 0]
        page.figure(
            plots.plot_carpet(
                series,
                regions,
                coverage,
                run.snapshot(records.MOTION),
                run.denoising["CensoredVolumes"],
            ),
            "Motion, where it is known, over the regions' denoised series. Dashed lines are the "
            "thresholds for scrubbing and for coverage. Pink marks what was censored or is "
            "missing.",
        )
    for scan in person.diffusion:
        _scan(page, scan, quality.measure_diffusion(scan))
        if scan not in partnered:
            page.figure(
                plots.plot_matrices([Panel("Tractography", scan.shares)], regions),
                "The empirical connectome.",
            )
    text, references = describe_methods(person)
    page.heading("Methods")
    for paragraph in (text, " ".join(references)):
        page.paragraph(paragraph)
    return page.save(path, fingerprint)


def _summarise(page: Page, person: PersonResults) -> None:
    def short(name: str) -> str:
        return name.removeprefix(f"{person.id}_") if name != person.id else "DWI"

    problems = [
        f"{short(run)} {status}: {why}" for run, (status, why) in person.statuses.items() if why
    ]
    problems += [
        f"{short(run.name)}: {text}." for run in person.bold for text in quality.bold_problems(run)
    ]
    problems += [
        f"{short(scan.name)}: {text}."
        for scan in person.diffusion
        for text in quality.diffusion_problems(scan)
    ]
    if problems:
        page.callout("Problems with this person's data", problems, "bad")
    else:
        page.callout(
            "No problem was found with this person's data",
            ["Do look at the atlas on the scan, below."],
            "good",
        )
    for about in {
        run.prediction["ModelSHA256"]: run.prediction for run in person.predicted
    }.values():
        use = what_it_is_for(about["Model"]["HeldOutScores"])
        page.callout(USE_TITLE, [*use, *about["Interpretation"]])
    if len(person.predicted) < len(person.bold):
        lack = f"No model was given for the atlas {person.atlas}; f2s train makes one."
        page.callout("No structural connectome was predicted", [lack])


def _connectivity(page: Page, run: BoldResult, regions: tuple[str, ...]) -> None:
    page.heading("Functional connectivity" + (f", session {run.session}" if run.session else ""))
    panel = Panel("Functional connectivity", run.edges(naming.FC), "correlation")
    page.figure(plots.plot_matrices([panel], regions), f"From {run.name}. Grey is missing.")


def _prediction(page: Page, run: BoldResult, regions: tuple[str, ...], several: bool) -> None:
    page.heading("Predicted connectome" + (f", session {run.session}" if run.session else ""))
    page.paragraph(f"From {run.name}{', the longest run here' * several}.")
    predicted, std = run.edges(naming.PREDICTED), run.edges(naming.UNCERTAINTY)
    panels = [
        Panel("Functional connectivity", run.edges(naming.FC), "correlation"),
        Panel("Predicted structural connectivity", predicted),
        Panel("Its standard deviation", std),
    ]
    order = "hemisphere and lobe" if layout.blocks(regions) else "the atlas"
    page.figure(
        plots.plot_matrices(panels, regions),
        f"Regions are in the order of {order}. Grey is missing.",
    )
    if layout.blocks(regions):
        page.figure(
            plots.plot_glass_brain(
                predicted,
                colour=100 * std / predicted.clip(min=1e-12),
                label="Standard deviation (% of prediction)",
            ),
            "The 150 strongest predicted connections. Width is strength, and colour uncertainty.",
        )
    if not (sampler := run.snapshot(records.SAMPLER)):
        return
    mean = sampler["population"]
    panels = [
        Panel("The model's population mean", mean),
        Panel("This person's departure from it", predicted - mean, "difference"),
        Panel(
            "As a share of the uncertainty",
            100 * (predicted - mean) / std.clip(min=1e-12),
            "percent",
        ),
    ]
    page.figure(
        plots.plot_matrices(panels, regions),
        "What the fMRI added. At 100% a departure is as large as the prediction's standard "
        "deviation.",
    )
    if "states" in sampler:
        page.figure(
            plots.plot_sampler(
                sampler["steps"].tolist(), sampler["states"], sampler["connectomes"], regions
            ),
            "The denoising steps from noise to the first sample. The default model denoises a "
            "departure from its estimate, so there even noise reads as a connectome.",
        )


def _against_tractography(
    page: Page, run: BoldResult, scan: DiffusionResult, regions: tuple[str, ...]
) -> None:
    page.heading(f"Against tractography of {scan.name}", 3)
    predicted, known = np.nan_to_num(run.edges(naming.PREDICTED)), ~np.isnan(scan.shares)
    measured = scan.shares * predicted[known].sum()
    panels = [
        Panel("Predicted", predicted),
        Panel("Tractography", measured),
        Panel("Predicted less tractography", predicted - measured, "difference"),
    ]
    page.figure(plots.plot_matrices(panels, regions), "Grey was not measured.")
    if sampler := run.snapshot(records.SAMPLER):
        page.figure(
            plots.plot_agreement(
                {"Prediction": predicted, "Population mean": sampler["population"]}, measured
            ),
            "Every connection, on square-root axes. The prediction is worth what it adds to the "
            "mean, and looks too good if the model was trained on this person.",
        )


def _scan(page: Page, result: Result, measures: dict[str, float]) -> None:
    page.heading(f"{result.name} ({result.folder.name})", 3)
    page.table(pd.DataFrame([measures]))
    if slices := result.snapshot(records.SLICES):
        page.figure(
            plots.plot_atlas_on_scan(slices["image"], slices["labels"]),
            "The atlas on the scan. Its borders should follow the brain's outline and spare the "
            "ventricles.",
        )
