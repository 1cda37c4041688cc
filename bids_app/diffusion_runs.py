"""Find a participant's diffusion scans, raw or as QSIPrep leaves them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from f2s_bids_app.discovery import Refusal, companion, require_in_place
from f2s_bids_app.indexing import IMAGES, Index, identity, inherited, is_raw, require_fetched
from f2s_bids_app.raw_runs import NO_T1W, Anatomy
from f2s_pipeline import naming
from f2s_pipeline.atlas.packaged import SPACES
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.files import Metadata, read_json

_JOINED = ("acq", "dir", "run", "part")  # raw runs that differ only in these are one scan
_VERSIONS = ("space", "cohort", "res", "desc", "part")
_OWN_SPACES = ("ACPC", "T1w", None)
_MIXED = (
    "runs of different phase directions were joined, though each is distorted in its own way; "
    "prefer QSIPrep's output, or choose one with --bids-filter-file"
)


@dataclass(frozen=True)
class Diffusion:
    """What gives one empirical connectome: a session's raw runs, or one preprocessed image."""

    images: list[Path]
    bvecs: list[Path]  # or, for a preprocessed image, its MRtrix table
    bvals: list[Path]
    mask: Path | None
    t1w: Path | None
    mixed_phases: bool = False

    @property
    def in_template(self) -> bool:
        return _space(self.images[0]) in SPACES

    @property
    def warnings(self) -> list[str]:
        return [NO_T1W] * (not self.t1w and not self.in_template) + [_MIXED] * self.mixed_phases

    @property
    def name(self) -> str:
        """The entities that the images share."""
        first, *others = (naming.prefix(image, None).split("_") for image in self.images)
        return "_".join(part for part in first if all(part in other for other in others))

    @property
    def files(self) -> list[Path]:
        return list(filter(None, (*self.images, *self.bvecs, *self.bvals, self.mask, self.t1w)))


class _PreprocessedAnatomy(Anatomy):
    @cached_property
    def images(self) -> list[Path]:
        index = Index(self.bids_dir, self.participant, "anat")
        found = index.magnitudes("T1w", (self.filters or {}) | {"desc": "preproc"})
        return [path for path in found if _space(path) in _OWN_SPACES]


def find_diffusion(
    bids_dir: Path, participant: str, filters: Metadata, t1w_filters: Metadata | None = None
) -> Iterator[Diffusion | Refusal]:
    """A session that has been preprocessed is not read raw as well."""
    index = Index(bids_dir, participant, "dwi")
    images = sorted(index.magnitudes("dwi", filters))
    masks = index.files(suffix="mask", desc="brain", extension=IMAGES)
    raw, preprocessed = (
        kind(bids_dir, participant, t1w_filters) for kind in (Anatomy, _PreprocessedAnatomy)
    )
    done, scans = {image.parent for image in images if not is_raw(image)}, defaultdict(list)
    for image in images:
        if not (is_raw(image) and image.parent in done):
            scans[identity(image, _JOINED if is_raw(image) else _VERSIONS)].append(image)
    for group in scans.values():
        try:
            for image in group:
                require_in_place(image, bids_dir)
            scan = _raw(group, raw) if is_raw(group[0]) else _derived(group, masks, preprocessed)
            require_fetched(scan.files)
            yield scan
        except InputError as error:
            yield Refusal(error, group)


def _raw(images: list[Path], anatomy: Anatomy) -> Diffusion:
    from f2s_pipeline.io.diffusion import has_weighted_volumes

    def table(image: Path, extension: str) -> Path:
        if (found := next(inherited(image, anatomy.bids_dir, f"dwi{extension}"), None)) is None:
            raise InputError(f"has no {extension} file, beside it or inherited", image)
        return found

    images = list({identity(image): image for image in images}.values())  # .nii beside .nii.gz
    # A run of b0s alone is there to measure distortion, and would blur the others' b0.
    runs = [image for image in images if has_weighted_volumes(table(image, ".bval"))] or images
    bvecs, bvals = ([table(image, kind) for image in runs] for kind in (".bvec", ".bval"))
    mixed = len({_phase_direction(image, anatomy.bids_dir) for image in runs}) > 1
    return Diffusion(runs, bvecs, bvals, None, anatomy.t1w_for(runs[0]), mixed)


def _space(image: Path) -> str | None:
    return naming.entities(image).get("space")


def _phase_direction(image: Path, bids_dir: Path) -> str:
    sidecars = map(read_json, inherited(image, bids_dir, "dwi.json"))
    stated = filter(None, (sidecar.get("PhaseEncodingDirection") for sidecar in sidecars))
    return str(next(stated, naming.entities(image).get("dir")))


def _derived(versions: list[Path], masks: list[Path], anatomy: Anatomy) -> Diffusion:
    """Tracking is best in the person's own space, as a warp bends the fibres."""
    plain = [path for path in versions if naming.entities(path).get("desc", "preproc") == "preproc"]
    if not plain:
        raise InputError("this scan has no desc-preproc image", versions[0])
    image = min(plain, key=lambda path: _space(path) not in _OWN_SPACES)
    table, bvec, bval = (image.with_name(naming.stem(image) + e) for e in (".b", ".bvec", ".bval"))
    mask = companion(image, masks, ("desc", "part"))
    t1w = None if _space(image) in SPACES else anatomy.t1w_for(image)
    # QSIPrep's bvec lacks BIDS's flip of x, by its own account. Its .b has no such doubt.
    if table.exists() or table.is_symlink():
        return Diffusion([image], [table], [], mask, t1w)
    return Diffusion([image], [bvec], [bval], mask, t1w)
