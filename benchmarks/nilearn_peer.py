"""The usual nilearn script: extract, denoise and correlate. It predicts nothing.

Usage: python nilearn_peer.py ATLAS OUTPUT_DIR BOLD...
"""

import sys
from pathlib import Path

import numpy as np
from nilearn.interfaces.fmriprep import load_confounds_strategy
from nilearn.maskers import NiftiLabelsMasker

atlas, output_dir, *runs = sys.argv[1:]
for bold in runs:
    confounds, sample_mask = load_confounds_strategy(bold, denoise_strategy="simple")
    masker = NiftiLabelsMasker(atlas, mask_img=bold.replace("preproc_bold", "brain_mask"))
    series = masker.fit_transform(bold, confounds=confounds, sample_mask=sample_mask)
    np.savetxt(Path(output_dir, f"{Path(bold).name}.tsv"), np.corrcoef(series.T), delimiter="\t")
