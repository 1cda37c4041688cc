"""Training as nodes."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, SimpleInterface, TraitedSpec, traits

from f2s_pipeline import naming
from f2s_pipeline.model.presets import PRESETS
from f2s_workflows.interfaces.base import Inputs, given


class _ListInputs(Inputs):
    pairs = traits.Either(
        File(exists=True),
        Directory(exists=True),
        mandatory=True,
        desc="a pairs table or a derivative folder",
    )
    structural_dir = Directory(exists=True, desc="where the connectomes are, if not in `pairs`")
    atlas = traits.Str()


class _ListOutputs(TraitedSpec):
    table = File(exists=True, desc="a pairs table with paths in full")
    files = traits.List(File(exists=True), desc="every file that training will read")


class ListPairs(SimpleInterface):
    """Name a cohort's files, since Nipype's cache does not look inside a folder or a table."""

    input_spec, output_spec = _ListInputs, _ListOutputs
    _always_run = True

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.io.pairing import list_pairs

        inputs, path = self.inputs, Path(runtime.cwd, "pairs.tsv")
        structural_dir = given(inputs.structural_dir)
        table = list_pairs(
            Path(inputs.pairs), given(inputs.atlas), structural_dir and Path(structural_dir)
        )
        table.to_csv(path, sep="\t", index=False)
        sidecars = filter(Path.is_file, map(naming.sidecar, table["functional"]))
        self._results.update(
            table=path, files=sorted({*table["functional"], *table["structural"], *sidecars})
        )
        return runtime


class _TrainInputs(Inputs):
    pairs = File(exists=True, mandatory=True, desc="a pairs table")
    files = traits.List(File(exists=True), desc="those in it, so that the cache notices a change")
    atlas = traits.Str()
    preset = traits.Enum(None, *PRESETS, usedefault=True)
    epochs = traits.Range(low=0)
    init = File(exists=True, desc="a model to adapt")
    seed = traits.Int(0, usedefault=True)
    device = traits.Enum("auto", "cpu", "cuda", usedefault=True)


class _TrainOutputs(TraitedSpec):
    model = File(exists=True)
    verdict = traits.Str(desc="in words, whether the model beat the group mean")


class TrainModel(SimpleInterface):
    """Train DiffGAN-F2S. A node that was killed resumes."""

    input_spec, output_spec = _TrainInputs, _TrainOutputs
    _can_resume = True

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.io.pairs import read_pairs
        from f2s_pipeline.model.training import Options, train_to_file

        inputs, path, init = (
            self.inputs,
            Path(runtime.cwd, "model.safetensors"),
            given(self.inputs.init),
        )
        options = Options(
            inputs.preset, given(inputs.epochs), inputs.seed, inputs.device, init and Path(init)
        )
        cohort = read_pairs(Path(inputs.pairs), given(inputs.atlas), options.regions)
        self._results.update(model=path, verdict=train_to_file(cohort, options, path).card.verdict)
        return runtime
