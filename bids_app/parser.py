"""The command line."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from pathlib import Path

from f2s_pipeline import __version__
from f2s_pipeline.bold.strategies import DEFAULT_STRATEGY, STRATEGIES
from f2s_pipeline.dwi.methods import DEFAULT_STREAMLINES, METHODS
from f2s_pipeline.model.presets import PRESETS

_DESCRIPTION = """\
Predict a person's structural connectome from their fMRI, with DiffGAN-F2S.

As a BIDS App:  f2s BIDS_DIR OUTPUT_DIR participant|group [options]"""
_EPILOG = (
    "Exit status: 0 all done; 1 some runs failed and the others finished; 2 nothing could start."
)
_NEED_TRACTOGRAPHY = ("dwi_only", "tracking", "streamlines", "save_tractogram")


def parse_arguments(argv: Sequence[str]) -> Namespace:
    parser, words = build_parser(), list(argv)
    # BIDS Apps name their level after the two folders.
    levels = [place for place, word in enumerate(words) if word in ("participant", "group")]
    if levels and words[0] not in _COMMANDS:
        words.insert(0, words.pop(2 if 2 in levels else levels[0]))
    elif words and words[0] not in _COMMANDS and Path(words[0]).is_dir():
        parser.error("after a folder, f2s expects: BIDS_DIR OUTPUT_DIR participant|group [options]")
    arguments = parser.parse_args(words)
    for option in _NEED_TRACTOGRAPHY:
        if getattr(arguments, option, None) and not arguments.tractography:
            parser.error(f"--{option.replace('_', '-')} needs --tractography")
    if getattr(arguments, "covariates", None) and not arguments.contrast:
        parser.error("--covariates needs --contrast")
    return arguments


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "f2s", description=_DESCRIPTION, epilog=_EPILOG, formatter_class=RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action="version", version=f"f2s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments in _COMMANDS.items():
        summary = add_arguments.__doc__
        add_arguments(commands.add_parser(name, help=summary, description=summary, epilog=_EPILOG))
    return parser


def _participant(parser: ArgumentParser) -> None:
    """Predict a connectome for every BOLD run of a dataset, raw or preprocessed."""
    parser.add_argument(
        "bids_dir", metavar="BIDS_DIR", type=_path, help="raw BIDS, or fMRIPrep-style derivatives"
    )
    parser.add_argument("output_dir", metavar="OUTPUT_DIR", type=_path)
    parser.add_argument("--version", action="version", version=f"f2s {__version__}")

    select = parser.add_argument_group("choosing runs").add_argument
    for flags, entity in (
        (["--participant-label", "--participant_label"], "sub"),
        (["--session-label", "--session_label"], "ses"),
        (["--task"], "task"),
    ):
        explanation = f"with or without {entity}- (default: all)"
        select(
            *flags,
            nargs="+",
            action="extend",
            type=_label(entity),
            metavar="LABEL",
            help=explanation,
        )
    select(
        "--space",
        type=_label("space"),
        help="for derivatives: an adult MNI152 space (default: the most usual)",
    )
    select(
        "--bids-filter-file",
        type=_path,
        metavar="JSON",
        help='pybids filters under "bold", "dwi" and "t1w"',
    )

    parser.add_argument(
        "--denoise",
        choices=STRATEGIES,
        metavar="STRATEGY",
        help=f"{', '.join(STRATEGIES)} (default: the model's recipe, else {DEFAULT_STRATEGY})",
    )
    _add_prediction_options(parser)
    _add_tractography_options(parser)
    _add_nprocs(parser)
    parser.add_argument(
        "--work-dir", "-w", type=_path, metavar="DIR", help="the cache (default: OUTPUT_DIR/.work)"
    )
    _add_no_reports(parser)


def _group(parser: ArgumentParser) -> None:
    """Gather the participant level's results, and compare two groups."""
    add = parser.add_argument
    add("bids_dir", metavar="BIDS_DIR", type=_path)
    add("output_dir", metavar="OUTPUT_DIR", type=_path)
    add(
        "--participant-label",
        "--participant_label",
        nargs="+",
        action="extend",
        type=_label("sub"),
        metavar="LABEL",
        help="default: all",
    )
    add("--contrast", nargs=3, metavar=("COLUMN", "A", "B"), help="A less B, in participants.tsv")
    add("--covariates", nargs="+", default=[], metavar="COLUMN", help="to adjust the contrast for")
    add(
        "--participants-file",
        type=_path,
        metavar="TABLE",
        help="default: BIDS_DIR/participants.tsv",
    )
    add(
        "--permutations", type=_whole(100, 100_000), default=5000, metavar="N", help="default: 5000"
    )
    add("--seed", type=_whole(0, 2**32 - 1), default=0, metavar="N", help="default: 0")
    _add_nprocs(parser)
    _add_no_reports(parser)


