"""Results into a BIDS derivative."""

import logging
from pathlib import Path
from typing import Any

from nipype.interfaces.base import Directory, File, SimpleInterface, traits

from f2s_pipeline import naming
from f2s_pipeline.io.dataset import lock, retire
from f2s_pipeline.io.files import encode_json, read_json, remove_drafts, write_together
from f2s_pipeline.io.outputs import diffusion_sources
from f2s_workflows.interfaces.base import Inputs, Outputs, sidecar_of

log = logging.getLogger("f2s")


class _Destination(Inputs):
    source = File(mandatory=True, desc="the scan, whose entities give the folder")
    output_dir = Directory(mandatory=True)
    metadata = traits.Dict(usedefault=True, desc="added to every sidecar")


class _FileInputs(_Destination):
    files = traits.List(File(exists=True), mandatory=True)


class FileSink(SimpleInterface):
    """Put files beside a scan's other results. Those that are already right are left untouched."""

    input_spec: type[Inputs] = _FileInputs
    output_spec = Outputs
    _always_run = True  # the cache cannot know what became of the output folder

    def _run_interface(self, runtime: Any) -> Any:
        source, output_dir = Path(self.inputs.source), Path(self.inputs.output_dir)
        folder, files = output_dir / naming.folder(source), {}
        metadata = {"Sources": [source.name]} | self.inputs.metadata
        for file in map(Path, self._files()):
            path = (
                output_dir / naming.record(file.name)
                if file.suffix == ".npz"
                else folder / file.name
            )
            files[path] = (
                encode_json(read_json(file) | metadata) if file.suffix == ".json" else file
            )
        with lock(output_dir, source.name):
            remove_drafts(folder)
            self._replace(files, folder)
        self._results["files"] = list(files)
        return runtime

    def _files(self) -> list[str]:
        return self.inputs.files

    def _replace(self, files: dict[Path, Any], folder: Path) -> None:
        write_together(files)


class ConnectomeSink(FileSink):
    """Make the files from Tractography the only results of the images that they came from."""

    def _replace(self, files: dict[Path, Any], folder: Path) -> None:
        *_, counts = files
        atlas, sources = str(naming.atlas(counts)), [Path(self.inputs.source).name]
        ours = diffusion_sources({"Sources": sources} | self.inputs.metadata)
        # A session's results change their name when it gains or loses a run.
        for earlier in list(folder.glob(f"sub-*_atlas-{atlas}_{naming.EMPIRICAL}")):
            if ours & diffusion_sources(sidecar_of(earlier)):
                results = naming.existing_tractography(folder, earlier, atlas)
                retire(
                    [path for path in results if path not in files], Path(self.inputs.output_dir)
                )
        write_together(files)


class _RunInputs(_Destination):
    coverage_files = traits.List(File(exists=True), usedefault=True)
    series_files = traits.List(File(exists=True), usedefault=True)
    prediction_files = traits.List(File(exists=True), usedefault=True)


class DerivativesSink(FileSink):
    """Make these files a run's results. Those that are already right are left untouched."""

    input_spec = _RunInputs

    def _files(self) -> list[str]:
        inputs = self.inputs
        return [*inputs.coverage_files, *inputs.series_files, *inputs.prediction_files]

    def _replace(self, files: dict[Path, Any], folder: Path) -> None:
        *_, last = files
        start = naming.prefix(Path(self.inputs.source), naming.atlas(last))
        surplus = [path for path in naming.existing(folder, start) if path not in files]
        if surplus and not self.inputs.prediction_files:  # nothing replaces them, so they are kept
            moved = retire(surplus, Path(self.inputs.output_dir), "predictions")
            log.warning("%s was run without a model%s", start, moved)
        write_together(files, filter(Path.exists, surplus))
