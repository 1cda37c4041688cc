"""Register two real heads in seeded disguises, and try images that are not heads.

Usage: python benchmarks/registration.py MRICRON_TEMPLATES [--seeds FIRST COUNT]
The folder is share/mricron/templates of Debian's mricron-data; F2S_DATA names the real data.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from f2s_pipeline import limits
from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.bold.realign import realign
from f2s_pipeline.errors import InputError
from f2s_pipeline.evaluation.overlap import mean_dice
from f2s_pipeline.io.images import BoldImage, Volume, read_volume
from f2s_pipeline.registration import volumes
from f2s_pipeline.registration.routes import Registration, register_scan, register_t1w
from f2s_pipeline.registration.transforms import Warp, about

SHAPE = (125, 140, 190)  # of 2 mm voxels; the lowest third is for the neck
BRAIN_AT = np.array([125, 145, 260])


def misplace(centre: np.ndarray, random: np.random.Generator, scale: float = 1) -> np.ndarray:
    """A turn of 10 to 20° and a shift of 60 mm."""
    axis, direction = (v / np.linalg.norm(v) for v in random.normal(size=(2, 3)))
    turn = Rotation.from_rotvec(axis * random.uniform(10, 20), degrees=True).as_matrix()
    return about(centre, scale * turn, 60 * direction)


def disguise(head: Volume, labels: Volume, seed: int) -> tuple[Volume, np.ndarray]:
    """The head scaled, turned, moved, shaded and given a neck; and the way back to its world."""
    random = np.random.default_rng(seed)
    centre, shading = volumes.world_points(labels).mean(axis=0), random.normal(size=3)
    move = misplace(centre, random, random.uniform(0.8, 1.15))
    back, shading = np.linalg.inv(move), shading / np.linalg.norm(shading)
    grid = from_matvec(2 * np.eye(3), apply_affine(move, centre) - BRAIN_AT)
    data = volumes.interpolate(volumes.smooth(head, 0.6), SHAPE, back @ grid)

    bright = np.percentile(data[data > data.mean()], 60)
    x, y, z = (volumes.world_points(Volume(np.ones(SHAPE), back @ grid)) - centre).T
    neck = (x / 60) ** 2 + ((y + 10) / 60) ** 2 < 1
    shoulders = (z < -200) & (np.abs(y + 10) < 80)
    body = ((neck | shoulders) & (z < -85)).reshape(SHAPE)
    texture = ndimage.gaussian_filter(random.normal(size=SHAPE), 2)
    data = np.where(body & (data < bright / 4), bright * (1 + texture / texture.std() / 4), data)
    # A factor of 3 from one side of the brain to the other, and a bright centre.
    bias = np.log(3) * (shading @ [x, y, z]) / 150 + 0.4 * np.exp(-(x**2 + y**2 + z**2) / 60**2)
    data = data * np.exp(bias.clip(-1, 1)).reshape(SHAPE)
    return Volume(np.abs(data + random.normal(0, 0.02 * bright, SHAPE)), grid), back


def labels_on(truth: Volume, warp: Warp) -> np.ndarray:
    """Results are judged on the truth's own grid, so that it needs no resampling."""
    return warp.pull(load_aal90().labels, truth.data.shape, truth.affine)


def try_head(name: str, head: Volume, truth: Volume, seeds: range) -> Registration:
    plain = register_t1w(head)
    own = labels_on(truth, plain.warp)
    print(f"{name}, undisguised: Dice {mean_dice(own, truth.data):.3f} with the truth")
    for seed in seeds:
        image, back = disguise(head, truth, seed)
        found = register_t1w(image)
        labels = labels_on(truth, found.warp.after(np.linalg.inv(back)))
        print(
            f"{name}, seed {seed}: Dice {mean_dice(labels, truth.data):.3f} with the truth, "
            f"{mean_dice(labels, own):.3f} with the undisguised result; score {found.peak:.2f}",
            flush=True,
        )
    return plain


def try_epi(epi: Volume, truth: Volume, t1w: Registration, seeds: range) -> None:
    """The header is made wrong, as if the T1w came from another session."""
    for seed in seeds:
        move = misplace(volumes.world_points(truth).mean(axis=0), np.random.default_rng(seed))
        for anatomy in (t1w, None):
            found = register_scan(Volume(epi.data, move @ epi.affine), anatomy)
            dice = mean_dice(labels_on(truth, found.warp.after(move)), truth.data)
            print(f"EPI, seed {seed}, {found.route}: Dice {dice:.3f}; score {found.peak:.2f}")


def try_impostors(head: Volume, monkey: Volume) -> None:
    random, affine = np.random.default_rng(0), np.diag([2.0, 2, 2, 1])
    ball = (((np.indices((90, 110, 90)).T - (45, 55, 45)) / (34, 43, 32)) ** 2).sum(axis=-1).T < 1
    clouds = 1 + 20 * ndimage.gaussian_filter(random.normal(size=ball.shape), 3)
    for name, image in {
        "noise": Volume(random.random(ball.shape), affine),
        "a brain-sized phantom": Volume(ball + 0.03 * random.random(ball.shape), affine),
        "the same with texture": Volume(ball * clouds, affine),
        "a macaque's brain": monkey,
        "a head back to front": Volume(head.data[::-1, ::-1], head.affine),
        "a head upside down": Volume(head.data[::-1, :, ::-1], head.affine),
    }.items():
        for register in (register_t1w, register_scan):
            try:
                verdict = f"ACCEPTED with {register(image).peak:.2f}"
            except InputError as error:
                verdict = str(error).split(". ")[0]
            print(f"{name}, {register.__name__}: {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mricron", type=Path)
    parser.add_argument(
        "--seeds", type=int, nargs=2, default=(100, 10), help="trials for each head"
    )
    arguments = parser.parse_args()
    (first, count), data = arguments.seeds, Path(os.environ["F2S_DATA"])

    t1w = next(data.glob("images/studyforrest_t1_bold/*/anat/*_T1w.nii.gz"))
    head = volumes.shrink(read_volume(t1w, limits.MAX_ANATOMICAL_VOXELS), 1.3)
    truth = read_volume(data / "references/studyforrest_t1_bold/t1w2mm_aal90_labels.nii.gz")
    anatomy = try_head("studyforrest", head, truth, range(first, first + count))

    bold = BoldImage(next(data.glob("images/studyforrest_t1_bold/*/func/*_bold.nii.gz")))
    truth = read_volume(data / "references/studyforrest_t1_bold/bold_aal90_labels.nii.gz")
    epi = Volume(realign([bold]).reference, bold.affine)
    try_epi(epi, truth, anatomy, range(first, first + count))

    colin, aal = (read_volume(arguments.mricron / f"{name}.nii.gz") for name in ("ch2", "aal"))
    truth = Volume(np.where(aal.data <= 90, aal.data, 0), aal.affine)
    unmoved = mean_dice(labels_on(truth, Warp(np.eye(4))), truth.data)
    print(f"Colin27, by world coordinates alone: Dice {unmoved:.3f}")
    try_head("Colin27", colin, truth, range(first + count, first + 2 * count))
    try_impostors(head, read_volume(arguments.mricron / "inia19-t1-brain.nii.gz"))


if __name__ == "__main__":
    main()
