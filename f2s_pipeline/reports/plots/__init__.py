"""Plots. Each returns a matplotlib Figure, and needs no pyplot."""

from f2s_pipeline.reports.plots.brain import plot_glass_brain
from f2s_pipeline.reports.plots.matrices import Panel, plot_agreement, plot_matrices, plot_sampler
from f2s_pipeline.reports.plots.scans import plot_atlas_on_scan, plot_carpet
from f2s_pipeline.reports.plots.scores import (
    plot_calibration,
    plot_distributions,
    plot_learning_curves,
    plot_score_intervals,
)

__all__ = [
    "Panel",
    "plot_agreement",
    "plot_atlas_on_scan",
    "plot_calibration",
    "plot_carpet",
    "plot_distributions",
    "plot_glass_brain",
    "plot_learning_curves",
    "plot_matrices",
    "plot_sampler",
    "plot_score_intervals",
]
