"""From a BOLD image to denoised region series."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from nipype.interfaces.base import File, SimpleInterface, traits

from f2s_pipeline import naming
from f2s_pipeline.atlas.layout import cut_slices
from f2s_pipeline.atlas.packaged import Atlas
from f2s_pipeline.bold import denoise
from f2s_pipeline.bold.image_confounds import estimate_confounds
from f2s_pipeline.bold.modulator import Signals, extract_signals
from f2s_pipeline.bold.strategies import DEFAULT_STRATEGY, STRATEGIES
from f2s_pipeline.connectivity import correlate
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io import records, results
from f2s_pipeline.io.confounds import ConfoundsFile, read_design
from f2s_pipeline.io.images import BoldImage, Series, Volume, read_volume
from f2s_pipeline.io.tables import Numbers, read_numbers, write_numbers
from f2s_workflows.interfaces.base import (
    AtlasInputs,
    Inputs,
    Outputs,
    given,
    read_atlas,
    sidecar_of,
)


class _ExtractInputs(AtlasInputs):
    bold = File(exists=True, mandatory=True, desc="preprocessed BOLD in an adult MNI152 space")
    mask = File(exists=True, desc="brain mask; without one, the voxels that are ever non-zero")
    repetition_time = traits.Float(desc="in seconds; CompCor needs it")


class _ExtractOutputs(Outputs):
    series = File(exists=True, desc="plain region means")
    coverage = File(exists=True)
    image_confounds = File(exists=True, desc="tissue signals and the like, from the image")


class ExtractSeries(SimpleInterface):
    """The paper's non-parametric modulator: region means, streamed from the image."""

    input_spec: type[Inputs] = _ExtractInputs
    output_spec = _ExtractOutputs

    def _run_interface(self, runtime: Any) -> Any:
        bold, atlas = Path(self.inputs.bold), read_atlas(self.inputs)
        image, signals, masked = self._extract(atlas)
        confounds = estimate_confounds(signals, given(self.inputs.repetition_time))

        start = Path(runtime.cwd, naming.prefix(bold, atlas.name))
        about = {"Sources": [str(bold)], "Atlas": atlas.name, "BrainMask": masked}
        coverage = results.write_coverage(start, signals.coverage, atlas.regions, about)
        series = results.write_series(start, signals.regions, atlas.regions, about)
        estimated = write_numbers(
            Path(runtime.cwd, "image_confounds.tsv"),
            Numbers(np.column_stack(list(confounds.values())), tuple(confounds)),
            {name: {"Mask": "combined"} for name in confounds if "comp_cor" in name},
            digits=10,
        )
        first = next(image.stream(np.arange(signals.labels.data.size))).reshape(
            image.shape, order="F"
        )
        slices = records.write_snapshot(
            start, records.SLICES, cut_slices(Volume(first, image.affine), signals.labels)
        )
        self._results.update(
            series=series[-1],
            coverage=coverage[-1],
            image_confounds=estimated[-1],
            files=[slices, *coverage],
        )
        return runtime

    def _extract(self, atlas: Atlas) -> tuple[Series, Signals, bool]:
        """The run, its signals, and whether a brain mask was used."""
        bold, mask = BoldImage(Path(self.inputs.bold)), given(self.inputs.mask)
        return (
            bold,
            extract_signals(bold, atlas, mask and read_volume(Path(mask))),
            mask is not None,
        )


class _DenoiseInputs(Inputs):
    series = File(exists=True, mandatory=True, desc="a table with a named column per region")
    strategy = traits.Enum(DEFAULT_STRATEGY, list(STRATEGIES), usedefault=True)
    repetition_time = traits.Float(desc="in seconds; every strategy but none needs it")
    confounds = File(exists=True, desc="fMRIPrep's table")
    confounds_sidecar = File(desc="that table's JSON, so that the cache notices a change in it")
    image_confounds = File(exists=True, desc="from ExtractSeries; used if there are no confounds")


class _DenoiseOutputs(Outputs):
    series = File(exists=True, desc="denoised series, without the censored volumes")
    fc = File(exists=True, desc="their Pearson correlations")


class Denoise(SimpleInterface):
    """Regress a strategy's confounds out of region series, and correlate them."""

    input_spec, output_spec = _DenoiseInputs, _DenoiseOutputs

    def _run_interface(self, runtime: Any) -> Any:
        path, repetition_time = Path(self.inputs.series), given(self.inputs.repetition_time)
        table, about = read_numbers(path), sidecar_of(path)
        if not table.columns:
            raise InputError("has no header with the regions' names", path)
        with blame(about.get("Sources", [path])[0]):
            design, origin = self._design(len(table.values))
            series = denoise.clean(table.values, design, repetition_time)
        about |= {
            "DenoiseStrategy": self.inputs.strategy,
            "ConfoundsSource": origin,
            "Confounds": list(design.regressors),
            "CensoredBy": list(design.censored_by),
            "CensoredVolumes": np.flatnonzero(~design.keep).tolist(),
            "NumberOfVolumes": len(series),
            "RepetitionTime": repetition_time,
        }
        start = Path(runtime.cwd, naming.prefix(path, about.get("Atlas")))
        cleaned = results.write_series(start, series, table.columns, about)
        fc = results.write_fc(start, correlate(series), table.columns, about)
        motion = records.write_snapshot(start, records.MOTION, self._traces(len(table.values)))
        self._results.update(series=cleaned[-1], fc=fc[-1], files=[motion, *cleaned, *fc])
        return runtime

    def _traces(self, volumes: int) -> dict[str, np.ndarray]:
        """For the report. A table that the strategy does not need must not fail the run."""
        traces: dict[str, np.ndarray] = {}
        for path in filter(None, (self.inputs.image_confounds, self.inputs.confounds)):
            with suppress(InputError):
                table = ConfoundsFile(Path(path), volumes)
                traces |= {name: table[name] for name in denoise.SCRUB_THRESHOLDS if name in table}
        return traces

    def _design(self, volumes: int) -> tuple[denoise.Design, str]:
        inputs, table = self.inputs, given(self.inputs.confounds)
        estimated = None if table else given(inputs.image_confounds)
        design = read_design(
            inputs.strategy,
            volumes,
            given(inputs.repetition_time),
            table and Path(table),
            estimated and ConfoundsFile(Path(estimated), volumes),
        )
        if not design.regressors:
            return design, "none"
        no_file = "the image, as the run has no confounds file; motion was not regressed out"
        return design, "the run's confounds file" if table else no_file
