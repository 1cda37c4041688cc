"""An output folder for people who exist only as series and connectomes, to try the group level."""

from pathlib import Path

import numpy as np

from f2s_pipeline import naming
from f2s_pipeline.cohort import Person
from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.io import records, results
from f2s_pipeline.io.files import Metadata
from f2s_pipeline.model.predictor import Predictor

_TRACKING = {
    "TrackingMethod": "unknown",
    "Streamlines": 0,
    "AssignedShare": 1.0,
    "MissingRegions": [],
}


def write_results(
    output_dir: Path, person: Person, predictor: Predictor, *, fmri: bool = True, dwi: bool = True
) -> None:
    """Lay a person out as the participant level would, with a real prediction from their series."""
    regions, atlas = predictor.model.card.regions, str(predictor.model.card.atlas)
    if dwi:
        path = output_dir / person.id / "dwi" / f"{person.id}_atlas-{atlas}_{naming.EMPIRICAL}"
        results.write_matrix(path, to_matrix(person.shares), regions, _TRACKING)
        records.write_status(output_dir, f"{person.id}_dwi", atlas, records.DONE, "")
    for number, scan in enumerate(person.scans if fmri else (), 1):
        assert scan.series is not None
        run = f"{person.id}_task-rest_run-{number}"
        start = output_dir / person.id / "func" / f"{run}_atlas-{atlas}"
        about: Metadata = {
            "DenoiseStrategy": "none",
            "ConfoundsSource": "none",
            "CensoredVolumes": [],
        }
        about |= {"NumberOfVolumes": len(scan.series), "RepetitionTime": None}
        results.write_coverage(start, np.ones(len(regions)), regions, about)
        results.write_fc(start, scan.fc, regions, about)
        series = results.write_series(start, scan.series, regions, about)[-1]
        snapshot, *_ = predictor.predict_file(
            series, start.parent, samples=1, seed=0, snapshot=True
        )
        records.write_status(output_dir, f"{run}_bold", atlas, records.DONE, "")
        snapshot.replace(output_dir / naming.record(snapshot.name))
