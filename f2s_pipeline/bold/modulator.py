"""The paper's non-parametric modulator (section 2.2.1): each region's mean in each volume.

The paper resamples every volume to the atlas. Here the labels move to the scan's grid once, and
the file streams past them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from f2s_pipeline import limits
from f2s_pipeline.atlas import grids
from f2s_pipeline.atlas.packaged import CSF, WHITE_MATTER, Atlas, load_tissues
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import Series, Volume

if TYPE_CHECKING:
    from f2s_pipeline.registration.transforms import Warp

_SAMPLED_VOXELS = 1500
_TISSUES = CSF + 1  # with 0 for outside the template's brain


@dataclass(frozen=True)
class Signals:
    """What one pass over a run yields. Time is the first axis."""

    regions: np.ndarray  # (volumes, regions); NaN where too little of the region is covered
    coverage: np.ndarray  # (regions,)
    tissues: dict[str, np.ndarray]  # mean signals, under fMRIPrep's names
    brain_voxels: np.ndarray  # a sample of the brain, for DVARS
    noise_voxels: np.ndarray  # a sample of white matter and CSF, for CompCor
    labels: Volume  # on the run's grid


def extract_signals(
    bold: Series, atlas: Atlas, mask: Volume | None = None, warp: "Warp | None" = None
) -> Signals:
    """Average the finite voxels inside `mask`; with no mask, those that are ever non-zero.

    A run that is not in the template's space needs the `warp` that leads there.
    """
    count, tissues = len(atlas.regions), load_tissues()
    grid = bold.shape, bold.affine
    grid_in_template = (bold.shape, warp.affine @ bold.affine) if warp else grid
    template_voxel = grids.nearest_voxels(tissues, *grid_in_template).ravel("F")
    if warp:
        labels, tissue = (warp.pull(image, *grid).ravel("F") for image in (atlas.labels, tissues))
    else:
        labels = grids.resample(atlas.labels, *grid).ravel("F")
        tissue = np.append(tissues.data, 0)[template_voxel]
    # A group is one tissue in one region, as an atlas may label white matter or the ventricles.
    group = (labels.astype(np.int32) * _TISSUES + tissue).astype(np.int16)
    if mask is None:
        usable = (labels > 0) | (tissue > 0)
    else:
        usable = np.nan_to_num(grids.resample(mask, *grid)).ravel("F") > 0.5
    in_view = grids.share_in_view(atlas.labels, count, *grid_in_template)

    def coverage(voxels: np.ndarray) -> np.ndarray:
        covered, whole = (np.bincount(x, minlength=count + 1)[1:] for x in (labels[voxels], labels))
        return in_view * covered / whole.clip(min=1)

    _require_overlap(coverage(usable), "lie inside its field of view and mask", bold, atlas)
    while True:
        voxels = np.flatnonzero(usable)
        voxels = voxels[np.argsort(group[voxels], kind="stable")]
        brain = _sample(template_voxel[voxels], np.ones(len(voxels), bool))
        noise = _sample(template_voxel[voxels], tissue[voxels] >= WHITE_MATTER)
        sums, sampled, low, high = _accumulate(bold, voxels, group[voxels], np.r_[brain, noise])
        finite = np.isfinite(low) & np.isfinite(high)
        varies = finite & (high > low)
        covered = coverage(voxels[varies])
        _require_overlap(covered, "hold a signal that is finite and varies", bold, atlas)
        if finite.all():
            break
        usable[voxels[~finite]] = False  # rare, so it may cost a second pass

    counted = voxels if mask is not None else voxels[(low != 0) | (high != 0)]
    sizes = np.bincount(group[counted], minlength=(count + 1) * _TISSUES).reshape(-1, _TISSUES)
    sums = np.pad(sums, [(0, 0), (0, sizes.size - sums.shape[1])]).reshape(-1, *sizes.shape)
    means = sums[:, 1:].sum(axis=2) / sizes[1:].sum(axis=1).clip(min=1)
    named = {"global_signal": list(range(_TISSUES)), "white_matter": [WHITE_MATTER], "csf": [CSF]}
    return Signals(
        regions=np.where(covered >= limits.MIN_COVERAGE, means, np.nan),
        coverage=covered,
        tissues={
            name: sums[..., kinds].sum(axis=(1, 2)) / sizes[:, kinds].sum()
            for name, kinds in named.items()
            if sizes[:, kinds].any()
        },
        brain_voxels=sampled[:, : len(brain)][:, varies[brain]],
        noise_voxels=sampled[:, len(brain) :][:, varies[noise]],
        labels=Volume(labels.reshape(bold.shape, order="F"), bold.affine),
    )


def _accumulate(
    bold: Series, voxels: np.ndarray, groups: np.ndarray, sample: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One pass: the sums of sorted `groups`, the sampled series, and each voxel's range."""
    present, starts = np.unique(groups, return_index=True)
    sums = np.zeros((bold.length, present[-1] + 1))
    sampled = np.empty((bold.length, len(sample)), np.float32)
    low, high = np.full(len(voxels), np.inf), np.full(len(voxels), -np.inf)
    with np.errstate(invalid="ignore", over="ignore"):
        for index, values in enumerate(bold.stream(voxels)):
            sums[index, present] = np.add.reduceat(values, starts)
            sampled[index] = values[sample]
            np.minimum(low, values, out=low)
            np.maximum(high, values, out=high)
    return sums, sampled, low, high


def _sample(template_voxel: np.ndarray, eligible: np.ndarray) -> np.ndarray:
    """A scattered subset, chosen by place in the template so that storage order cannot matter."""
    scattered = template_voxel * 0.6180339887498949 % 1
    share = _SAMPLED_VOXELS / max(eligible.sum(), 1)
    return np.flatnonzero(eligible & (template_voxel >= 0) & (scattered < share))


def _require_overlap(coverage: np.ndarray, condition: str, bold: Series, atlas: Atlas) -> None:
    covered = coverage >= limits.MIN_COVERAGE
    if covered.mean() < limits.MIN_COVERAGE:
        raise InputError(
            f"too little overlap with the {atlas.name} atlas, which is in adult MNI152 space: "
            f"only {covered.sum()} of {len(covered)} regions {condition}",
            bold.path,
        )
