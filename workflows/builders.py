"""Workflow builders. Their only doors are `inputnode` and `outputnode`."""

from pathlib import Path

from nipype import Node, Workflow

from f2s_pipeline.errors import InputError
from f2s_workflows.interfaces import Denoise, DerivativesSink, ExtractSeries, PredictConnectome
from f2s_workflows.interfaces.model import MODEL_GB
from f2s_workflows.settings import Settings
from f2s_workflows.wiring import doors, from_outputnode, make_node, same

RUN_FIELDS = ["bold", "mask", "confounds", "repetition_time"]
BOLD_FIELDS = ["series", "fc", "coverage"]
PREDICTION_FIELDS = ["predicted", "uncertainty", "lower", "upper", "samples"]


def init_bold_wf(settings: Settings, name: str = "bold_wf") -> Workflow:
    """Preprocessed BOLD to denoised region series.

    inputnode: bold, repetition_time, and optionally mask and confounds.
    outputnode: series, fc, coverage; series_files and coverage_files list them with sidecars.
    """
    inputnode, outputnode = doors(RUN_FIELDS, [*BOLD_FIELDS, "series_files", "coverage_files"])
    extract = make_node(ExtractSeries(**settings.atlas_inputs), "extract", mem_gb=0.4)
    denoise = denoise_node(settings)
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, extract, same("bold", "mask", "repetition_time")),
        (inputnode, denoise, same("confounds", "repetition_time")),
        (inputnode, denoise, [(("confounds", _sidecar), "confounds_sidecar")]),
        (extract, denoise, same("series", "image_confounds")),
        (extract, outputnode, [("coverage", "coverage"), ("files", "coverage_files")]),
        (denoise, outputnode, [*same("series", "fc"), ("files", "series_files")]),
    ])  # fmt: skip
    return workflow


def init_predict_wf(settings: Settings, name: str = "predict_wf") -> Workflow:
    """A time series or a correlation matrix to a predicted structural connectome.

    inputnode: functional.
    outputnode: predicted, uncertainty, lower, upper, samples; files lists them with sidecars.
    """
    inputnode, outputnode = doors(["functional"], [*PREDICTION_FIELDS, "files"])
    if not settings.model:
        raise InputError(f"predicting on the atlas {settings.atlas.name} needs a model")
    interface = PredictConnectome(
        model=Path(settings.model).absolute(),
        model_checksum=settings.model_checksum,
        samples=settings.samples,
        seed=settings.seed,
        device=settings.device,
    )
    if settings.atlas_inputs:
        interface.inputs.atlas_name = settings.atlas.name
    predict = make_node(interface, f"predict_{settings.digest}", mem_gb=MODEL_GB)
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, predict, same("functional")),
        (predict, outputnode, same(*PREDICTION_FIELDS, "files")),
    ])  # fmt: skip
    return workflow


def init_run_wf(
    settings: Settings, output_dir: Path, name: str = "run_wf", sources: list[str] | None = None
) -> Workflow:
    """One run, from preprocessed BOLD to BIDS derivatives in `output_dir`.

    inputnode: as for init_bold_wf. `sources` are the BIDS URIs for the sidecars to cite.
    outputnode: the tables of both workflows above; files lists what is in `output_dir`.
    """
    return complete_run(init_bold_wf(settings), settings, output_dir, name, sources)


def denoise_node(settings: Settings) -> Node:
    interface = Denoise(strategy=settings.strategy)
    return make_node(interface, f"denoise_{settings.digest}", run_without_submitting=True)


def complete_run(
    bold_wf: Workflow, settings: Settings, output_dir: Path, name: str, sources: list[str] | None
) -> Workflow:
    """Add the sink, and the prediction if there is a model, to a workflow that makes series."""
    takes, gives = (
        bold_wf.get_node(door).inputs.copyable_trait_names() for door in ("inputnode", "outputnode")
    )
    results = [field for field in gives if not field.endswith("_files")]
    predictions = PREDICTION_FIELDS if settings.model else []
    inputnode, outputnode = doors(takes, [*results, *predictions, "files"])
    metadata = {"Seed": settings.seed, "ModelSHA256": settings.model_checksum, "Sources": sources}
    interface = DerivativesSink(
        output_dir=Path(output_dir).absolute(),
        metadata={key: value for key, value in metadata.items() if value is not None},
    )
    sink = make_node(interface, "sink", run_without_submitting=True)
    workflow = Workflow(name)
    workflow.connect([
        (inputnode, bold_wf, [(field, f"inputnode.{field}") for field in takes]),
        (inputnode, sink, [("bold", "source")]),
        (bold_wf, sink, from_outputnode("series_files", "coverage_files")),
        (bold_wf, outputnode, from_outputnode(*results)),
        (sink, outputnode, same("files")),
    ])  # fmt: skip
    if settings.model:
        settings.require_usable()
        predict_wf = init_predict_wf(settings)
        workflow.connect([
            (bold_wf, predict_wf, [("outputnode.series", "inputnode.functional")]),
            (predict_wf, sink, [("outputnode.files", "prediction_files")]),
            (predict_wf, outputnode, from_outputnode(*predictions)),
        ])  # fmt: skip
    return workflow


def _sidecar(table: str) -> str:
    return table and str(table).removesuffix(".tsv") + ".json"
