"""The command line: words to arguments, and arguments back to words."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from pathlib import Path

from f2s_bids_app.allocation import usable_cpus, usable_memory_mb
from f2s_bids_app.parser.commands import COMMANDS
from f2s_bids_app.parser.options import LOCAL, add_version

_DESCRIPTION = """\
Predict a person's structural connectome from their fMRI, with DiffGAN-F2S.

As a BIDS App:  f2s BIDS_DIR OUTPUT_DIR participant|group [options]"""
_EPILOG = (
    "Exit status: 0 all done; 1 some runs failed and the others finished; 2 nothing could start."
)
_NEEDS = {
    **dict.fromkeys(("dwi_only", "tracking", "streamlines", "save_tractogram"), "tractography"),
    "covariates": "contrast",
    "gpu_type": "gpu",
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "f2s", description=_DESCRIPTION, epilog=_EPILOG, formatter_class=RawDescriptionHelpFormatter
    )
    add_version(parser)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_arguments in COMMANDS.items():
        summary = add_arguments.__doc__
        epilog = None if name == "slurm" else _EPILOG  # which does not wait for its runs
        add_arguments(commands.add_parser(name, help=summary, description=summary, epilog=epilog))
    return parser


def parse_arguments(argv: Sequence[str]) -> Namespace:
    parser, words = build_parser(), list(argv)
    # BIDS Apps name their level after the two folders.
    levels = [place for place, word in enumerate(words) if word in ("participant", "group")]
    if levels and words[0] not in COMMANDS:
        words.insert(0, words.pop(2 if 2 in levels else levels[0]))
    elif words and words[0] not in COMMANDS and Path(words[0]).is_dir():
        parser.error("after a folder, f2s expects: BIDS_DIR OUTPUT_DIR participant|group [options]")
    arguments = parser.parse_args(words)
    given = vars(arguments)
    for option, needed in _NEEDS.items():
        if given.get(option) and not given[needed]:
            parser.error(f"--{option.replace('_', '-')} needs --{needed}")
    local = given.get("plugin", LOCAL) == LOCAL
    if given.get("plugin_args") and local:
        parser.error("--plugin-args needs --plugin SLURM or SLURMGraph")
    if given.get("gpu") and arguments.device == "cpu":
        parser.error("--device cpu would leave the --gpu idle")
    # A login node's CPUs say nothing of what its jobs should ask for.
    given["nprocs"] = given.get("nprocs") or (usable_cpus() if local else 1)
    given["mem"] = given.get("mem") or usable_memory_mb()
    return arguments


def rewrite(arguments: Namespace, command: str, **changes: object) -> list[str]:
    """The words for another command, with those of these arguments that it takes."""
    COMMANDS[command](parser := ArgumentParser())
    values, words = vars(arguments) | changes, [command]
    for action in parser._actions:
        value, flags = values.get(action.dest), action.option_strings[:1]
        if value is None or value == action.default:
            continue
        listed = value if isinstance(value, list) else [] if action.nargs == 0 else [value]
        words += [*flags, *map(str, listed)]
    return words
