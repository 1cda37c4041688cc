"""The atlas and the tissue map that ship with f2s. data/NOTICE.md gives their terms."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.images import Volume, read_volume
from f2s_pipeline.naming import AAL90

DATA = Path(__file__).parent / "data"
AAL90_IMAGE = DATA / "atlas-AAL90_dseg.nii.gz"
AAL90_TABLE = DATA / "atlas-AAL90_dseg.tsv"
AAL90_DESCRIPTION = DATA / "atlas-AAL90_description.json"
OTHER_BRAIN, WHITE_MATTER, CSF = 1, 2, 3

# AAL was drawn on Colin27. As is usual, it is applied by world coordinates in any adult MNI152
# space. Where a run comes in several, the earliest in this list is taken.
SPACES = (
    "MNI152NLin2009cAsym",
    "MNI152NLin6Asym",
    "MNI152NLin2009cSym",
    "MNI152NLin2009aAsym",
    "MNI152NLin2009aSym",
    "MNI152NLin2009bAsym",
    "MNI152NLin2009bSym",
    "MNI152NLin6Sym",
    "MNI152Lin",
    "MNIColin27",
)


@dataclass(frozen=True)
class Atlas:
    """Region k of `regions`, counting from 1, has the label k; 0 is the background."""

    name: str
    regions: tuple[str, ...]
    labels: Volume

    @cached_property
    def checksum(self) -> str:
        """Of its content, however its files were saved."""
        described = repr((self.regions, self.labels.data.shape, self.labels.affine.tolist()))
        return hashlib.sha256(described.encode() + self.labels.data.tobytes()).hexdigest()

    def require_regions(self, regions: Sequence[str]) -> None:
        """Refuse a model that knows other `regions`."""
        ours, theirs = ([name.casefold() for name in names] for names in (self.regions, regions))
        if sorted(ours) == sorted(theirs) and ours != theirs:
            cause = f"has the regions of {self.name} in another order"
            raise InputError(f"{cause}; make the series without it, then use f2s predict")
        if ours != theirs:
            unknown = [name for name in regions if name.casefold() not in ours]
            lacking = [name for name in self.regions if name.casefold() not in theirs]
            raise InputError(
                f"has other regions than {self.name}: it needs {some(unknown, 3) or 'no others'}, "
                f"and lacks {some(lacking, 3) or 'none'}. Name its atlas with --atlas, or use f2s "
                "predict; if its files were AAL90 without names, train it with --atlas AAL90"
            )


def load_aal90() -> Atlas:
    regions = tuple(line.split("\t")[1] for line in AAL90_TABLE.read_text().splitlines()[1:])
    return Atlas(AAL90, regions, read_volume(AAL90_IMAGE))


def load_tissues() -> Volume:
    """The template's brain, with its deep white matter and ventricles marked."""
    return read_volume(DATA / "tissues_dseg.nii.gz")
