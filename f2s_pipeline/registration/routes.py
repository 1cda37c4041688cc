"""The routes to the template: from a T1w, from a scan through its T1w, and from a scan directly.

Each returns a checked result or raises InputError.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import Self

import numpy as np
from nibabel.affines import voxel_sizes

from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import checks, search, volumes
from f2s_pipeline.registration.linear import Match
from f2s_pipeline.registration.nonlinear import warp_to_template
from f2s_pipeline.registration.template import load_template
from f2s_pipeline.registration.transforms import (
    AFFINE,
    RIGID,
    SIMILARITY,
    Warp,
    largest_gap,
    nearest_rigid,
)

_VOXEL_MM = 2
_MARGIN_MM = 3  # takes in the brain's edge, but not the scalp
# Grey matter, white matter and CSF: in most EPI and in a b0; and when a short TR darkens the CSF.
_EPI_CONTRASTS = np.array([[1, 0.75, 1.3], [1, 1.1, 0.6]])
_STARTS, _ATTEMPTS = 10, 3  # per search: poses that get a quick climb, and then a full one
_SAME_POSE_MM = 10
_EXTENT_MM = (40, 1000)
_HEAD = "an adult's head, and that its header has the right orientation"


@dataclass(frozen=True)
class Registration:
    image: Volume  # what was registered, at about 2 mm
    warp: Warp
    route: str  # in words, for a sidecar
    peak: float  # the check's score

    def save(self, path: Path) -> Path:
        (data, grid), warp = self.image, self.warp
        np.savez(path, data, grid, warp.affine, warp.displacement, warp.grid, self.route, self.peak)
        return path

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            data, grid, *warp, route, peak = arrays.values()
        return cls(Volume(data, grid), Warp(*warp), str(route), float(peak))


def register_t1w(t1w: Volume) -> Registration:
    """Register a T1w, with its skull or without, by an affine and then SyN."""
    template, image = load_template(), _prepare(t1w)
    attempts = _affine_fits([template.t1w], image)
    fit = checks.first_sound(attempts, "the template", f"Check that it is a T1w of {_HEAD}")
    warp = warp_to_template(image, fit.transform, template)
    return Registration(image, warp, "affine and SyN", fit.peak)


def register_scan(reference: Volume, t1w: Registration | None = None) -> Registration:
    """Register an EPI or b0 volume: rigidly to the person's T1w, or else to the template."""
    image = _prepare(reference)
    contrasts = [load_template().with_contrast(brightness) for brightness in _EPI_CONTRASTS]
    if t1w is None:
        # An EPI has too little anatomy for SyN, which places the labels worse than the affine does.
        attempts = _affine_fits(contrasts, image)
        fit = checks.first_sound(attempts, "the template", f"Check that it shows {_HEAD}")
        return Registration(image, Warp(np.linalg.inv(fit.transform)), "affine", fit.peak)
    attempts = _rigid_fits(t1w, contrasts, image)
    fit = checks.first_sound(attempts, "the T1w", "Check that both show the same head")
    warp = t1w.warp.after(np.linalg.inv(fit.transform))
    return Registration(image, warp, f"rigid to the T1w, then {t1w.route}", fit.peak)


def _prepare(image: Volume) -> Volume:
    extent = voxel_sizes(image.affine) * image.data.shape
    if extent.min() < _EXTENT_MM[0] or extent.max() > _EXTENT_MM[1] or min(image.data.shape) < 4:
        size = " × ".join(f"{side:.0f}" for side in extent)
        raise InputError(f"cannot be registered: a view of {size} mm is not that of a whole head")
    data, affine = volumes.shrink(image, _VOXEL_MM)
    brightest = np.percentile(data, 99.99)  # a few hot voxels must not set the scale
    if not brightest > max(data.min(), 0):
        raise InputError("cannot be registered: it is blank")
    return Volume(data.clip(max=brightest) / brightest, affine)


def _affine_fits(contrasts: list[Volume], image: Volume) -> Iterator[checks.Fit]:
    """Attempts at the transform from the template to the image."""
    mask, interior = _template_masks()
    for contrast, pose in _rough_poses(contrasts, image):
        for spacing in (8, 4):
            pose = Match(contrast, mask, image, spacing).improve(pose, AFFINE)
        yield checks.judge(Match(contrast, interior, image, 4), pose)


def _rigid_fits(t1w: Registration, contrasts: list[Volume], image: Volume) -> Iterator[checks.Fit]:
    """Attempts at the transform from the T1w to the image."""
    head, grid = t1w.image
    mask, interior = _masks(Volume(t1w.warp.pull(load_template().brain, head.shape, grid), grid))
    coarse, fine, inner = (
        Match(t1w.image, where, image, spacing, any_contrast=True)
        for where, spacing in ((mask, 6), (mask, 3), (interior, 3))
    )
    # The headers agree unless the head has moved far, or the T1w is from another session.
    searched = (pose @ t1w.warp.affine for _, pose in _rough_poses(contrasts, image))
    for start in chain([np.eye(4)], searched):
        rough = coarse.improve(nearest_rigid(start, fine.centre), RIGID)
        yield checks.judge(inner, fine.improve(rough, RIGID), checks.LEAST_PEAK_WITH_T1W)


def _rough_poses(contrasts: list[Volume], image: Volume) -> Iterator[tuple[Volume, np.ndarray]]:
    """Distinct transforms from the template to the image, the most promising first."""
    mask, _ = _template_masks()
    for turns, contrast in product((search.USUAL_TURNS, search.RARE_TURNS), contrasts):
        match = Match(contrast, mask, image, 8)
        starts = search.likely_poses(contrast, mask, image, turns, _STARTS)
        poses = [match.improve(start, SIMILARITY, climbs=1) for start in starts]
        distinct: list[np.ndarray] = []
        for pose in sorted(poses, key=match.score, reverse=True):
            if all(largest_gap(pose, other, match.points) > _SAME_POSE_MM for other in distinct):
                distinct.append(pose)
        yield from ((contrast, pose) for pose in distinct[:_ATTEMPTS])


def _masks(brain: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Where to fit, and where to judge the fit."""
    return volumes.grow(brain, _MARGIN_MM), volumes.grow(brain, -checks.INTERIOR_MM)


@cache
def _template_masks() -> tuple[np.ndarray, np.ndarray]:
    return _masks(load_template().brain)
