"""A simulated raw diffusion run, in which the head moves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from nibabel.affines import apply_affine

from f2s_pipeline.dwi.gradients import Gradients
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration.motion import undo_motion
from f2s_pipeline.simulation.diffusion import Bundle, simulate_scan
from f2s_pipeline.simulation.heads import Head

_B0, _FLUID = (1000, 750, 1800, 150), (0, 0, 1, 0)  # grey matter, white matter, CSF and scalp


def simulate_raw_scan(
    head: Head,
    bundles: Sequence[Bundle],
    gradients: Gradients,
    moves: np.ndarray,
    random: np.random.Generator,
) -> DiffusionScan:
    """`bundles` are in the template's world. `moves`, (volumes, 4, 4), move the head."""
    grid, to_scanner = head.grid(4, (180, 216, 164)), np.linalg.inv(head.warp.affine)
    own = [replace(bundle, course=apply_affine(to_scanner, bundle.course)) for bundle in bundles]
    felt = [move[:3, :3].T @ axis for move, axis in zip(moves, gradients.directions, strict=True)]
    b0, fluid = head.scan(_B0, *grid), head.scan(_FLUID, *grid).data
    still = simulate_scan(own, b0, replace(gradients, directions=np.array(felt)), random, 60, fluid)
    moved = [
        undo_motion(Volume(still.data[..., index], b0.affine), np.linalg.inv(move))
        for index, move in enumerate(moves)
    ]
    return DiffusionScan(np.abs(np.stack(moved, axis=-1)), b0.affine, gradients)
