"""From a session's raw diffusion runs to one realigned scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from f2s_pipeline.dwi.coherence import check_gradients
from f2s_pipeline.dwi.gradients import SHELL_WIDTH, Gradients, join_gradients, require_usable
from f2s_pipeline.dwi.mask import mask_brain
from f2s_pipeline.dwi.motion import Target
from f2s_pipeline.dwi.scan import DiffusionScan
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.io.diffusion import DiffusionFiles
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration.transforms import largest_gap
from f2s_pipeline.registration.volumes import world_points


@dataclass(frozen=True)
class Session:
    scan: DiffusionScan  # zero away from the brain
    b0: Volume  # the whole head
    mask: np.ndarray
    moves: np.ndarray  # (volumes, 4, 4): the motion that was undone

    @property
    def largest_motion(self) -> float:
        """How far, in mm, any part of the brain was from where the b0 has it."""
        brain = world_points(Volume(self.mask, self.scan.affine))[::50]
        return max(largest_gap(move, np.eye(4), brain) for move in self.moves)


def join_runs(runs: Sequence[DiffusionFiles]) -> Session:
    """Bring the runs to the grid and the brightness of the longest, and check each one's table."""
    tables = {run: run.read_gradients() for run in runs}
    with blame(runs[0].image):
        require_usable(join_gradients(list(tables.values())))
    runs = sorted(runs, key=lambda run: (not _has_both(tables[run]), -len(tables[run].b0)))
    if not _has_both(tables[runs[0]]):
        raise InputError("no run of its session has both b0 and weighted volumes", runs[0].image)

    parts, moves, target = [], [], None
    for run in runs:
        with blame(run.image):
            scan = run.read()
            target = target or Target(scan)
            moves.append(target.locate(scan))
            parts.append(target.resample(scan, moves[-1]))
    assert target is not None
    seen = np.all([part.data.any(axis=-1) for part in parts], axis=0)
    with blame(runs[0].image):
        mask = mask_brain(parts[0]) & seen
    for index, part in enumerate(parts[1:], 1):
        part.data[:] *= _gain(part, parts[:index], mask)
    gradients = join_gradients([part.gradients for part in parts])
    scan = DiffusionScan(np.concatenate([p.data for p in parts], -1), target.b0.affine, gradients)

    owner = np.repeat(range(len(runs)), list(map(len, moves)))
    for index, run in enumerate(runs):
        if tables[run].spans_space:
            with blame(run.directions):
                check_gradients(
                    scan.select((owner == index) | gradients.b0), mask, run.table_axes()
                )
    return Session(scan, target.b0, mask, np.concatenate(moves))


def _has_both(gradients: Gradients) -> bool:
    return bool(gradients.b0.any() and not gradients.b0.all())


def _gain(run: DiffusionScan, earlier: Sequence[DiffusionScan], mask: np.ndarray) -> float:
    """Scanners scale each run anew. Match its weakest shell, or b0, to the same in another run."""
    weakest = run.gradients.bvals.min()
    for other in earlier:
        ours, theirs = (abs(one.gradients.bvals - weakest) <= SHELL_WIDTH for one in (run, other))
        if theirs.any():
            return float(other.mean(theirs)[mask].mean() / run.mean(ours)[mask].mean())
    return 1  # a shell of its own gets a response of its own
