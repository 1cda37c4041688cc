"""Workflow builders. Their only doors are `inputnode` and `outputnode`."""

from pathlib import Path
from typing import Any

from nipype import IdentityInterface, Node, Workflow

from f2s_workflows.interfaces import Denoise, DerivativesSink, ExtractSeries, PredictConnectome
from f2s_workflows.settings import Settings

RUN_FIELDS = ["bold", "mask", "confounds", "repetition_time"]
BOLD_FIELDS = ["series", "fc", "coverage"]
PREDICTION_FIELDS = ["predicted", "uncertainty", "lower", "upper", "samples"]


def init_bold_wf(settings: Settings, name: str = "bold_wf") -> Workflow:
    """Preprocessed BOLD to denoised AAL90 series.

    inputnode: bold, repetition_time, and optionally mask and confounds.
    outputnode: series, fc, coverage; series_files and coverage_files list them with sidecars.
    """
    inputnode, outputnode = _doors(RUN_FIELDS, [*BOLD_FIELDS, "series_files", "coverage_files"])
    extract = _node(ExtractSeries(), "extract", mem_gb=0.4)
    denoise = _node(
        Denoise(strategy=settings.strategy),
        f"denoise_{settings.digest}",
        run_without_submitting=True,
    )
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, extract, _same("bold", "mask", "repetition_time")),
        (inputnode, denoise, _same("confounds", "repetition_time")),
        (inputnode, denoise, [(("confounds", _sidecar), "confounds_sidecar")]),
        (extract, denoise, _same("series", "image_confounds")),
        (extract, outputnode, [("coverage", "coverage"), ("files", "coverage_files")]),
        (denoise, outputnode, [*_same("series", "fc"), ("files", "series_files")]),
    ])  # fmt: skip
    return workflow


def init_predict_wf(settings: Settings, name: str = "predict_wf") -> Workflow:
    """A time series or a correlation matrix to a predicted structural connectome.

    inputnode: functional.
    outputnode: predicted, uncertainty, lower, upper, samples; files lists them with sidecars.
    """
    inputnode, outputnode = _doors(["functional"], [*PREDICTION_FIELDS, "files"])
    interface = PredictConnectome(
        model=Path(settings.model).absolute(),
        model_checksum=settings.model_checksum,
        samples=settings.samples,
        seed=settings.seed,
        device=settings.device,
    )
    predict = _node(interface, f"predict_{settings.digest}", mem_gb=0.6)
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, predict, _same("functional")),
        (predict, outputnode, _same(*PREDICTION_FIELDS, "files")),
    ])  # fmt: skip
    return workflow


def init_run_wf(
    settings: Settings, output_dir: Path, name: str = "run_wf", sources: list[str] | None = None
) -> Workflow:
    """One run, from preprocessed BOLD to BIDS derivatives in `output_dir`.

    inputnode: as for init_bold_wf. `sources` are the BIDS URIs for the sidecars to cite.
    outputnode: the tables of both workflows above; files lists what is in `output_dir`.
    """
    inputnode, outputnode = _doors(RUN_FIELDS, [*BOLD_FIELDS, *PREDICTION_FIELDS, "files"])
    bold_wf, predict_wf = init_bold_wf(settings), init_predict_wf(settings)
    metadata: dict[str, Any] = {"Seed": settings.seed, "ModelSHA256": settings.model_checksum}
    metadata |= {"Sources": sources} if sources else {}
    interface = DerivativesSink(output_dir=Path(output_dir).absolute(), metadata=metadata)
    sink = _node(interface, "sink", run_without_submitting=True)
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, bold_wf, [(field, f"inputnode.{field}") for field in RUN_FIELDS]),
        (bold_wf, predict_wf, [("outputnode.series", "inputnode.functional")]),
        (inputnode, sink, _same("bold")),
        (bold_wf, sink, _from_outputnode("series_files", "coverage_files")),
        (predict_wf, sink, [("outputnode.files", "prediction_files")]),
        (bold_wf, outputnode, _from_outputnode(*BOLD_FIELDS)),
        (predict_wf, outputnode, _from_outputnode(*PREDICTION_FIELDS)),
        (sink, outputnode, _same("files")),
    ])  # fmt: skip
    return workflow


def _node(interface: Any, name: str, **options: Any) -> Node:
    node = Node(interface, name, **options)
    node.config = {"execution": {"remove_unnecessary_outputs": False}}  # it would take the sidecars
    return node


def _doors(inputs: list[str], outputs: list[str]) -> tuple[Node, Node]:
    return Node(IdentityInterface(inputs), "inputnode"), Node(
        IdentityInterface(outputs), "outputnode"
    )


def _same(*fields: str) -> list[tuple[str, str]]:
    return [(field, field) for field in fields]


def _from_outputnode(*fields: str) -> list[tuple[str, str]]:
    return [(f"outputnode.{field}", field) for field in fields]


def _sidecar(table: str) -> str:
    return table and str(table).removesuffix(".tsv") + ".json"
