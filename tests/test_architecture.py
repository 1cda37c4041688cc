import subprocess
import sys

import pytest

WHOLE_PIPELINE = (
    "import importlib, pkgutil, f2s_pipeline as p\n"
    "[importlib.import_module(m.name) for m in pkgutil.walk_packages(p.__path__, 'f2s_pipeline.')]"
)


@pytest.mark.parametrize(
    ("code", "forbidden"),
    [
        (WHOLE_PIPELINE, "nipype bids nilearn bct f2s_workflows f2s_bids_app"),
        (
            "import f2s_workflows.raw_builders, f2s_workflows.dwi_builders",
            "f2s_bids_app bids torch dipy scipy.ndimage",
        ),
        ("import f2s_pipeline.model.training, f2s_pipeline.model.predictor", "nibabel isal nipype"),
        ("import f2s_bids_app.cli", "numpy torch nipype bids"),
    ],
    ids=["pipeline", "workflows", "model", "help"],
)
def test_imports_run_one_way(code, forbidden):
    script = f"{code}\nimport sys; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert set(loaded.stdout.split()) & set(forbidden.split()) == set()
