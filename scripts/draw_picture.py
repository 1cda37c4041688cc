"""Redraw the README's picture from a result: python scripts/draw_picture.py OUTPUT_DIR sub-02"""

import sys
from pathlib import Path

from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.io.outputs import read_person
from f2s_pipeline.reports.plots import Panel, plot_matrices

run = read_person(Path(sys.argv[1]), sys.argv[2]).bold[0]
panels = [
    Panel("Functional connectivity", run.edges(naming.FC), "correlation"),
    Panel("Predicted structural connectivity", run.edges(naming.PREDICTED)),
    Panel("Its standard deviation", run.edges(naming.UNCERTAINTY)),
]
plot_matrices(panels, load_aal90().regions).savefig(
    Path(__file__).parents[1] / "docs/result.png", dpi=130
)
