"""Workflow builders for scans that are as the scanner left them."""

from pathlib import Path

from nipype import Workflow

from f2s_workflows.builders import BOLD_FIELDS, complete_run, denoise_node
from f2s_workflows.interfaces import (
    ExtractRawSeries,
    FileSink,
    GatherConfounds,
    Realign,
    RegisterScan,
    RegisterT1w,
)
from f2s_workflows.settings import Settings
from f2s_workflows.wiring import doors, make_node, same

RAW_FIELDS = ["bold", "later_echoes", "echo_times", "repetition_time", "t1w_registration"]


def init_anat_wf(name: str = "anat_wf") -> Workflow:
    """A person's T1w to the template. One of these can serve all their scans.

    inputnode: t1w.
    outputnode: registration.
    """
    inputnode, outputnode = doors(["t1w"], ["registration"])
    register = make_node(RegisterT1w(), "register", mem_gb=0.8)
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, register, same("t1w")),
        (register, outputnode, same("registration")),
    ])  # fmt: skip
    return workflow


def init_raw_bold_wf(settings: Settings, name: str = "bold_wf") -> Workflow:
    """Raw BOLD to denoised region series.

    inputnode: bold, repetition_time; optionally t1w_registration from init_anat_wf; for several
    echoes, later_echoes and all the echo_times.
    outputnode: as for init_bold_wf, and labels and confounds, with labels_files and
    confounds_files.
    """
    listed = [f"{kind}_files" for kind in ("series", "coverage", "labels", "confounds")]
    inputnode, outputnode = doors(RAW_FIELDS, [*BOLD_FIELDS, "labels", "confounds", *listed])
    realign = make_node(Realign(), "realign", mem_gb=0.4)
    register = make_node(RegisterScan(**settings.atlas_inputs), "register", mem_gb=0.4)
    extract = make_node(ExtractRawSeries(**settings.atlas_inputs), "extract", mem_gb=0.4)
    gather = GatherConfounds(atlas_name=settings.atlas.name)
    confounds = make_node(gather, "confounds", run_without_submitting=True)
    denoise = denoise_node(settings)
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, realign, same("bold", "later_echoes", "echo_times")),
        (inputnode, register, [("bold", "source"), *same("t1w_registration")]),
        (realign, register, same("reference")),
        (inputnode, extract, same("bold", "later_echoes", "repetition_time")),
        (realign, extract, same("realignment")),
        (register, extract, same("registration")),
        (inputnode, confounds, same("bold", "repetition_time")),
        (realign, confounds, same("realignment")),
        (extract, confounds, same("image_confounds")),
        (inputnode, denoise, same("repetition_time")),
        (extract, denoise, same("series")),
        (confounds, denoise, same("confounds")),
        (register, outputnode, [*same("labels"), ("files", "labels_files")]),
        (extract, outputnode, [*same("coverage"), ("files", "coverage_files")]),
        (confounds, outputnode, [*same("confounds"), ("files", "confounds_files")]),
        (denoise, outputnode, [*same("series", "fc"), ("files", "series_files")]),
    ])  # fmt: skip
    return workflow


def init_raw_run_wf(
    settings: Settings, output_dir: Path, name: str = "run_wf", sources: list[str] | None = None
) -> Workflow:
    """One run, from raw BOLD to BIDS derivatives in `output_dir`.

    inputnode: as for init_raw_bold_wf.
    outputnode: as for init_run_wf, and labels and confounds. Those two go to `output_dir` as soon
    as they are made, so a run that is too short to predict from still has them.
    """
    bold_wf = init_raw_bold_wf(settings)
    workflow = complete_run(bold_wf, settings, output_dir, name, sources)
    metadata = {"Sources": sources} if sources else {}
    for kind in ("labels", "confounds"):
        interface = FileSink(output_dir=Path(output_dir).absolute(), metadata=metadata)
        sink = make_node(interface, f"{kind}_sink", run_without_submitting=True)
        workflow.connect([
            (workflow.get_node("inputnode"), sink, [("bold", "source")]),
            (bold_wf, sink, [(f"outputnode.{kind}_files", "files")]),
        ])  # fmt: skip
    return workflow
