"""Features as workflows, under Nipype's default plugin, which runs one node at a time."""

from pathlib import Path

from benchmarks.speed import jobs
from f2s_workflows.builders import init_predict_wf, init_run_wf
from f2s_workflows.dwi_builders import init_tractography_wf
from f2s_workflows.raw_builders import init_anat_wf, init_raw_run_wf
from f2s_workflows.settings import Settings
from f2s_workflows.training import init_train_wf

from nipype import Workflow  # isort: skip  # after f2s_workflows, which turns its telemetry off


def bold(source: Path, output: Path, _: int) -> None:
    _run(_given(init_run_wf(Settings(), output), **jobs.preprocessed_run(source)), output)


def raw(source: Path, output: Path, _: int) -> None:
    anat_wf = _given(init_anat_wf(), t1w=jobs.one(source, "*_T1w.nii.gz"))
    run_wf = init_raw_run_wf(Settings(), output)
    _given(run_wf, bold=jobs.one(source, "*_bold.nii"), repetition_time=jobs.REPETITION_TIME)
    workflow = Workflow("raw")
    workflow.connect(anat_wf, "outputnode.registration", run_wf, "inputnode.t1w_registration")
    _run(workflow, output)


def tractography(source: Path, output: Path, streamlines: int) -> None:
    workflow = init_tractography_wf(Settings(streamlines=streamlines), register=False)
    _run(_given(workflow, **jobs.diffusion_scan(source)), output)


def predict(source: Path, output: Path, _: int) -> None:
    workflow, settings = Workflow("predict"), Settings()
    for index, file in enumerate(jobs.series_files(source)):
        workflow.add_nodes([_given(init_predict_wf(settings, f"p{index}"), functional=file)])
    _run(workflow, output)


def train(source: Path, output: Path, _: int) -> None:
    _run(_given(init_train_wf(epochs=jobs.EPOCHS), pairs=source / "pairs.tsv"), output)


def _given(workflow: Workflow, **inputs: object) -> Workflow:
    workflow.get_node("inputnode").inputs.trait_set(**inputs)
    return workflow


def _run(workflow: Workflow, output: Path) -> None:
    workflow.base_dir = output / ".work"
    workflow.config["execution"]["crashdump_dir"] = str(output)
    workflow.run()


if __name__ == "__main__":
    jobs.run(globals())
