"""The kinds of value that options take."""

import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from f2s_pipeline import naming

_MB = {"": 1, "M": 1, "G": 2**10, "T": 2**20}


def path(text: str) -> Path:
    return Path(os.path.abspath(text))  # noqa: PTH100, as resolve() would follow git-annex links


def label(entity: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        bare = text.removeprefix(f"{entity}-")
        if not (bare.isascii() and bare.replace("+", "").isalnum()):
            raise ArgumentTypeError(f"{text!r} is not a BIDS label, which has letters and digits")
        return bare

    return parse


def atlas_name(text: str) -> str:
    """What results call an atlas, from that name or from whatever the participant level took."""
    if text.lower().endswith((".nii", ".nii.gz")):
        return naming.atlas_label(Path(text))
    return label("atlas")(text.replace("_desc-", ""))


def whole(least: int, most: int = 1_000_000) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ArgumentTypeError(f"must be a whole number from {least} to {most}, not {text!r}")
        return int(text)

    return parse


def megabytes(text: str) -> int:
    """A bare number is in MB, as for sbatch and fMRIPrep."""
    size = re.fullmatch(r"(\d+(?:\.\d+)?) ?([MGT]?)(?:I?B)?", text.upper())
    if not size or (amount := int(float(size[1]) * _MB[size[2]])) < 1000:
        raise ArgumentTypeError(f"must be 1G or more, written as 8G or 8000M, not {text!r}")
    return amount


def duration(text: str) -> str:
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", text):
        raise ArgumentTypeError(f"must be minutes, H:MM:SS or D-H:MM:SS, not {text!r}")
    return text


def slurm_name(text: str) -> str:
    if not re.fullmatch(r"[\w.,:@+/-]+", text):
        raise ArgumentTypeError(f"{text!r} is not a name that SLURM uses")
    return text
