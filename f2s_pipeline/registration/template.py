"""The ICBM152 2009a template at 2 mm, without its skull. data/NOTICE.md gives its terms."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from f2s_pipeline.io.images import Volume, read_volume

DATA = Path(__file__).parent / "data"
NAME = "MNI152NLin2009aSym"


@dataclass(frozen=True)
class Template:
    t1w: Volume
    brain: Volume  # boolean
    tissues: np.ndarray  # (x, y, z, 3): the shares of grey matter, white matter and CSF

    def with_contrast(self, brightness: np.ndarray) -> Volume:
        """The template as a scan would show it in which the three tissues are this bright."""
        return Volume(self.tissues @ np.float32(brightness), self.t1w.affine)


@cache
def load_template() -> Template:
    images = [
        read_volume(DATA / f"template_{name}.nii.gz")
        for name in ("T1w", "label-GM_probseg", "label-WM_probseg")
    ]
    t1w, grey, white = (image.data / np.float32(255) for image in images)
    brain, affine = ndimage.binary_fill_holes(t1w > 0.15), images[0].affine
    fluid = (ndimage.gaussian_filter(np.float32(brain), 0.5) - grey - white).clip(min=0)
    return Template(Volume(t1w, affine), Volume(brain, affine), np.stack([grey, white, fluid], -1))
