"""Where AAL90's regions are, for drawing them."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from nibabel.affines import apply_affine, from_matvec

from f2s_pipeline.atlas import grids
from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.io.images import Volume

# By label. The insula and the cingulate count as limbic, and the paracentral lobule as frontal.
LOBES = {
    "Frontal": [*range(1, 29), 69, 70],
    "Limbic": range(29, 43),
    "Subcortical": range(71, 79),
    "Temporal": range(79, 91),
    "Parietal": range(57, 69),
    "Occipital": range(43, 57),
}
HEMISPHERES = {"Left": "_L", "Right": "_R"}
_PIXELS, _PIXEL_MM = 104, 2.0
# Which world axis each slice cuts, and how far in mm from the labels' centre.
_CUTS = ((2, -28), (2, -6), (2, 14), (2, 36), (1, 0), (0, -8))


def blocks(regions: Sequence[str]) -> dict[tuple[str, str], list[int]]:
    """The positions in `regions` of each hemisphere's lobes; nothing if it is not AAL90."""
    if tuple(regions) != (names := load_aal90().regions):
        return {}
    return {
        (side, lobe): [label - 1 for label in labels if names[label - 1].endswith(ending)]
        for side, ending in HEMISPHERES.items()
        for lobe, labels in LOBES.items()
    }


@cache
def centres() -> np.ndarray:
    """Each region's centre in world mm: (90, 3)."""
    labels = load_aal90().labels
    voxels = np.nonzero(labels.data)
    region = labels.data[voxels] - 1
    means = [np.bincount(region, axis) / np.bincount(region) for axis in voxels]
    return apply_affine(labels.affine, np.transpose(means))


def cut_slices(image: Volume, labels: Volume) -> dict[str, np.ndarray]:
    """Four axial slices, a coronal and a sagittal one, on world axes: (6, pixels, pixels) each."""
    centre = apply_affine(labels.affine, np.argwhere(labels.data).mean(axis=0))
    slices: dict[str, list[np.ndarray]] = {"image": [], "labels": []}
    for axis, offset in _CUTS:
        shape = tuple(1 if index == axis else _PIXELS for index in range(3))
        corner = centre + np.where(np.arange(3) == axis, offset, -_PIXELS * _PIXEL_MM / 2)
        affine = from_matvec(_PIXEL_MM * np.eye(3), corner)
        for name, volume in (("image", image), ("labels", labels)):
            slices[name].append(grids.resample(volume, shape, affine).squeeze(axis))
    return {"image": np.array(slices["image"], np.float32), "labels": np.array(slices["labels"])}
