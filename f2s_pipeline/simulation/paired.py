"""A simulated cohort whose fMRI and diffusion scans follow from the same known bundles."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from f2s_pipeline.atlas.packaged import SPACES, Atlas, load_aal90, load_tissues
from f2s_pipeline.connectivity import to_edges
from f2s_pipeline.io.diffusion import write_scan
from f2s_pipeline.io.files import write_json
from f2s_pipeline.io.images import Volume
from f2s_pipeline.registration import volumes as images
from f2s_pipeline.simulation.dataset import NAME, region_centres, simulate_dataset
from f2s_pipeline.simulation.diffusion import Bundle, simulate_gradients, simulate_scan

_RADIUS_MM, _SPREAD = 6, 0.4
_SPAN_MM, _GAP_MM, _OVERSHOOT_MM, _CORE_MM = (50, 80), 16, 5, 8
_VOXEL_MM, _DIRECTIONS, _SNR = 6, 20, 60  # coarse, so that a whole cohort takes seconds


@dataclass(frozen=True)
class Truth:
    bundles: list[Bundle]
    strengths: np.ndarray  # (people, bundles): each one's cross-section over the typical one

    @property
    def edges(self) -> tuple[np.ndarray, ...]:
        """The bundles' rows and columns in a connectome."""
        return tuple(np.array([bundle.regions for bundle in self.bundles]).T - 1)


def simulate_paired_dataset(
    root: Path, *, people: int, with_dwi: int, volumes: int = 150, seed: int = 0
) -> Truth:
    """Write preprocessed fMRI of everyone, and preprocessed DWI of the first `with_dwi`."""
    random, atlas, tissues = np.random.default_rng(seed), load_aal90(), load_tissues()
    bundles = choose_bundles(atlas)
    truth = Truth(bundles, random.lognormal(0, _SPREAD, (people, len(bundles))))
    tracts = np.zeros((people, len(atlas.regions), len(atlas.regions)))
    rows, columns = truth.edges
    tracts[:, rows, columns] = truth.strengths
    simulate_dataset(
        root, people=people, volumes=volumes, voxel_mm=5, seed=seed, tracts=to_edges(tracts)
    )

    brain = images.shrink(Volume(1000.0 * (tissues.data > 0), tissues.affine), _VOXEL_MM)
    for number, strengths in enumerate(truth.strengths[:with_dwi], 1):
        own = [
            thickened(bundle, strength) for bundle, strength in zip(bundles, strengths, strict=True)
        ]
        start = root / f"sub-{number:02}/dwi/sub-{number:02}_space-{SPACES[0]}_desc-preproc_dwi"
        scan = simulate_scan(own, brain, simulate_gradients(directions=_DIRECTIONS), random, _SNR)
        write_scan(Path(f"{start}.nii.gz"), scan)
        write_json(Path(f"{start}.json"), {"Description": NAME, "SkullStripped": True})
    return truth


def choose_bundles(atlas: Atlas) -> list[Bundle]:
    """Straight bundles that stay clear of each other, between the centres of plump regions."""
    centres = apply_affine(atlas.labels.affine, region_centres(atlas))
    labelled = atlas.labels.data[atlas.labels.data > 0]
    cores = KDTree(images.world_points(atlas.labels)).query_ball_point(centres, _CORE_MM)
    plump = np.array([np.mean(labelled[core] == k) > 0.85 for k, core in enumerate(cores, 1)])
    spans = np.linalg.norm(centres[:, None] - centres, axis=-1)
    pairs = np.argwhere(np.triu(np.outer(plump, plump) & (spans == spans.clip(*_SPAN_MM))))
    bundles, taken = [], np.empty((0, 3))
    for one, other in sorted(pairs, key=lambda pair: spans[*pair]):
        course = np.linspace(centres[one], centres[other], 100)
        if KDTree(taken).query(course)[0].min() > _GAP_MM:
            bundles.append(Bundle((one + 1, other + 1), course, _RADIUS_MM))
            taken = np.vstack([taken, course])
    return bundles


def thickened(bundle: Bundle, strength: float) -> Bundle:
    """Streamlines run on through its rounded ends and a little farther, so it is cut short."""
    radius = bundle.radius * strength**0.5
    cut = round(len(bundle.course) * (radius + _OVERSHOOT_MM) / bundle.length)
    return replace(bundle, radius=radius, course=bundle.course[cut:-cut])
