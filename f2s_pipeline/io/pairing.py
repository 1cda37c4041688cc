"""Which functional file goes with which structural one: from a table, or from derivative folders.

Either way the result has a row per pair, in the columns of a pairs table, with paths in full.
"""

import logging
from collections import defaultdict
from pathlib import Path

import pandas as pd

from f2s_pipeline import naming
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.io import records
from f2s_pipeline.io.dataset import linked_datasets
from f2s_pipeline.io.outputs import BoldResult, DiffusionResult
from f2s_pipeline.io.tables import MISSING, read_records

log = logging.getLogger("f2s")
FILES = ("functional", "structural")
REQUIRED = ("participant_id", *FILES)
GROUPS = ("fold", "family_id")
# Marks a folder's pairs, which nobody chose: one that cannot be used is left out.
OPTIONAL = "if_usable"
_FAMILY = ("family_id", "family", "familyid", "fam_id", "famid", "rel_family_id")
_STRUCTURAL = ("stat-count_desc-empiricalSC_relmat.tsv", "connectivity.mat")  # f2s's, QSIRecon's


def list_pairs(
    path: Path, atlas: str | None = None, structural_dir: Path | None = None
) -> pd.DataFrame:
    if path.is_dir():
        return _from_folders(path.absolute(), (structural_dir or path).absolute(), atlas)
    if structural_dir:
        raise InputError("is a table, which names its own structural files", path)
    table = _people(_read(path), REQUIRED, path)
    for column in FILES:
        table[column] = [
            (path.parent / name.replace("\\", "/")).absolute() for name in table[column]
        ]
        owners = table.groupby(column)["participant_id"].unique()
        if (shared := owners[owners.map(len) > 1]).size:
            raise InputError(f"{shared.index[0].name} is listed for {some(shared.iloc[0])}", path)
    if both := sorted(set(table["functional"]) & set(table["structural"])):
        raise InputError(f"{both[0].name} is listed as functional and as structural", path)
    return table


def _read(path: Path) -> pd.DataFrame:
    table = read_records(path, REQUIRED)
    family = [name for name in _FAMILY if name in table][:1]
    return table.rename(columns=dict.fromkeys(family, "family_id"))


def _people(table: pd.DataFrame, required: tuple[str, ...], path: Path) -> pd.DataFrame:
    if absent := [column for column in required if column not in table]:
        raise InputError(f"has no column {some(absent)}; it has {some(table.columns)}", path)
    if table.empty:
        raise InputError("lists nobody", path)
    table = table.loc[:, table.columns != ""].reindex(
        columns=[*required, *GROUPS, OPTIONAL], fill_value=""
    )
    for column in required:
        if (blank := table[column].isin(["", "n/a"])).any():
            raise InputError(f"line {blank.idxmax()} has no {column}", path)
    for column in GROUPS:  # a spreadsheet turns 01 into 1, or into 1.0
        labels = table[column].str.casefold().str.replace(r"^0*(\d+)(\.0+)?$", r"\1", regex=True)
        table[column] = labels.mask(labels.isin(MISSING), "")
    ids = table["participant_id"].str.replace(r"(?i)^sub-", "", regex=True)
    for _, spellings in ids.groupby(loosely(ids)):
        if spellings.nunique() > 1:
            raise InputError(
                f"{some(spellings.unique())} may be one person; spell it one way", path
            )
    return table.assign(participant_id="sub-" + ids)


def loosely(ids: pd.Series) -> pd.Series:
    """Ids as they compare, whatever a spreadsheet did to them."""
    return ids.str.casefold().str.replace(r"^(sub-)?0*|\.0+$", "", regex=True)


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
    rows = _match(_current(series, functional_dir), _current(connectomes, structural_dir))
    if not rows:
        raise InputError("nobody has both series and a connectome in one session", functional_dir)
    tasks = sorted({naming.entities(row[1]).get("task", "n/a") for row in rows})
    log.info("Tasks whose runs are pooled: %s.", some(tasks, 20))
    table = pd.DataFrame(rows, columns=REQUIRED)
    table = table.join(groups := _groups(functional_dir), on=loosely(table["participant_id"]))
    unlisted = table.loc[table["family_id"].isna(), "participant_id"].unique()
    if groups["family_id"].notna().any() and len(unlisted):
        log.warning("%s: not in participants.tsv, so taken to have no relatives", some(unlisted))
    return table.fillna("").assign(**{OPTIONAL: "yes"})


def _current(paths: list[Path], folder: Path) -> list[Path]:
    """Of f2s's results, none of a run that has since failed, and the newest of a run's spaces."""
    taken: set[str] = set()
    kept = []
    for path in sorted(paths, key=lambda path: -path.lstat().st_mtime_ns):
        kind = BoldResult if path.name.endswith(naming.TIMESERIES) else DiffusionResult
        atlas = naming.atlas(path) or ""
        statuses = records.read_statuses(folder, path.name.split("_")[0], atlas)
        result = kind(folder, path.parent, naming.prefix(path, atlas))
        is_ours = statuses and path.suffix == ".tsv" and naming.sidecar(path).is_file()
        runs = result.runs & statuses.keys() if is_ours else set()
        if failures := [statuses[run][1] for run in runs if statuses[run][0] != records.DONE]:
            log.warning("Left out %s, which is outdated: %s", path.name, failures[0])
        elif not runs & taken:
            taken |= runs
            kept.append(path)
    return sorted(kept)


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
        path = dataset / "participants.tsv"
        if path.is_file() and path.stat().st_size and {*GROUPS} & {*(listed := _read(path))}:
            table = _people(listed, ("participant_id",), path).drop_duplicates()
            table = table.set_index(loosely(table["participant_id"]))
            if table.index.has_duplicates and (table[list(GROUPS)] != "").any(axis=None):
                raise InputError("gives a participant two folds or families", path)
            groups = {name: table[name] for name in GROUPS if (table[name] != "").any()} | groups
        holder = [dataset.parent.parent] if dataset.parent.name == "derivatives" else []
        folders += [source for source in linked_datasets(dataset) + holder if source not in folders]
    return pd.DataFrame(groups, columns=GROUPS, dtype=object)
