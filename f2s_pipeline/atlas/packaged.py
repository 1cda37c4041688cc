"""The atlas and the tissue map that ship with f2s. data/NOTICE.md gives their terms."""

from dataclasses import dataclass
from pathlib import Path

from f2s_pipeline.io.images import Volume, read_volume

DATA = Path(__file__).parent / "data"
AAL90 = "AAL90"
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


def load_aal90() -> Atlas:
    regions = tuple(line.split("\t")[1] for line in AAL90_TABLE.read_text().splitlines()[1:])
    return Atlas(AAL90, regions, read_volume(DATA / "atlas-AAL90_dseg.nii.gz"))


def load_tissues() -> Volume:
    """The template's brain, with its deep white matter and ventricles marked."""
    return read_volume(DATA / "tissues_dseg.nii.gz")
