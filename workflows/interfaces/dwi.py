"""From diffusion images to an empirical connectome. DIPY is imported only when they run."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from nipype.interfaces.base import File, SimpleInterface, TraitedSpec, traits

from f2s_pipeline import naming
from f2s_pipeline.atlas import grids
from f2s_pipeline.atlas.layout import cut_slices
from f2s_pipeline.atlas.packaged import SPACES, Atlas
from f2s_pipeline.dwi import methods
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io import records, results
from f2s_pipeline.io.files import write_json
from f2s_pipeline.io.images import Volume, read_volume, write_volume
from f2s_workflows.interfaces.base import (
    AtlasInputs,
    Inputs,
    Outputs,
    given,
    read_atlas,
    sidecar_of,
)

if TYPE_CHECKING:
    from f2s_pipeline.dwi.scan import DiffusionScan
    from f2s_pipeline.io.diffusion import DiffusionFiles


class _RealignInputs(Inputs):
    dwi = traits.List(File(exists=True), minlen=1, mandatory=True, desc="a session's raw runs")
    bvec = traits.List(File(exists=True), mandatory=True, desc="one for each run")
    bval = traits.List(File(exists=True), mandatory=True, desc="one for each run")


class _RealignOutputs(TraitedSpec):
    dwi = File(exists=True, desc="the runs as one, on the grid of the longest")
    bvec = File(exists=True, desc="turned as the head was")
    bval = File(exists=True)
    mask = File(exists=True)
    reference = File(exists=True, desc="the mean b0")
    metadata = traits.Dict(desc="how much the head moved")


class RealignDWI(SimpleInterface):
    """Undo head motion in raw runs, join them, mask the brain and check each gradient table."""

    input_spec, output_spec = _RealignInputs, _RealignOutputs

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.dwi.session import join_runs
        from f2s_pipeline.io.diffusion import DiffusionFiles, write_scan

        names = zip(self.inputs.dwi, self.inputs.bvec, self.inputs.bval, strict=True)
        session = join_runs([DiffusionFiles(*map(Path, run)) for run in names])
        files = write_scan(Path(runtime.cwd, "realigned.nii.gz"), session.scan)
        mask = Volume(session.mask.astype(np.uint8), session.scan.affine)
        self._results.update(
            dwi=files.image,
            bvec=files.directions,
            bval=files.bval,
            mask=write_volume(Path(runtime.cwd, "mask.nii.gz"), mask, {})[-1],
            reference=write_volume(Path(runtime.cwd, "b0.nii.gz"), session.b0, {})[-1],
            metadata={"LargestHeadMotion": round(session.largest_motion, 2)},
        )
        return runtime


class _ScanInputs(Inputs):
    dwi = File(exists=True, mandatory=True, desc="corrected for head motion")
    bvec = File(exists=True, mandatory=True, desc="a BIDS bvec, or an MRtrix table (.b)")
    bval = File(exists=True, desc="needed with a bvec")


def _files(inputs: Any) -> "DiffusionFiles":
    from f2s_pipeline.io.diffusion import DiffusionFiles

    bval = given(inputs.bval)
    return DiffusionFiles(Path(inputs.dwi), Path(inputs.bvec), bval and Path(bval))


class _AverageOutputs(TraitedSpec):
    reference = File(exists=True, desc="the mean b0")


class AverageB0(SimpleInterface):
    """The image by which a preprocessed scan is registered."""

    input_spec, output_spec = _ScanInputs, _AverageOutputs

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.dwi.gradients import require_usable

        with blame(self.inputs.dwi):
            scan = _files(self.inputs).read()
            require_usable(scan.gradients)
        b0 = Volume(scan.mean(scan.gradients.b0), scan.affine)
        self._results["reference"] = write_volume(Path(runtime.cwd, "b0.nii.gz"), b0, {})[-1]
        return runtime


class _TractographyInputs(_ScanInputs, AtlasInputs):
    mask = File(exists=True, desc="brain mask; without one, it is made from the scan")
    labels = File(exists=True, desc="numbered from 1; a scan in an MNI152 space needs none")
    registration = File(exists=True, desc="from RegisterScan; tells what is out of view")
    source = File(desc="the scan that errors name; by default, dwi")
    prefix = traits.Str(desc="how the results' names start; by default, the source's entities")
    method = traits.Enum(*methods.METHODS, usedefault=True)
    streamlines = traits.Range(low=1, value=methods.DEFAULT_STREAMLINES, usedefault=True)
    seed = traits.Range(low=0, value=0, usedefault=True)
    save_tractogram = traits.Bool(False, usedefault=True)
    metadata = traits.Dict(usedefault=True, desc="added to the matrices' sidecars")
    num_threads = traits.Range(low=1, value=1, usedefault=True, nohash=True)


class _TractographyOutputs(Outputs):
    counts = File(exists=True, desc="the empirical connectome")
    lengths = File(exists=True, desc="each edge's mean length")
    labels = File(exists=True, desc="on the scan's grid")
    tractogram = File(exists=True)


class Tractography(SimpleInterface):
    """Check a scan's gradient table, track through it, and count streamlines between regions."""

    input_spec, output_spec = _TractographyInputs, _TractographyOutputs

    def _run_interface(self, runtime: Any) -> Any:
        from f2s_pipeline.dwi.coherence import check_gradients
        from f2s_pipeline.dwi.gradients import require_usable
        from f2s_pipeline.dwi.tractography import measure_connectome, measure_coverage
        from f2s_pipeline.io.diffusion import write_tractogram

        inputs, files, atlas = self.inputs, _files(self.inputs), read_atlas(self.inputs)
        source = Path(inputs.source or inputs.dwi)
        start = Path(runtime.cwd, naming.prefix(Path(inputs.prefix or source), atlas.name))
        tractogram = Path(f"{start}_{naming.TRACTOGRAM}") if inputs.save_tractogram else None
        with blame(source):
            scan = files.read()
            require_usable(scan.gradients)
            mask, labels = self._mask(scan), self._labels(scan, atlas, source)
            coverage = measure_coverage(mask, labels, self._share_in_view(scan, atlas))
            with blame(files.directions):
                coherence = check_gradients(scan, mask.data > 0, files.table_axes())
            connectome = measure_connectome(
                scan,
                mask,
                labels,
                len(atlas.regions),
                method=inputs.method,
                streamlines=inputs.streamlines,
                seed=inputs.seed,
                threads=inputs.num_threads,
                keep=partial(write_tractogram, tractogram) if tractogram else None,
            )
        about = {
            "Atlas": atlas.name,
            "Seed": inputs.seed,
            "Shells": [round(scan.gradients.bvals[one].mean()) for one in scan.gradients.shells],
            "GradientDirections": scan.gradients.distinct,
            "GradientCoherence": round(coherence, 2),
            **inputs.metadata,
        }
        images = self._write_images(start, mask, labels, atlas)
        tables = results.write_connectome(start, connectome, coverage, atlas.regions, about)
        self._results.update(labels=images[-1], lengths=tables[-3], counts=tables[-1])
        if tractogram:
            about |= {"Description": "Streamlines in world mm."} | connectome.settings
            images += [write_json(naming.sidecar(tractogram), about | results.SOFTWARE), tractogram]
            self._results["tractogram"] = tractogram
        slices = cut_slices(Volume(scan.mean(scan.gradients.b0), scan.affine), labels)
        self._results["files"] = [
            records.write_snapshot(start, records.SLICES, slices),
            *images,
            *tables,
        ]
        return runtime

    def _write_images(self, start: Path, mask: Volume, labels: Volume, atlas: Atlas) -> list[Path]:
        of_mask = {"Description": "Where streamlines may run.", "Type": "Brain"}
        of_labels = {"Description": "The regions on the scan's own grid."}
        of_labels |= sidecar_of(Path(self.inputs.labels)) if self.inputs.labels else {}
        images = {
            naming.brain_mask(start): (mask, of_mask | results.SOFTWARE),
            naming.labels(start, atlas.name): (labels, of_labels | results.SOFTWARE),
        }
        return [
            path for name in images for path in write_volume(start.parent / name, *images[name])
        ]

    def _mask(self, scan: "DiffusionScan") -> Volume:
        from f2s_pipeline.dwi.mask import mask_brain

        if not self.inputs.mask:
            return Volume(mask_brain(scan).astype(np.uint8), scan.affine)
        mask = grids.resample(read_volume(Path(self.inputs.mask)), scan.shape, scan.affine)
        return Volume((mask > 0.5).astype(np.uint8), scan.affine)

    def _labels(self, scan: "DiffusionScan", atlas: Atlas, source: Path) -> Volume:
        labels, count = atlas.labels, len(atlas.regions)
        if self.inputs.labels:
            labels = read_volume(Path(self.inputs.labels))
            if not np.isin(labels.data, range(count + 1)).all():
                raise InputError(f"must hold the labels 0 to {count} only", self.inputs.labels)
        elif naming.entities(source).get("space") not in SPACES:
            raise InputError("is not named as being in an adult MNI152 space, so it needs labels")
        placed = grids.resample(labels, scan.shape, scan.affine)
        return Volume(placed.astype(atlas.labels.data.dtype), scan.affine)

    def _share_in_view(self, scan: "DiffusionScan", atlas: Atlas) -> np.ndarray:
        """Labels that come without their registration are taken to be whole."""
        count, affine = len(atlas.regions), scan.affine
        if self.inputs.registration:
            from f2s_pipeline.registration.routes import Registration

            affine = Registration.load(Path(self.inputs.registration)).warp.affine @ affine
        elif self.inputs.labels:
            return np.ones(count)
        return grids.share_in_view(atlas.labels, count, scan.shape, affine)
