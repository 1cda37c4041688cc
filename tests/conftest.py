import os
import shutil
from pathlib import Path

os.environ.update(NIPYPE_NO_ET="1", NO_ET="1")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # on inputs this small, more threads only wait

import numpy as np
import pytest

from f2s_bids_app.cli import main
from f2s_pipeline.model.storage import save_model
from f2s_pipeline.model.training import Options, train
from f2s_pipeline.simulation.dataset import simulate_dataset
from f2s_pipeline.simulation.heads import Head
from f2s_pipeline.simulation.people import simulate_cohort


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("F2S_DATA"):
        pytest.skip("F2S_DATA does not name a folder of real data")
    return Path(os.environ["F2S_DATA"])


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Two simulated participants, as fMRIPrep would leave them. Never changed."""
    root = tmp_path_factory.mktemp("simulated")
    simulate_dataset(root, people=2, volumes=80, voxel_mm=5)
    return root


@pytest.fixture(scope="session")
def head():
    return Head.random(np.random.default_rng(0))


@pytest.fixture
def dataset(simulated, tmp_path):
    """A copy to damage."""
    return Path(shutil.copytree(simulated, tmp_path / "fmriprep"))


@pytest.fixture
def f2s(capsys):
    """Run the command; return its exit status and what it logged. Pages are drawn on request."""

    def run(*arguments, reports=False):
        capsys.readouterr()
        plain = reports or arguments[0] in ("predict", "demo", "fetch")
        status = main([str(argument) for argument in arguments] + ["--no-reports"] * (not plain))
        return status, capsys.readouterr().err

    return run


@pytest.fixture(scope="session")
def cohort():
    """The first 48 are to train on, and the other 24 to test."""
    return simulate_cohort(people=72, regions=20, volumes=600)


@pytest.fixture(scope="session")
def model(cohort):
    return train(cohort.select(range(48)), Options(epochs=10, device="cpu"))


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    save_model(model, path)
    return path
