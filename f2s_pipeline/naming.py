"""The names of the files that f2s writes, and BIDS entities."""

import re
from pathlib import Path

AAL90 = "AAL90"

TIMESERIES = "stat-mean_timeseries.tsv"
COVERAGE = "stat-coverage_bold.tsv"
FC = "stat-pearsoncorrelation_desc-FC_relmat.tsv"
PREDICTED = "stat-mean_desc-predictedSC_relmat.tsv"
UNCERTAINTY = "stat-std_desc-uncertaintySC_relmat.tsv"
LOWER = "stat-p05_desc-lowerSC_relmat.tsv"
UPPER = "stat-p95_desc-upperSC_relmat.tsv"
EMPIRICAL = "stat-count_desc-empiricalSC_relmat.tsv"
LENGTHS = "stat-mean_desc-length_relmat.tsv"
TRACTOGRAM = "tractogram.tck"
LABELS = "dseg.nii.gz"
GROUP, SLURM = "group", ".slurm"

PERSON_SCORES, SUMMARY_SCORES = "per_person.tsv", "summary.tsv"

# Connectivity is not in the BIDS specification yet.
BIDSIGNORE = (
    "*_relmat.*",
    "*_timeseries.*",
    "*_stat-coverage_bold.*",
    "*_tractogram.*",
    "*.html",
    GROUP,
)

_EXTENSION = re.compile(r"(\.[A-Za-z]\w*?)?(\.gz)?$")
_ENTITY = re.compile(r"([a-z]+)-([A-Za-z0-9+]+)")
OF_ONE_IMAGE = ("space", "cohort", "res", "desc", "echo", "part")
_DESCRIBE_CONTENT = ("atlas", "seg", "stat", "meas", "desc", "bold", "dwi", "timeseries", "relmat")


def sample(number: int) -> str:
    return f"desc-sample{number:02}SC_relmat.tsv"


def stem(path: Path) -> str:
    return _EXTENSION.sub("", path.name, count=1)


def sidecar(path: Path) -> Path:
    return path.with_name(f"{stem(path)}.json")


def entities(path: Path) -> dict[str, str]:
    """The key-value pairs in a file's own name, whatever its folders are called."""
    matches = map(_ENTITY.fullmatch, stem(path).split("_"))
    return {match[1]: match[2] for match in matches if match}


def atlas(path: Path) -> str | None:
    """XCP-D has named atlases with both of these entities."""
    found = entities(path)
    return found.get("atlas", found.get("seg"))


def atlas_label(image: Path) -> str:
    """What results call an atlas: its image's atlas and description, or else all of its name."""
    words = stem(image).removesuffix("_dseg")
    if own := atlas(image):
        words = own + entities(image).get("desc", "")
    return re.sub("[^A-Za-z0-9]", "", words) or "custom"


def prefix(source: Path, atlas: str | None) -> str:
    """How the names of a source's results start: its entities, or else its stem, and the atlas.

    The echoes of an image are combined, so their results have no such entity.
    """
    parts = stem(source).removesuffix(f"_atlas-{atlas}_{stem(Path(TIMESERIES))}").split("_")
    if "sub" in entities(source):
        dropped = (*_DESCRIBE_CONTENT, "echo") if ".nii" in source.suffixes else _DESCRIBE_CONTENT
        parts = [part for part in parts if part.split("-")[0] not in dropped]
    start = "_".join(parts)
    named = atlas in map(entities(Path(start)).get, ("atlas", "seg"))
    return f"{start}_atlas-{atlas}" if atlas and not named else start


def folder(source: Path) -> Path:
    """Where a run's results go, inside the output dataset."""
    found, datatype = entities(source), "dwi" if stem(source).endswith("_dwi") else "func"
    return Path(*(f"{key}-{found[key]}" for key in ("sub", "ses") if key in found), datatype)


def run(image: Path) -> str:
    """One name for a run, whatever the space, echo or part of this image of it."""
    kept = [f"{key}-{value}" for key, value in entities(image).items() if key not in OF_ONE_IMAGE]
    return "_".join([*kept, stem(image).rsplit("_", 1)[-1]])


def is_of_run(result: Path, name: str) -> bool:
    """Whether a result came from the run with this name."""
    ignored = (*OF_ONE_IMAGE, *_DESCRIBE_CONTENT)
    return {k: v for k, v in entities(result).items() if k not in ignored} == entities(Path(name))


def record(name: str) -> Path:
    """Where a file that reports are drawn from goes, inside the output dataset."""
    return Path(".records", name.split("_")[0], name)


def statuses(person: str, atlas: str) -> Path:
    """The folder that tells what became of a person's runs on one atlas."""
    return record(person).parent / (f"atlas-{atlas}" * (atlas != AAL90))


def page(name: str, atlas: str = AAL90) -> str:
    return f"{name}.html" if atlas == AAL90 else f"{name}_atlas-{atlas}.html"


def find(root: Path, datatype: str, ending: str, person: str = "sub-*") -> list[Path]:
    patterns = (f"{person}/{session}{datatype}/sub-*_{ending}" for session in ("", "ses-*/"))
    return sorted(path for pattern in patterns for path in root.glob(pattern))


def same_session(one: str | None, other: str | None) -> bool:
    """A file with no session goes with any of the person's."""
    return one == other or None in (one, other)


def relative(text: str, *folders: Path) -> str:
    """A message without the local folders that its paths start with."""
    for folder in sorted(map(str, folders), key=len, reverse=True):
        text = text.replace(f"{folder}/", "")
    return text


def labels(source: Path, atlas: str) -> str:
    return f"{prefix(source, atlas)}_{LABELS}"


def confounds(source: Path, atlas: str) -> str:
    """They depend a little on the atlas, which is named unless it is the default."""
    return f"{prefix(source, None if atlas == AAL90 else atlas)}_desc-confounds_timeseries.tsv"


def brain_mask(source: Path) -> str:
    return f"{prefix(source, None)}_desc-brain_mask.nii.gz"


def existing_tractography(directory: Path, source: Path, atlas: str) -> list[Path]:
    """A diffusion scan's results in a folder, with their sidecars."""
    names = [f"{prefix(source, atlas)}_{ending}" for ending in (EMPIRICAL, LENGTHS, TRACTOGRAM)]
    counts = {path.name for path in directory.glob(f"{prefix(source, None)}_atlas-*_{EMPIRICAL}")}
    shared = counts - set(names)  # the mask serves every atlas
    names += [labels(source, atlas), *[brain_mask(source)] * (not shared)]
    return with_sidecars([directory / name for name in names])


def existing(directory: Path, start: str, *, predictions_only: bool = False) -> list[Path]:
    """The results in a folder whose names have this prefix, with their sidecars."""
    endings = [PREDICTED, UNCERTAINTY, LOWER, UPPER]
    endings += [] if predictions_only else [FC, TIMESERIES, COVERAGE]
    found = [directory / f"{start}_{ending}" for ending in endings]
    samples: list[Path] = []
    while with_sidecars([following := directory / f"{start}_{sample(len(samples) + 1)}"]):
        samples.append(following)
    return with_sidecars(found + samples[::-1])  # removed in this order, samples leave no gap


def with_sidecars(files: list[Path]) -> list[Path]:
    """Those of the files, and of their sidecars, that exist."""
    return [path for file in files for path in (file, sidecar(file)) if path.exists()]