def _train(parser: ArgumentParser) -> None:
    """Train a model on people who have both fMRI and a structural connectome."""
    _add_pairs(parser)
    parser.add_argument("model", metavar="MODEL", type=_path, help="the .safetensors file to write")
    _add_training_options(parser)


def _predict(parser: ArgumentParser) -> None:
    """Predict connectomes from region time series or correlation matrices."""
    parser.add_argument("files", metavar="FILE", nargs="+", type=_path)
    parser.add_argument("--output-dir", "-o", required=True, type=_path, metavar="DIR")
    _add_prediction_options(parser)
    _add_nprocs(parser)


def _evaluate(parser: ArgumentParser) -> None:
    """Score the model on held-out people, beside the group mean and a permuted control."""
    _add_pairs(parser)
    parser.add_argument("output_dir", metavar="OUTPUT_DIR", type=_path)
    either = parser.add_mutually_exclusive_group().add_argument
    either("--folds", type=_whole(2), metavar="K", help="default: the table's fold column, else 5")
    either("--model", type=_path, help="score this model, which must not have seen these people")
    _add_training_options(parser)


def _demo(parser: ArgumentParser) -> None:
    """Write a small simulated dataset, then track, train and predict on it, offline."""
    parser.add_argument("directory", metavar="DIR", type=_path)


_COMMANDS = {
    "participant": _participant,
    "group": _group,
    "train": _train,
    "predict": _predict,
    "evaluate": _evaluate,
    "demo": _demo,
}


def _add_nprocs(parser: ArgumentParser) -> None:
    explanation = "CPUs to use (default: all that this job may use)"
    parser.add_argument(
        "--nprocs", type=_whole(1), default=_usable_cpus(), metavar="N", help=explanation
    )


def _add_no_reports(parser: ArgumentParser) -> None:
    parser.add_argument("--no-reports", action="store_true", help="write no HTML pages")


def _add_pairs(parser: ArgumentParser) -> None:
    explanation = (
        "an f2s or XCP-D output folder, or a table of participant_id, functional, structural"
    )
    parser.add_argument("pairs", metavar="PAIRS", type=_path, help=explanation)
    parser.add_argument(
        "--structural-dir",
        type=_path,
        metavar="DIR",
        help="f2s's or QSIRecon's connectomes, if not in PAIRS",
    )


def _add_training_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--preset", choices=PRESETS, help="paper follows the paper to the letter")
    add(
        "--atlas",
        type=_label("atlas"),
        metavar="NAME",
        help="the atlas's name; AAL90 also names unnamed regions",
    )
    add("--init", type=_path, metavar="MODEL", help="a model to adapt to these people")
    _add_no_reports(parser)
    add("--epochs", type=_whole(0), metavar="N", help="the most epochs (default: the preset's)")
    _add_device_and_seed(parser)


def _add_prediction_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--model",
        type=_path,
        help="from f2s train (default: the starter model, a population estimate)",
    )
    add(
        "--samples",
        type=_whole(0, 9999),
        default=1,
        metavar="N",
        help="whole connectomes to draw per run (default: 1)",
    )
    _add_device_and_seed(parser)


def _add_tractography_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("empirical connectomes").add_argument
    add("--tractography", action="store_true", help="also count streamlines in the DWI")
    add("--dwi-only", action="store_true", help="leave the BOLD runs alone")
    add("--tracking", choices=METHODS, help="through FODs (the default), or through tensors")
    add(
        "--streamlines",
        type=_whole(1000, 100_000_000),
        metavar="N",
        help=f"to keep per scan (default: {DEFAULT_STREAMLINES})",
    )
    add("--save-tractogram", action="store_true", help="write the streamlines too, as .tck")


def _add_device_and_seed(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="default: the GPU if there is one",
    )
    add("--seed", type=_whole(0, 2**32 - 1), default=0, metavar="N", help="default: 0")


def _path(text: str) -> Path:
    return Path(os.path.abspath(text))  # noqa: PTH100, as resolve() would follow git-annex links


def _label(entity: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        label = text.removeprefix(f"{entity}-")
        if not (label.isascii() and label.replace("+", "").isalnum()):
            raise ArgumentTypeError(f"{text!r} is not a BIDS label, which has letters and digits")
        return label

    return parse


def _whole(least: int, most: int = 1_000_000) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ArgumentTypeError(f"must be a whole number from {least} to {most}, not {text!r}")
        return int(text)

    return parse


def _usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
