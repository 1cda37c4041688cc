import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import errors, one, page_text, read_matrix

from f2s_pipeline.connectivity import Scan, shares, to_edges
from f2s_pipeline.io.dataset import describe_dataset
from f2s_pipeline.model.predictor import Predictor
from f2s_pipeline.model.storage import load_model, save_model
from f2s_pipeline.simulation.people import simulate_series
from f2s_pipeline.simulation.results import write_results

HOSTILE = "<img src=x onerror=alert(1)> $a_$"


def table(out, name):
    return pd.read_csv(out / "group" / f"{name}.tsv", sep="\t")


@pytest.fixture(scope="module")
def study(cohort, model_file, tmp_path_factory):
    """24 people. In the first 12 one tract is four times as strong, and their fMRI follows."""
    root, random = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    model, edge = load_model(model_file), np.argsort(cohort.shares.mean(axis=0))[-12]
    model.card = replace(model.card, atlas="Toy")
    save_model(model, root / "model")
    predictor, people = Predictor(root / "model"), []
    for index, person in enumerate(cohort.people[48:]):
        edges = shares(person.shares * np.where((np.arange(190) == edge) & (index < 12), 4, 1))
        scans = [Scan.from_series(simulate_series(1e4 * edges, 600 if index else 40, random))]
        people.append(replace(person, shares=edges, scans=tuple(scans * (3 if index == 1 else 1))))
        write_results(root / "out", people[-1], predictor)
    groups = {
        "participant_id": [p.id for p in people],
        "dx": [HOSTILE] * 12 + ["well"] * 11 + ["alone"],
    }
    (root / "bids").mkdir()
    pd.DataFrame(groups).assign(age=random.uniform(20, 60, 24)).to_csv(
        root / "bids/participants.tsv", sep="\t", index=False
    )
    describe_dataset(root / "out", root / "bids")
    return root, people, edge


@pytest.fixture
def folders(study, tmp_path):
    root = shutil.copytree(study[0], tmp_path / "study")
    return root / "bids", root / "out"


def test_a_planted_difference_is_found_and_shown_as_text(study, folders, f2s):
    (_, people, edge), out = study, folders[1]
    assert (
        f2s(*folders, "group", "--contrast", "dx", HOSTILE, "well", "--covariates", "age")[0] == 0
    )
    for kind in ("predictedSC", "empiricalSC"):
        edges = table(out, f"contrast_desc-{kind}_edges")
        assert (edges["p_fwe"][edge] < 0.05, edges["raised_rank"][edge]) == (True, 1)
        assert table(out, f"contrast_desc-{kind}_regions")["top_20_percent"].sum() == 4
    mean = read_matrix(one(out / "group", "*mean_desc-empiricalSC*.tsv")).to_numpy()
    np.testing.assert_allclose(
        to_edges(mean), np.mean([p.shares for p in people], axis=0), rtol=1e-5
    )
    mean = to_edges(read_matrix(one(out / "group", "*mean_desc-FC*.tsv")).to_numpy())
    np.testing.assert_allclose(
        mean, np.mean([to_edges(p.scans[0].fc) for p in people], axis=0), atol=1e-6
    )
    assert table(out, "graph_measures").groupby("source").size().to_dict() == {
        "empirical": 24,
        "samples": 24,
    }
    assert table(out, "agreement").groupby("predictor")["r"].mean().idxmax() == "model"
    quality = table(out, "quality").dropna(subset="outlier_in")
    assert (people[0].id, "individual_weight") in zip(
        quality["participant_id"], quality["outlier_in"], strict=True
    )

    text = page_text(out / "group.html")
    assert f"{HOSTILE} less well" in text
    assert "Predicted (12 against 11 people)" in text
    assert "not independent evidence about white matter" in text
    assert "Most raised connections" in text

    assert f2s("group", *folders, "--no-reports")[0] == 0
    assert [
        *out.glob("group/*contrast*"),
        *out.glob("group/*difference*"),
        *out.glob("*.html"),
    ] == []


def test_contrasts_that_cannot_be_made_name_the_cause(folders, f2s):
    for cause, words in {
        "no column site": ["site", "a", "b"],
        "group alone has 1": ["dx", "alone", "well"],
    }.items():
        status, log = f2s(*folders, "group", "--contrast", *words)
        assert (status, cause in errors(log)[0]) == (2, True)
    about = one(folders[1], "sub-simulated060*timeseries.json")
    about.write_text(about.read_text().replace('"none"', '"compcor"', 1))
    log = f2s(*folders, "group", "--contrast", "dx", HOSTILE, "well")[1]
    assert "more than one denoising strategy" in errors(log)[0]
    assert not (folders[1] / "group").exists()


def test_every_input_run_has_a_status(dataset, tmp_path, f2s):
    bold, out = one(dataset, "sub-01*bold.nii.gz"), tmp_path / "out"
    for task, space in (
        ("native", "T1w"),
        ("short", "MNI152Lin"),
        ("broken", "MNI152Lin"),
        ("later", "MNI152Lin"),
    ):
        shutil.copy(
            bold, bold.with_name(f"sub-01_task-{task}_space-{space}_desc-preproc_bold.nii.gz")
        )
    (dataset / "task-short_bold.json").write_text('{"RepetitionTime": 0.1}')
    one(dataset, "*broken*").write_bytes(b"")
    assert f2s(dataset, out, "group")[0] == 2
    f2s(
        dataset,
        out,
        "participant",
        "--task",
        "simulated",
        "native",
        "short",
        "broken",
        "--no-reports",
    )
    one(out, "sub-02*FC_relmat.tsv").write_text("")
    assert f2s(dataset, out, "group")[0] == 0

    expected = {
        "sub-01_task-broken_bold": ("failed", "the file is empty"),
        "sub-01_task-later_bold": ("skipped", "has not been run"),
        "sub-01_task-native_bold": ("skipped", "only in space T1w"),
        "sub-01_task-short_bold": ("skipped", "too short"),
        "sub-01_task-simulated_bold": ("done", ""),
        "sub-02_task-simulated_bold": ("failed", "cannot be read"),
    }
    found = table(out, "status").fillna("").set_index("run")
    assert list(found.index) == list(expected)
    for run, (status, reason) in expected.items():
        assert (found["status"][run], reason in found["reason"][run]) == (status, True)
    assert str(tmp_path) not in (out / "group/status.tsv").read_text() + page_text(
        out / "group.html"
    )
