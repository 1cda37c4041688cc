"""From images in their own space to labels on their own grid."""

from pathlib import Path
from typing import Any

from nipype.interfaces.base import File, SimpleInterface, TraitedSpec

from f2s_pipeline import limits, naming
from f2s_pipeline.errors import blame
from f2s_pipeline.io import results
from f2s_pipeline.io.images import Volume, read_volume, write_volume
from f2s_workflows.interfaces.base import (
    AtlasInputs,
    Inputs,
    Outputs,
    given,
    one_thread,
    read_atlas,
)


class _T1wInputs(Inputs):
    t1w = File(exists=True, mandatory=True, desc="with its skull or without")


class _T1wOutputs(TraitedSpec):
    registration = File(exists=True, desc="for RegisterScan, or Registration.load")


class RegisterT1w(SimpleInterface):
    """Register a T1w to the template by an affine and SyN, and check the result."""

    input_spec, output_spec = _T1wInputs, _T1wOutputs

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.registration.routes import register_t1w

        with one_thread(), blame(path := Path(self.inputs.t1w)):
            registration = register_t1w(read_volume(path, limits.MAX_ANATOMICAL_VOXELS))
        self._results["registration"] = registration.save(Path(runtime.cwd, "registration.npz"))
        return runtime


class _ScanInputs(AtlasInputs):
    reference = File(exists=True, mandatory=True, desc="one EPI or b0 volume, on the scan's grid")
    source = File(mandatory=True, desc="the scan, which names the labels and any error")
    t1w_registration = File(exists=True, desc="from RegisterT1w; without it, the direct route")


class _ScanOutputs(Outputs):
    labels = File(exists=True, desc="the atlas on the reference's grid")
    registration = File(exists=True, desc="for ExtractSeries, or Registration.load")


class RegisterScan(SimpleInterface):
    """Register a scan to its T1w or to the template, check the result, and fetch the labels."""

    input_spec, output_spec = _ScanInputs, _ScanOutputs

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.registration import routes, template

        source, t1w = Path(self.inputs.source), given(self.inputs.t1w_registration)
        reference, atlas = read_volume(Path(self.inputs.reference)), read_atlas(self.inputs)
        with one_thread(), blame(source):
            found = routes.register_scan(reference, t1w and routes.Registration.load(Path(t1w)))
            labels = found.warp.pull(atlas.labels, reference.data.shape, reference.affine)

        path = Path(runtime.cwd, naming.labels(source, atlas.name))
        about = {
            "Description": f"{atlas.name} on the scan's own grid, after motion correction.",
            "Registration": {
                "Template": template.NAME,
                "Route": found.route,
                "Score": round(found.peak, 3),
            },
        }
        files = write_volume(path, Volume(labels, reference.affine), about | results.SOFTWARE)
        registration = found.save(Path(runtime.cwd, "registration.npz"))
        self._results.update(labels=path, registration=registration, files=files)
        return runtime
