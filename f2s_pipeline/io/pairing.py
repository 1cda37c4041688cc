"""Which functional file goes with which structural one: from a table, or from derivative folders.

Either way the result has a row per pair, in the columns of a pairs table, with paths in full.
"""

import logging
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io.dataset import DESCRIPTION
from f2s_pipeline.io.files import read_json
from f2s_pipeline.io.tables import read_records

log = logging.getLogger("f2s")
FILES = ("functional", "structural")
REQUIRED = ("participant_id", *FILES)
GROUPS = ("fold", "family_id")
_FAMILY = ("family", "familyid", "fam_id", "famid", "rel_family_id")
_STRUCTURAL = ("stat-count_desc-empiricalSC_relmat.tsv", "connectivity.mat")  # f2s's, QSIRecon's


def list_pairs(
    path: Path, atlas: str | None = None, structural_dir: Path | None = None
) -> pd.DataFrame:
    if path.is_dir():
        return _from_folders(path.absolute(), (structural_dir or path).absolute(), atlas)
    if structural_dir:
        raise InputError("is a table, which names its own structural files", path)
    table = _read_people(path, REQUIRED)
    for column in FILES:
        table[column] = [
            (path.parent / name.replace("\\", "/")).absolute() for name in table[column]
        ]
        owners = table.groupby(column)["participant_id"].unique()
        if (shared := owners[owners.map(len) > 1]).size:
            raise InputError(f"{shared.index[0].name} is listed for {some(shared.iloc[0])}", path)
    return table


def _read_people(path: Path, required: tuple[str, ...]) -> pd.DataFrame:
    table = read_records(path)
    if "family_id" not in table:
        table = table.rename(
            columns=dict.fromkeys([name for name in _FAMILY if name in table][:1], "family_id")
        )
    if absent := [column for column in required if column not in table]:
        raise InputError(f"has no column {some(absent)}; it has {some(table.columns)}", path)
    if table.empty:
        raise InputError("lists nobody", path)
    table = table.reindex(columns=[*required, *GROUPS], fill_value="")
    for column in required:
        if (blank := table[column].isin(["", "n/a"])).any():
            raise InputError(f"line {blank.idxmax()} has no {column}", path)
    for column in GROUPS:  # a spreadsheet turns 1 into 1.0
        table[column] = table[column].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    ids = table["participant_id"].str.replace(r"(?i)^sub-", "", regex=True)
    for _, spellings in ids.groupby(loosely(ids)):
        if spellings.nunique() > 1:
            raise InputError(
                f"{some(spellings.unique())} may be one person; spell it one way", path
            )
    return table.assign(participant_id="sub-" + ids)


def loosely(ids: pd.Series) -> pd.Series:
    """Ids as they compare, whatever a spreadsheet did to them."""
    return ids.str.casefold().str.removeprefix("sub-").str.lstrip("0")


def _from_folders(functional_dir: Path, structural_dir: Path, atlas: str | None) -> pd.DataFrame:
    series = naming.find(functional_dir, "func", naming.TIMESERIES)
    atlases = sorted({naming.atlas(path) or "" for path in series})
    if atlas in atlases:
        series = [path for path in series if naming.atlas(path) == atlas]
    elif len(atlases) > 1 or (atlas and any(atlases)):
        raise InputError(f"has series on {some(atlases, 20)}; choose with --atlas", functional_dir)
    # XCP-D also joins a task's runs end to end, under the same name without run or dir.
    joined = {
        _without_run(path) for path in series if _without_run(path) != naming.entities(path).items()
    }
    series = [path for path in series if frozenset(naming.entities(path).items()) not in joined]

    connectomes = next(
        filter(None, (naming.find(structural_dir, "dwi", end) for end in _STRUCTURAL)), []
    )
    connectomes = [
        path for path in connectomes if naming.atlas(path) in (None, *map(naming.atlas, series[:1]))
    ]
    if not series:
        raise InputError(f"has no sub-*/[ses-*/]func/*_{naming.TIMESERIES}", functional_dir)
    if not connectomes:
        raise InputError(f"has no sub-*/[ses-*/]dwi/*_{' or *_'.join(_STRUCTURAL)}", structural_dir)
    rows = _match(series, connectomes)
    if not rows:
        raise InputError("nobody has both series and a connectome in one session", functional_dir)
    tasks = sorted({naming.entities(row[1]).get("task", "n/a") for row in rows})
    log.info("Tasks whose runs are pooled: %s.", some(tasks, 20))
    table = pd.DataFrame(rows, columns=REQUIRED)
    return table.join(_groups(functional_dir), on=loosely(table["participant_id"])).fillna("")


def _without_run(path: Path) -> frozenset[tuple[str, str]]:
    return frozenset(
        pair for pair in naming.entities(path).items() if pair[0] not in ("run", "dir")
    )


def _match(series: list[Path], connectomes: list[Path]) -> list[tuple[str, Path, Path]]:
    """Pair by participant and session."""
    people: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for kind, paths in enumerate((series, connectomes)):
        for path in paths:
            people[f"sub-{naming.entities(path)['sub']}"][kind].append(path)

    def session(path: Path) -> str | None:
        return naming.entities(path).get("ses")

    rows = []
    for person, (functional, structural) in sorted(people.items()):
        pairs = [
            (one, other)
            for one in functional
            for other in structural
            if naming.same_session(session(one), session(other))
        ]
        rows += [(person, *pair) for pair in pairs]
        for own, lacking in ((functional, "structural connectome"), (structural, "fMRI series")):
            alone = {session(path) for path in own if not any(path in pair for pair in pairs)}
            for label in sorted(alone, key=str):
                log.warning(
                    "Left out %s%s: no %s", person, f" ses-{label}" if label else "", lacking
                )
    return rows


def _groups(folder: Path) -> pd.DataFrame:
    """Folds and families from the nearest participants.tsv with them, here or in a source."""
    groups: dict[str, pd.Series] = {}
    folders = [folder.resolve()]
    for dataset in folders:
        if (path := dataset / "participants.tsv").is_file():
            table = _read_people(path, ("participant_id",)).drop_duplicates()
            table = table.set_index(loosely(table["participant_id"]))
            if table.index.has_duplicates and (table[list(GROUPS)] != "").any(axis=None):
                raise InputError("gives a participant two folds or families", path)
            groups = {name: table[name] for name in GROUPS if (table[name] != "").any()} | groups
        folders += [source for source in _sources(dataset) if source not in folders]
    return pd.DataFrame(groups, columns=GROUPS, dtype=object)


def _sources(dataset: Path) -> list[Path]:
    description = read_json(dataset / DESCRIPTION) if (dataset / DESCRIPTION).is_file() else {}
    links = description.get("DatasetLinks")
    places = map(str, links.values()) if isinstance(links, dict) else ()
    linked = [(dataset / unquote(place.removeprefix("file://"))).resolve() for place in places]
    return linked + ([dataset.parent.parent] if dataset.parent.name == "derivatives" else [])
