"""The manual's commands and examples, run on simulated people."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from helpers import one, read_matrix, sidecar, write_atlas, write_pairs

from f2s_bids_app.parser import parse_arguments
from f2s_pipeline.simulation.paired import simulate_paired_dataset

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These need a cluster, a server or another tool's output, and have tests of their own.
ONLY_PARSED = {"demo", "fetch", "--submit", "--plugin", "--structural-dir"}
QUICK = {
    "--tractography": ["--streamlines", "1000", "--tracking", "deterministic"],
    "participant": ["--work-dir", "work"],
    "slurm": ["--max-array-size", "1000"],
    "train": ["--epochs", "0"],
    "evaluate": ["--epochs", "0"],
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    """Each f2s command's words, less what is in brackets."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    bare = (re.sub(r"\[.*?\]", "", line) for line in lines if line.startswith("f2s "))
    return [shlex.split(line, comments=True)[1:] for line in bare]


@pytest.fixture(scope="module")
def desk(tmp_path_factory, cohort):
    """A folder with everything that the manual's commands name."""
    root = tmp_path_factory.mktemp("desk")
    simulate_paired_dataset(root / "my-study", people=6, with_dwi=6)
    people = {"participant_id": range(1, 7), "diagnosis": ["MCI", "control"] * 3}
    people |= {"age": [60, 71, 65, 58, 77, 69], "sex": list("FFMMFM")}
    pd.DataFrame(people).to_csv(root / "my-study/participants.tsv", sep="\t", index=False)
    write_atlas(root / "my-atlas.nii.gz", [f"Part{number}" for number in range(30)])
    write_pairs(root / "pairs", cohort.select(range(48, 58)))
    return root


def test_every_command_runs(desk, model_file, f2s, monkeypatch):
    monkeypatch.chdir(desk)
    f2s("my-study", "derivatives/f2s", "participant", *QUICK["participant"])  # for a contrast
    meanings = dict.fromkeys(
        ["BIDS_DIR", "derivatives/fmriprep", "derivatives/qsiprep"], "my-study"
    )
    meanings |= {"OUTPUT_DIR": "derivatives/f2s", "MODEL": str(model_file)}
    # Those with two atlases come last, as the others would then have to choose.
    pages, done = sorted(PAGES, key=lambda page: page.name == "atlases.md"), []
    for words in (words for page in pages for words in commands(page)):
        parse_arguments(words)
        if ONLY_PARSED & {*words} or any(word.startswith("Schaefer") for word in words):
            continue
        on_tables = words[0] == "evaluate"
        meanings["PAIRS"] = "pairs/pairs.tsv" if on_tables else "my-study/derivatives/f2s"
        words = [meanings.get(word, word) for word in words]
        if on_tables:
            words[2] = "scores"
        if "fmri/*.tsv" in words:
            words[1:2] = map(str, desk.glob("derivatives/f2s/sub-01/func/*timeseries.tsv"))
        if words not in done:
            quick = [extra for word in words for extra in QUICK.get(word, ())]
            status, log = f2s(*words, *quick * (not on_tables or "--model" not in words))
            assert status == 0, f"f2s {shlex.join(words)}\n{log}"
            done.append(words)
    assert len(done) > 15


@pytest.mark.parametrize("plugin", ["Linear", "MultiProc"])
def test_a_users_nodes_feed_and_follow_the_workflow(plugin, simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = [code for code in blocks(ROOT / "docs/python.md", "python") if "Workflow(" in code]
    names = inputs(simulated) | {"output_dir": tmp_path / "out", "work_dir": tmp_path / "work"}
    # Nipype reads a function's source from its file.
    script, arguments = tmp_path / "example.py", {"n_procs": 1, "mp_context": "spawn"}
    quick = "workflow.config['execution'] = {'poll_sleep_duration': 0.1}\n"
    script.write_text(
        example.replace("finished =", f"{quick}finished =").replace(
            ".run()", f".run({plugin!r}, {arguments})"
        )
    )
    exec(compile(script.read_text(), script, "exec"), names)

    table = one(tmp_path / "out", "sub-01*predictedSC*.tsv")
    results = {node.name: node.result for node in names["finished"]}
    assert results["extract"].inputs["bold"] == str(results["smooth"].outputs.out)
    assert results["strongest"].outputs.out == read_matrix(table).sum().idxmax()
    assert sidecar(table)["DenoiseStrategy"] == "compcor"


def test_the_python_examples_run(simulated, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = inputs(simulated)
    for page, word in (("python", "predict"), ("reports", "plot_")):
        for code in blocks(ROOT / f"docs/{page}.md", "python"):
            if word in code and "Workflow(" not in code:
                exec(code, names)
    assert names["matrix"].shape == (90, 90)
    assert {path.name for path in tmp_path.iterdir()} == {"matrix.pdf", "brain.pdf"}


def inputs(simulated):
    endings = {"bold": "bold.nii.gz", "mask": "mask.nii.gz", "confounds": "timeseries.tsv"}
    return {name: one(simulated, f"sub-01*{ending}") for name, ending in endings.items()}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {target}#{anchor}"
