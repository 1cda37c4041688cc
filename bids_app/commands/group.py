"""f2s BIDS_DIR OUTPUT_DIR group"""

import logging
from argparse import Namespace
from functools import partial
from pathlib import Path

from f2s_bids_app.commands import DONE
from f2s_bids_app.pages import draws_page
from f2s_bids_app.processes import map_in_processes
from f2s_pipeline import naming
from f2s_pipeline.errors import InputError, some
from f2s_pipeline.group.summary import Summary, mixed_settings, summarise_person
from f2s_pipeline.group.tables import NOT_ATTEMPTED, UNUSED_DWI, compare_groups, gather
from f2s_pipeline.io import records
from f2s_pipeline.io.dataset import linked_datasets, require_results_of, retire
from f2s_pipeline.io.group_files import outdated, write_group
from f2s_pipeline.io.outputs import list_atlases
from f2s_pipeline.io.participants import read_groups
from f2s_workflows.workers import KILLED

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    bids_dir, output_dir, groups = arguments.bids_dir, arguments.output_dir, None
    require_results_of(output_dir, bids_dir)
    inputs = _input_runs(bids_dir)
    labels = _people(inputs, output_dir)
    if arguments.participant_label:
        wanted = sorted({f"sub-{label}" for label in arguments.participant_label})
        if absent := [label for label in wanted if label not in labels]:
            raise InputError(f"has no participant {some(absent)}", bids_dir)
        labels = wanted
    if not labels:
        raise InputError("has no runs", bids_dir)
    if arguments.contrast:
        column, *names = arguments.contrast
        table = arguments.participants_file or bids_dir / "participants.tsv"
        groups = read_groups(table, labels, column, (names[0], names[1]), arguments.covariates)

    atlas = _choose_atlas(output_dir, arguments.atlas)
    summaries = map_in_processes(
        partial(_summarise, output_dir, atlas),
        labels,
        arguments.nprocs,
        if_killed=partial(_failed, output_dir, atlas, KILLED),
    )
    group = gather(people := list(summaries), inputs, atlas)
    comparison = None
    if groups:
        comparison = compare_groups(
            people, groups, arguments.covariates, arguments.permutations, arguments.seed
        )
    folder, page = output_dir / naming.GROUP, output_dir / naming.page(naming.GROUP)
    written = write_group(folder, group, comparison, arguments.seed)
    retire(outdated(folder, written), output_dir)
    if draws_page(page, wanted=not arguments.no_reports):
        from f2s_pipeline.reports.group import write_group_page

        write_group_page(group, comparison, page)

    failed = group.status[group.status["status"] == records.FAILED]
    for _, run_name, _, reason in failed.itertuples(index=False):
        log.warning("%s failed: %s", run_name, reason)
    absent = group.status.loc[group.status["reason"] == NOT_ATTEMPTED, "participant_id"].unique()
    if len(absent):
        log.warning("some runs have no results yet for %s", some(absent, 20))
    for text in mixed_settings(people):
        log.warning("results are not comparable: %s", text)
    for note in comparison.notes if comparison else ():
        log.warning("left out of the contrast: %s", note)
    counts = group.status["status"].value_counts().items()
    untracked = (group.status["reason"] == UNUSED_DWI).sum()
    aside = f" Of the skipped, {untracked} are DWI that was not tracked." if untracked else ""
    log.info("Runs: %s.%s", ", ".join(f"{count} {status}" for status, count in counts), aside)
    log.info("The group's results are in %s", folder if arguments.no_reports else page)
    return DONE


def _input_runs(bids_dir: Path) -> dict[str, set[str]]:
    """Every run's name, by person. Names are all that is needed, so nothing is indexed."""
    runs: dict[str, set[str]] = {}
    for datatype, suffix in (("func", "bold"), ("dwi", "dwi")):
        images = naming.find(bids_dir, datatype, f"{suffix}.nii*")
        for image in (path for path in images if path.name.endswith((".nii", ".nii.gz"))):
            person = f"sub-{naming.entities(image).get('sub')}"
            if image.relative_to(bids_dir).parts[0] == person:
                runs.setdefault(person, set()).add(naming.run(image))
    return runs


def _people(inputs: dict[str, set[str]], output_dir: Path) -> list[str]:
    """Those with runs or results, less any who have since been taken out of the source datasets."""
    with_results = {path.name for path in output_dir.glob("sub-*") if path.is_dir()}
    sources = [
        {path.name for path in source.glob("sub-*")} for source in linked_datasets(output_dir)
    ]
    gone = with_results.difference(inputs, *sources) if all(sources) else set()
    if gone:
        log.warning("left out, as they are no longer in the input: %s", some(sorted(gone), 20))
    return sorted({*inputs, *with_results} - gone)


def _choose_atlas(output_dir: Path, wanted: str | None) -> str:
    if wanted and (output_dir / f"atlas-{wanted}_dseg.tsv").exists():
        return wanted
    found = list_atlases(output_dir) or [naming.AAL90]
    chosen = [atlas for atlas in found if not wanted or atlas.casefold() == wanted.casefold()]
    if len(chosen) != 1:
        advice = f", and none on {wanted}" if wanted else "; choose with --atlas"
        raise InputError(f"has results on {some(found, 20)}{advice}", output_dir)
    return chosen[0]


def _summarise(output_dir: Path, atlas: str, label: str) -> Summary:
    """A person whose results are damaged counts as failed, and the others go on."""
    try:
        return summarise_person(output_dir, label, atlas)
    except InputError as error:
        return _failed(output_dir, atlas, naming.relative(str(error), output_dir), label)


def _failed(output_dir: Path, atlas: str, cause: str, label: str) -> Summary:
    runs = records.read_statuses(output_dir, label, atlas)
    return Summary(
        label, dict.fromkeys(runs, (records.FAILED, f"its results cannot be read: {cause}"))
    )
