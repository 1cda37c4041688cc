import pytest
from helpers import one, read_matrix, sidecar

from f2s_workflows.builders import init_run_wf
from f2s_workflows.settings import Settings

from nipype import Function, Node, Workflow  # isort: skip


def strongest(path):
    import pandas as pd

    return float(pd.read_csv(path, sep="\t", index_col=0).to_numpy().max())


@pytest.mark.parametrize("plugin", ["Linear", "MultiProc"])
def test_the_builders_compose_under_nipypes_own_plugins(plugin, simulated, tmp_path):
    run_wf = init_run_wf(Settings(denoise="compcor", device="cpu"), tmp_path / "out")
    run_wf.get_node("inputnode").inputs.trait_set(
        bold=one(simulated, "sub-01*bold.nii.gz"),
        confounds=one(simulated, "sub-01*confounds*.tsv"),
        repetition_time=2.0,
    )
    consumer = Node(Function(function=strongest), "strongest")
    workflow = Workflow("mine", tmp_path / "work")
    workflow.config["execution"] = {"poll_sleep_duration": 0.1, "crashdump_dir": str(tmp_path)}
    workflow.connect(run_wf, "outputnode.predicted", consumer, "path")
    graph = workflow.run(plugin, {"n_procs": 1, "mp_context": "spawn"})

    table = one(tmp_path / "out", "*predictedSC*.tsv")
    (result,) = [node.result.outputs.out for node in graph if node.name == "strongest"]
    assert result == read_matrix(table).to_numpy().max()
    assert sidecar(table)["DenoiseStrategy"] == "compcor"
