"""What the participant options ask for: the settings, and each person's runs."""

import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from f2s_bids_app import discovery
from f2s_bids_app.diffusion_runs import Diffusion, find_diffusion
from f2s_bids_app.discovery import Refusal, Run
from f2s_bids_app.raw_runs import RawRun
from f2s_pipeline.atlas.choice import find_atlas
from f2s_pipeline.atlas.packaged import SPACES
from f2s_pipeline.dwi.methods import DEFAULT_STREAMLINES, PROBABILISTIC
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.dataset import DIFFUSION, SOURCE, describe_atlas, describe_dataset
from f2s_workflows.settings import Settings

log = logging.getLogger("f2s")
Job = Run | RawRun | Diffusion


def images(one: Job | Refusal) -> Sequence[Path]:
    """Those that name its runs."""
    return one.images if isinstance(one, Diffusion | Refusal) else [one.bold]


@dataclass(frozen=True)
class Request:
    bids_dir: Path
    output_dir: Path
    work_dir: Path
    settings: Settings
    reports: bool
    found: dict[str, list[Job | Refusal]]  # by person, such as sub-01

    @property
    def jobs(self) -> list[Job]:
        return [one for own in self.found.values() for one in own if not isinstance(one, Refusal)]

    @property
    def refusals(self) -> list[Refusal]:
        return [one for own in self.found.values() for one in own if isinstance(one, Refusal)]

    def describe_output(self) -> None:
        kinds = {DIFFUSION if isinstance(job, Diffusion) else SOURCE for job in self.jobs}
        describe_dataset(self.output_dir, self.bids_dir, sorted(kinds, reverse=True))
        describe_atlas(self.output_dir, self.settings.atlas, self.settings.parcellation)


def read_request(arguments: Namespace) -> Request:
    """Check all that can be checked before any work starts. Nothing is written."""
    bids_dir, output_dir = arguments.bids_dir, arguments.output_dir
    work_dir = arguments.work_dir or output_dir / ".work"
    for folder in (output_dir, work_dir):
        _require_outside(folder, bids_dir)
    if arguments.space and arguments.space not in SPACES:
        cause = f"--space {arguments.space} is not an adult MNI152 space"
        raise InputError(f"{cause}; accepted: {', '.join(SPACES)}")
    settings = Settings(
        model=arguments.model,
        denoise=arguments.denoise,
        samples=arguments.samples,
        seed=arguments.seed,
        device=arguments.device,
        tracking=arguments.tracking or PROBABILISTIC,
        streamlines=arguments.streamlines or DEFAULT_STREAMLINES,
        save_tractogram=arguments.save_tractogram,
        atlas=find_atlas(arguments.atlas, arguments.atlas_table, arguments.space),
    )
    settings.require_usable()
    found = _find(arguments)
    return Request(bids_dir, output_dir, work_dir, settings, not arguments.no_reports, found)


def _require_outside(folder: Path, bids_dir: Path) -> None:
    """By its name and by where that leads, since a participant's folder may be a link."""
    for inner, outer in ((folder, bids_dir), (folder.resolve(), bids_dir.resolve())):
        inside = inner.relative_to(outer).parts if inner.is_relative_to(outer) else None
        if inside is not None and (not inside or inside[0].startswith("sub-")):
            raise InputError("is part of the input dataset, which f2s never writes to", folder)


def _find(arguments: Namespace) -> dict[str, list[Job | Refusal]]:
    bids_dir, file = arguments.bids_dir, arguments.bids_filter_file
    bold, dwi, t1w = (
        discovery.read_filters(file, kind) if file else {} for kind in ("bold", "dwi", "t1w")
    )
    sessions = {"session": arguments.session_label} if arguments.session_label else {}
    bold |= sessions | ({"task": arguments.task} if arguments.task else {})
    found: dict[str, list[Job | Refusal]] = {}
    for label in discovery.list_participants(bids_dir, arguments.participant_label):
        runs = found[f"sub-{label}"] = []
        if arguments.tractography:  # first, as it takes longest
            runs += find_diffusion(bids_dir, label, dwi | sessions, t1w)
        if not arguments.dwi_only:
            runs += discovery.find_runs(bids_dir, label, bold, arguments.space, t1w)
    kinds = ["BOLD"] * (not arguments.dwi_only) + ["DWI"] * arguments.tractography
    lack = f"no {' or '.join(kinds)} run" + (" that matches the filters" if bold or dwi else "")
    if not any(found.values()):
        hint = "; f2s reads func/*_bold.nii[.gz], and with --tractography dwi/*_dwi.nii[.gz]"
        raise InputError(f"has {lack}{'' if bold or dwi else hint}", bids_dir)
    for person in (person for person, runs in found.items() if not runs):
        absence = InputError(f"has {lack}", bids_dir / person)
        if arguments.participant_label:
            found[person].append(Refusal(absence))
        else:
            log.warning("%s", absence)
    return found
