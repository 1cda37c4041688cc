"""The model as a node."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, SimpleInterface, traits

from f2s_pipeline.model.card import STARTER
from f2s_pipeline.model.opened import open_predictor
from f2s_workflows.interfaces.base import Inputs, Outputs, given

MODEL_GB = 0.7  # of a process that has loaded torch and a model


class _PredictInputs(Inputs):
    functional = File(exists=True, mandatory=True, desc="a time series or a correlation matrix")
    model = File(str(STARTER), exists=True, usedefault=True)
    model_checksum = traits.Str(desc="Nipype's cache notices only a file's size and time")
    atlas_name = traits.Str(desc="for the results' names; by default the model's")
    samples = traits.Range(low=0, value=1, usedefault=True, desc="whole connectomes to draw")
    seed = traits.Int(0, usedefault=True)
    device = traits.Enum(
        "auto", "cpu", "cuda", usedefault=True, desc="auto: the GPU if there is one"
    )


class _PredictOutputs(Outputs):
    predicted = File(exists=True, desc="the expected connectome")
    uncertainty = File(exists=True)
    lower = File(exists=True)
    upper = File(exists=True)
    samples = traits.List(File(exists=True))


class PredictConnectome(SimpleInterface):
    """Predict a structural connectome with DiffGAN-F2S."""

    input_spec, output_spec = _PredictInputs, _PredictOutputs

    def _run_interface(self, runtime: Any) -> Any:
        inputs, model = self.inputs, Path(self.inputs.model)
        predictor = open_predictor(model, inputs.device)
        snapshot, *files = predictor.predict_file(
            Path(inputs.functional),
            Path(runtime.cwd),
            samples=inputs.samples,
            seed=inputs.seed,
            snapshot=True,
            atlas=given(inputs.atlas_name),
        )
        *samples, uncertainty, lower, upper, predicted = files[1::2]
        self._results.update(
            predicted=predicted,
            uncertainty=uncertainty,
            lower=lower,
            upper=upper,
            samples=samples,
            files=[snapshot, *files],
        )
        return runtime
