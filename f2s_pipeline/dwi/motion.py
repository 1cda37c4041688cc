"""Undo head motion within and between a session's diffusion runs."""

import numpy as np
from nibabel.affines import apply_affine
from scipy.special import eval_legendre

from f2s_pipeline.dwi.gradients import Gradients
from f2s_pipeline.dwi.mask import mask_brain
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import checks, volumes
from f2s_pipeline.registration.linear import Match
from f2s_pipeline.registration.motion import Realigner, undo_motion
from f2s_pipeline.registration.transforms import RIGID

_VOXEL_MM, _MARGIN_MM = 4, 3
# A volume is aligned first to the others' mean, then to what they predict for its own direction by
# a Gaussian process, as in FSL's eddy. These are that process's variances, relative to its mean's.
_ANISOTROPY, _NOISE = (0, 0.1), 0.02


class Target:
    """Where the head is in one run's b0 volumes, and that run's grid. Runs are brought to it."""

    def __init__(self, scan: DiffusionScan) -> None:
        b0 = np.flatnonzero(scan.gradients.b0)
        moves = _realign_alike(scan, b0)
        self.b0 = Volume(_realigned_mean(scan, b0, moves), scan.affine)
        self._brain = volumes.grow(Volume(mask_brain(scan), scan.affine), _MARGIN_MM)
        self._scan, self._b0_moves = scan, moves

    def locate(self, scan: DiffusionScan) -> np.ndarray:
        """(volumes, 4, 4): from the target's world to where each volume has the same tissue."""
        moves, b0 = np.empty((len(scan.gradients.bvals), 4, 4)), np.flatnonzero(scan.gradients.b0)
        groups, place = [b0] * bool(b0.size) + scan.gradients.shells, None
        if scan is self._scan:
            moves[groups.pop(0)], place = self._b0_moves, np.eye(4)
        for group in groups:
            within = _realign_alike(scan, group)
            fit = self._match(Volume(_realigned_mean(scan, group, within), scan.affine), place)
            if not fit.fault:
                place = fit.transform
            elif place is None:  # a shell too noisy to match stays with the one before it
                raise InputError(f"cannot be aligned with the session's other runs: {fit.fault}")
            moves[group] = within @ place
        return moves

    def resample(self, scan: DiffusionScan, moves: np.ndarray) -> DiffusionScan:
        """The scan on the target's grid, with its gradients turned as the head was."""
        head = volumes.grow(Volume(self._brain, self.b0.affine), 2 * _MARGIN_MM)
        to_scan = np.linalg.inv(scan.affine)
        points = apply_affine(self.b0.affine, np.argwhere(head))
        seen = volumes.in_view(apply_affine(to_scan @ moves.mean(axis=0), points), scan.shape)
        head[head], voxels = seen, apply_affine(to_scan, points[seen])
        data = np.zeros((*head.shape, len(moves)), np.float32)
        for index, move in enumerate(moves):
            values = undo_motion(Volume(scan.data[..., index], scan.affine), move, voxels)
            data[head, index] = values.clip(min=0)
        directions = np.einsum("vi,vij->vj", scan.gradients.directions, moves[:, :3, :3])
        return DiffusionScan(data, self.b0.affine, Gradients(scan.gradients.bvals, directions))

    def _match(self, image: Volume, start: np.ndarray | None) -> checks.Fit:
        coarse, fine = (Match(self.b0, self._brain, image, mm, any_contrast=True) for mm in (6, 3))
        rough = coarse.improve(np.eye(4) if start is None else start, RIGID)
        return checks.judge(fine, fine.improve(rough, RIGID))


def _realign_alike(scan: DiffusionScan, group: np.ndarray) -> np.ndarray:
    """The transforms from the mean of one shell's volumes, or of the b0s, to each of them."""
    moves = np.tile(np.eye(4), (len(group), 1, 1))
    if len(group) == 1:
        return moves
    small = [volumes.shrink(Volume(scan.data[..., v], scan.affine), _VOXEL_MM) for v in group]
    aligned, axes = np.array([image.data for image in small]), scan.gradients.directions[group]
    for anisotropy in _ANISOTROPY:
        kernel = 1 + anisotropy * eval_legendre(2, axes @ axes.T)
        precision = np.linalg.inv(kernel + _NOISE * np.eye(len(group)))
        leave_one_out = (np.eye(len(group)) - precision / np.diag(precision)[:, None]).astype("f4")
        for index, image in enumerate(small):
            expected = Volume(np.tensordot(leave_one_out[index], aligned, 1), image.affine)
            try:
                moves[index] = Realigner(expected).locate(image.data, moves[index])
            except InputError as error:
                raise InputError(f"volume {group[index] + 1} {error.cause}") from error
            aligned[index] = undo_motion(image, moves[index])
    return moves


def _realigned_mean(scan: DiffusionScan, group: np.ndarray, moves: np.ndarray) -> np.ndarray:
    total = np.zeros(scan.shape, np.float32)
    for index, move in zip(group, moves, strict=True):
        image = Volume(scan.data[..., index], scan.affine)
        total += volumes.interpolate(image, scan.shape, move @ scan.affine)
    return total / len(group)
