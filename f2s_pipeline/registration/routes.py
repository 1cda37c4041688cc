"""The routes to the template: from a T1w, from a scan through its T1w, and from a scan directly.

Each returns a checked result or raises InputError.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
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
_EPI_CONTRAST = np.array([1, 0.75, 1.3])  # grey matter, white matter, CSF; it serves a b0 too
_STARTS, _ATTEMPTS = 10, 3  # per search: poses that get a quick climb, and then a full one
_SAME_POSE_MM = 10
_EXTENT_MM = (40, 1000)
_HEAD = "Check that it shows an adult's head, and that its header has the right orientation"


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
    fit = _fit_template(template.t1w, image, f"{_HEAD} and that it is T1-weighted")
    warp = warp_to_template(image, fit.transform, template)
    return Registration(image, warp, "affine and SyN", fit.peak)


def register_scan(reference: Volume, t1w: Registration | None = None) -> Registration:
    """Register an EPI or b0 volume: rigidly to the person's T1w, or else to the template."""
    template, image = load_template(), _prepare(reference)
    epi_like = template.with_contrast(_EPI_CONTRAST)
    if t1w is None:
        # An EPI has too little anatomy for SyN, which placed the labels worse than the affine did.
        fit = _fit_template(epi_like, image, _HEAD)
        return Registration(image, Warp(np.linalg.inv(fit.transform)), "affine", fit.peak)

    head, grid = t1w.image
    brain = Volume(t1w.warp.pull(template.brain, head.shape, grid), grid)
    mask, interior = volumes.grow(brain, _MARGIN_MM), volumes.grow(brain, -checks.INTERIOR_MM)
    coarse, fine, judge = (
        Match(t1w.image, where, image, spacing, any_contrast=True)
        for where, spacing in ((mask, 6), (mask, 3), (interior, 3))
    )
    # The headers agree unless the head has moved far, or the T1w is from another session.
    searched = (pose @ t1w.warp.affine for pose in _rough_poses(epi_like, image))
    starts = chain([np.eye(4)], (nearest_rigid(start, fine.centre) for start in searched))
    attempts = (fine.improve(coarse.improve(start, RIGID), RIGID) for start in starts)
    fit = checks.first_sound(judge, attempts, "the T1w", "Check that both show the same head")
    warp = t1w.warp.after(np.linalg.inv(fit.transform))
    return Registration(image, warp, f"rigid to the T1w, then {t1w.route}", fit.peak)


def _prepare(image: Volume) -> Volume:
    extent = voxel_sizes(image.affine) * image.data.shape
    if extent.min() < _EXTENT_MM[0] or extent.max() > _EXTENT_MM[1] or min(image.data.shape) < 4:
        size = " × ".join(f"{side:.0f}" for side in extent)
        raise InputError(f"cannot be registered: a view of {size} mm is not that of a whole head")
    data, affine = volumes.shrink(image, _VOXEL_MM)
    if not data.max() > max(data.min(), 0):
        raise InputError("cannot be registered: it is blank")
    return Volume(data / data.max(), affine)


def _fit_template(contrast: Volume, image: Volume, advice: str) -> checks.Fit:
    brain = load_template().brain
    coarse, fine = (Match(contrast, volumes.grow(brain, _MARGIN_MM), image, mm) for mm in (8, 4))
    attempts = (
        fine.improve(coarse.improve(pose, AFFINE), AFFINE) for pose in _rough_poses(contrast, image)
    )
    judge = Match(contrast, volumes.grow(brain, -checks.INTERIOR_MM), image, 4)
    return checks.first_sound(judge, attempts, "the template", advice)


def _rough_poses(contrast: Volume, image: Volume) -> Iterator[np.ndarray]:
    """Distinct transforms from the template to the image, the most promising first."""
    mask = volumes.grow(load_template().brain, _MARGIN_MM)
    match = Match(contrast, mask, image, 8)
    for turns in (search.USUAL_TURNS, search.RARE_TURNS):
        starts = search.likely_poses(contrast, mask, image, turns, _STARTS)
        poses = [match.improve(start, SIMILARITY, iterations=20) for start in starts]
        distinct: list[np.ndarray] = []
        for pose in sorted(poses, key=match.score, reverse=True):
            if all(largest_gap(pose, other, match.points) > _SAME_POSE_MM for other in distinct):
                distinct.append(pose)
        yield from distinct[:_ATTEMPTS]
