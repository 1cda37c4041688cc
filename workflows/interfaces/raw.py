"""What a raw BOLD run needs that fMRIPrep would otherwise have done."""

from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import File, SimpleInterface, TraitedSpec, traits

from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import Atlas
from f2s_pipeline.bold import raw_confounds
from f2s_pipeline.bold.modulator import Signals, extract_signals
from f2s_pipeline.io import results
from f2s_pipeline.io.files import read_json
from f2s_pipeline.io.images import BoldImage, Series, Volume, write_volume
from f2s_pipeline.io.tables import Numbers, read_numbers, write_numbers
from f2s_workflows.interfaces.base import AtlasInputs, Inputs, Outputs, given, one_thread
from f2s_workflows.interfaces.bold import ExtractSeries


class _RawInputs(Inputs):
    bold = File(exists=True, mandatory=True, desc="a raw run, or its first echo")
    later_echoes = traits.List(File(exists=True), usedefault=True)


def _echoes(inputs: Any) -> list[BoldImage]:
    return [BoldImage(Path(path)) for path in (inputs.bold, *(given(inputs.later_echoes) or ()))]


class _RealignInputs(_RawInputs):
    echo_times = traits.List(traits.Float, usedefault=True, desc="in seconds, if there are several")


class _RealignOutputs(TraitedSpec):
    realignment = File(exists=True, desc="each volume's transform, and the echoes' weights")
    reference = File(exists=True, desc="a mean of realigned volumes, without dummy scans")


class Realign(SimpleInterface):
    """Measure head motion, and how to combine the echoes."""

    input_spec, output_spec = _RealignInputs, _RealignOutputs

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.bold.realign import realign

        echoes, reference = _echoes(self.inputs), Path(runtime.cwd, "reference.nii.gz")
        with one_thread():
            found = realign(echoes, given(self.inputs.echo_times) or [])
        write_volume(reference, Volume(found.reference, echoes[0].affine), {})
        realignment = found.save(Path(runtime.cwd, "realignment.npz"))
        self._results.update(realignment=realignment, reference=reference)
        return runtime


class _ExtractInputs(_RawInputs, AtlasInputs):
    realignment = File(exists=True, mandatory=True, desc="from Realign")
    registration = File(exists=True, mandatory=True, desc="from RegisterScan")
    repetition_time = traits.Float(desc="in seconds; CompCor needs it")


class ExtractRawSeries(ExtractSeries):
    """Region means of a raw run, whose volumes are realigned as they stream past."""

    input_spec = _ExtractInputs

    def _extract(self, atlas: Atlas) -> tuple[Series, Signals, bool]:
        from f2s_pipeline.bold.realign import RealignedBold, Realignment
        from f2s_pipeline.registration.routes import Registration
        from f2s_pipeline.registration.template import load_template

        realignment = Realignment.load(Path(self.inputs.realignment))
        warp = Registration.load(Path(self.inputs.registration)).warp
        bold = RealignedBold(_echoes(self.inputs), realignment)
        brain, labels = (
            warp.pull(image, bold.shape, bold.affine)
            for image in (load_template().brain, atlas.labels)
        )
        mask = Volume((brain | (labels > 0)) & realignment.has_signal(), bold.affine)
        with one_thread():
            return bold, extract_signals(bold, atlas, mask, warp), True


class _ConfoundsInputs(Inputs):
    bold = File(mandatory=True, desc="the run, which names the table")
    atlas_name = traits.Str(naming.AAL90, usedefault=True, desc="its regions count as brain")
    realignment = File(exists=True, mandatory=True, desc="from Realign")
    image_confounds = File(exists=True, mandatory=True, desc="from ExtractRawSeries")
    repetition_time = traits.Float(desc="in seconds; the cosines need it")


class _ConfoundsOutputs(Outputs):
    confounds = File(exists=True, desc="a table like fMRIPrep's")


class GatherConfounds(SimpleInterface):
    """Put motion and the image's own confounds into one table, under fMRIPrep's names."""

    input_spec, output_spec = _ConfoundsInputs, _ConfoundsOutputs

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.bold.realign import Realignment
        from f2s_pipeline.registration.transforms import motion_parameters

        inputs, from_image = self.inputs, Path(self.inputs.image_confounds)
        realignment, table = Realignment.load(Path(inputs.realignment)), read_numbers(from_image)
        columns = raw_confounds.complete_confounds(
            motion_parameters(realignment.transforms, realignment.centre),
            dict(zip(table.columns or (), table.values.T, strict=True)),
            given(inputs.repetition_time),
        )
        units = {name: {"Units": unit} for name, unit in raw_confounds.UNITS.items()}
        files = write_numbers(
            Path(runtime.cwd, naming.confounds(Path(inputs.bold), inputs.atlas_name)),
            Numbers(np.column_stack(list(columns.values())), tuple(columns)),
            units | read_json(naming.sidecar(from_image)) | results.SOFTWARE,
            digits=10,
        )
        self._results.update(confounds=files[-1], files=files)
        return runtime
