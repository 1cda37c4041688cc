"""Rebuild the packaged template: python scripts/build_template.py"""

import gzip

import nibabel as nib
import numpy as np
from nilearn import datasets
from scipy import ndimage

from f2s_pipeline.registration.template import DATA

SHAPE, CORNER = (85, 105, 87), (-84, -120, -80)  # the brain and a margin, at 2 mm


def main() -> None:
    affine = nib.affines.from_matvec(2 * np.eye(3), CORNER)
    for name, image in {
        "T1w": datasets.load_mni152_template(resolution=1),
        "label-GM_probseg": datasets.load_mni152_gm_template(resolution=1),
        "label-WM_probseg": datasets.load_mni152_wm_template(resolution=1),
    }.items():
        smooth = ndimage.gaussian_filter(image.get_fdata(), 0.6)
        values = ndimage.affine_transform(
            smooth, np.linalg.solve(image.affine, affine), output_shape=SHAPE, order=1
        )
        small = nib.Nifti1Image(np.rint(255 * values / values.max()).astype(np.uint8), affine)
        small.set_sform(affine, "mni")
        (DATA / f"template_{name}.nii.gz").write_bytes(gzip.compress(small.to_bytes(), mtime=0))


if __name__ == "__main__":
    main()
