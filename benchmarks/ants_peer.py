"""Motion correction, registration and region means with ANTsPy, for raw.py to time.

Usage: python benchmarks/ants_peer.py TEMPLATE ATLAS T1W BOLD OUTPUT_DIR
"""

import sys
from pathlib import Path

import ants
import numpy as np


def main() -> None:
    template, atlas, t1w, bold = map(ants.image_read, sys.argv[1:5])
    output = Path(sys.argv[5])
    realigned = ants.motion_correction(bold, type_of_transform="BOLDRigid")["motion_corrected"]
    mean = ants.get_average_of_timeseries(realigned)

    t1w = ants.n4_bias_field_correction(ants.resample_image(t1w, (2, 2, 2)))
    to_template = ants.registration(template, t1w, "SyN")
    to_t1w = ants.registration(t1w, mean, "Rigid")
    labels = ants.apply_transforms(
        mean,
        atlas,
        to_t1w["invtransforms"] + to_template["invtransforms"],
        interpolator="genericLabel",
        whichtoinvert=[True, True, False],
    )
    ants.image_write(labels, str(output / "labels.nii.gz"))
    values, regions = realigned.numpy(), labels.numpy()
    series = [values[regions == region].mean(axis=0) for region in range(1, 91)]
    np.savetxt(output / "series.tsv", np.transpose(series), delimiter="\t")


if __name__ == "__main__":
    main()
