"""Results into a BIDS derivative."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, SimpleInterface, traits

from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import AAL90
from f2s_pipeline.io.dataset import retire
from f2s_pipeline.io.files import copy_atomically, read_json, write_json
from f2s_workflows.interfaces.base import Inputs, Outputs, sidecar_of


class _Destination(Inputs):
    source = File(mandatory=True, desc="the scan, whose entities give the folder")
    output_dir = Directory(mandatory=True)
    metadata = traits.Dict(usedefault=True, desc="added to every sidecar")


class _FileInputs(_Destination):
    files = traits.List(File(exists=True), mandatory=True)


class FileSink(SimpleInterface):
    """Put files beside a scan's other results. Those that are already right are left untouched."""

    input_spec, output_spec = _FileInputs, Outputs
    _always_run = True  # the cache cannot know what became of the output folder

    def _run_interface(self, runtime: Any) -> Any:
        self._results["files"] = _deliver(self.inputs.files, self.inputs)
        return runtime


class ConnectomeSink(FileSink):
    """Make the files from Tractography the only results of the images that they came from."""

    def _run_interface(self, runtime: Any) -> Any:
        written = self._results["files"] = _deliver(self.inputs.files, self.inputs)
        folder, ours = _folder(self.inputs), _diffusion_sources(written[-1])
        # A session's results change their name when it gains or loses a run.
        for counts in list(folder.glob(f"sub-*_{naming.EMPIRICAL}")):
            if ours & _diffusion_sources(counts):
                results = naming.existing_tractography(folder, counts, AAL90)
                retire(
                    [path for path in results if path not in written], Path(self.inputs.output_dir)
                )
        return runtime


def _diffusion_sources(counts: Path) -> set[str]:
    return {source for source in sidecar_of(counts).get("Sources", []) if "_dwi.nii" in source}


class _RunInputs(_Destination):
    coverage_files = traits.List(File(exists=True), usedefault=True)
    series_files = traits.List(File(exists=True), usedefault=True)
    prediction_files = traits.List(File(exists=True), usedefault=True)


class DerivativesSink(SimpleInterface):
    """Make these files a run's results. Those that are already right are left untouched."""

    input_spec, output_spec = _RunInputs, Outputs
    _always_run = True

    def _run_interface(self, runtime: Any) -> Any:
        inputs = self.inputs
        files = [*inputs.coverage_files, *inputs.series_files, *inputs.prediction_files]
        written, start = _deliver(files, inputs), naming.prefix(Path(inputs.source), AAL90)
        for surplus in set(naming.existing(_folder(inputs), start)) - set(written):
            surplus.unlink()
        self._results["files"] = written
        return runtime


def _folder(destination: _Destination) -> Path:
    return Path(destination.output_dir) / naming.folder(Path(destination.source))


def _deliver(files: list[str], destination: _Destination) -> list[Path]:
    folder, output_dir = _folder(destination), Path(destination.output_dir)
    metadata = {"Sources": [Path(destination.source).name]} | destination.metadata

    def deliver(file: Path) -> Path:
        if file.suffix == ".json":
            return write_json(folder / file.name, read_json(file) | metadata)
        is_record = file.suffix == ".npz"
        return copy_atomically(
            file, output_dir / naming.record(file.name) if is_record else folder / file.name
        )

    return [deliver(Path(file)) for file in files]
