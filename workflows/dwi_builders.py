"""Workflow builders for empirical connectomes."""

from pathlib import Path

from nipype import Node, Workflow

from f2s_pipeline.io.files import Metadata
from f2s_workflows.interfaces import (
    AverageB0,
    ConnectomeSink,
    RealignDWI,
    RegisterScan,
    Tractography,
)
from f2s_workflows.settings import Settings, short_hash
from f2s_workflows.wiring import doors, make_node, same

_SCAN = ["dwi", "bvec", "bval"]
_RESULTS = ["counts", "lengths", "labels", "tractogram", "files"]


def init_tractography_wf(
    settings: Settings,
    name: str = "tractography_wf",
    *,
    register: bool = True,
    scan_gb: float = 0.2,
) -> Workflow:
    """Preprocessed DWI to an empirical connectome.

    inputnode: dwi; bvec and bval, or an MRtrix table as bvec; optionally mask, prefix, and
    t1w_registration from init_anat_wf. A scan in an MNI152 space need not `register`.
    outputnode: counts, lengths, labels, tractogram; files lists them with the mask and sidecars.
    `scan_gb`, the scan's size in float32, tells a plugin how much memory the nodes need.
    """
    inputnode, outputnode = doors([*_SCAN, "mask", "prefix", "t1w_registration"], _RESULTS)
    track, workflow = _track_node(settings, scan_gb), Workflow(name)
    workflow.connect([
        (inputnode, track, same(*_SCAN, "mask", "prefix")),
        (track, outputnode, same(*_RESULTS)),
    ])  # fmt: skip
    if register:
        average = make_node(AverageB0(), "average", mem_gb=0.4 + 2 * scan_gb)
        place = make_node(RegisterScan(**settings.atlas_inputs), "register", mem_gb=0.4)
        workflow.connect([
            (inputnode, average, same(*_SCAN)),
            (inputnode, place, [("dwi", "source"), *same("t1w_registration")]),
            (average, place, same("reference")),
            (place, track, same("labels", "registration")),
        ])  # fmt: skip
    return workflow


def init_raw_tractography_wf(
    settings: Settings, name: str = "tractography_wf", *, scan_gb: float = 0.2
) -> Workflow:
    """A session's raw DWI runs to one empirical connectome.

    inputnode: dwi, bvec and bval, as lists; optionally prefix and t1w_registration.
    outputnode: as for init_tractography_wf.
    """
    inputnode, outputnode = doors([*_SCAN, "prefix", "t1w_registration"], _RESULTS)
    realign = make_node(RealignDWI(), "realign", mem_gb=0.6 + 4 * scan_gb)
    place = make_node(RegisterScan(**settings.atlas_inputs), "register", mem_gb=0.4)
    track, workflow = _track_node(settings, scan_gb), Workflow(name)
    workflow.connect([
        (inputnode, realign, same(*_SCAN)),
        (inputnode, place, [(("dwi", _first), "source"), *same("t1w_registration")]),
        (realign, place, same("reference")),
        (inputnode, track, [(("dwi", _first), "source"), *same("prefix")]),
        (realign, track, same(*_SCAN, "mask", "metadata")),
        (place, track, same("labels", "registration")),
        (track, outputnode, same(*_RESULTS)),
    ])  # fmt: skip
    return workflow


def add_connectome_sink(
    workflow: Workflow, output_dir: Path, metadata: Metadata | None = None
) -> Workflow:
    """Make either workflow above write BIDS derivatives, with `metadata` in their sidecars."""
    interface = ConnectomeSink(output_dir=Path(output_dir).absolute(), metadata=metadata or {})
    sink = make_node(interface, "sink", run_without_submitting=True)
    workflow.connect([
        (workflow.get_node("inputnode"), sink, [(("dwi", _first), "source")]),
        (workflow.get_node("outputnode"), sink, same("files")),
    ])  # fmt: skip
    return workflow


def _track_node(settings: Settings, scan_gb: float) -> Node:
    choices = {
        "method": settings.tracking,
        "streamlines": settings.streamlines,
        "seed": settings.seed,
        "save_tractogram": settings.save_tractogram,
    }
    interface = Tractography(num_threads=settings.threads, **choices, **settings.atlas_inputs)
    return make_node(interface, f"track_{short_hash(choices)}", mem_gb=1 + 3 * scan_gb)


def _first(files: str | list[str]) -> str:
    return files[0] if isinstance(files, list) else files
