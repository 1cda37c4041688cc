"""Results into a BIDS derivative."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, SimpleInterface, traits

from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import AAL90
from f2s_pipeline.io.files import read_json, write_atomically, write_json
from f2s_workflows.interfaces.base import Inputs, Outputs


class _SinkInputs(Inputs):
    bold = File(mandatory=True, desc="the run, whose entities give the folder")
    output_dir = Directory(mandatory=True)
    coverage_files = traits.List(File(exists=True), usedefault=True)
    series_files = traits.List(File(exists=True), usedefault=True)
    prediction_files = traits.List(File(exists=True), usedefault=True)
    metadata = traits.Dict(usedefault=True, desc="added to every sidecar")


class DerivativesSink(SimpleInterface):
    """Make these files a run's results. Those that are already right are left untouched."""

    input_spec, output_spec = _SinkInputs, Outputs
    _always_run = True  # the cache cannot know what became of the output folder

    def _run_interface(self, runtime: Any) -> Any:
        inputs, bold = self.inputs, Path(self.inputs.bold)
        folder = Path(inputs.output_dir) / naming.folder(bold)
        metadata = {"Sources": [bold.name]} | inputs.metadata
        written = [
            write_json(folder / file.name, read_json(file) | metadata)
            if file.suffix == ".json"
            else write_atomically(folder / file.name, file.read_bytes())
            for file in map(
                Path, [*inputs.coverage_files, *inputs.series_files, *inputs.prediction_files]
            )
        ]
        for surplus in set(naming.existing(folder, naming.prefix(bold, AAL90))) - set(written):
            surplus.unlink()
        self._results["files"] = written
        return runtime
