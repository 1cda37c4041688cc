"""The training workflow."""

from typing import Any

from nipype import IdentityInterface, Node, Workflow

from f2s_workflows.interfaces.training import ListPairs, TrainModel


def init_train_wf(name: str = "train_wf", **options: Any) -> Workflow:
    """Paired files to a model. `options` are TrainModel's: preset, epochs, init, seed and device.

    inputnode: pairs (a table or a derivative folder), and optionally structural_dir and atlas.
    outputnode: model, verdict.
    """
    fields = ["pairs", "structural_dir", "atlas"]
    inputnode = Node(IdentityInterface(fields), "inputnode")
    outputnode = Node(IdentityInterface(["model", "verdict"]), "outputnode")
    find = Node(ListPairs(), "list_pairs", run_without_submitting=True)
    train = Node(TrainModel(**options), "train", mem_gb=4)
    # The table is written anew each time, and the model is wanted even if only the verdict is used.
    train.config = {"execution": {"hash_method": "content", "remove_unnecessary_outputs": False}}
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, find, [(field, field) for field in fields]),
        (inputnode, train, [("atlas", "atlas")]),
        (find, train, [("table", "pairs"), ("files", "files")]),
        (train, outputnode, [("model", "model"), ("verdict", "verdict")]),
    ])  # fmt: skip
    return workflow
