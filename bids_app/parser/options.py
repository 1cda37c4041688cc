"""The groups of options that commands share."""

import shlex
from argparse import ArgumentParser
from typing import Any

from f2s_bids_app.parser import values
from f2s_bids_app.parser.values import label, path, whole
from f2s_pipeline import __version__
from f2s_pipeline.bold.strategies import DEFAULT_STRATEGY, STRATEGIES
from f2s_pipeline.dwi.methods import DEFAULT_STREAMLINES, METHODS
from f2s_pipeline.model.presets import PRESETS
from f2s_pipeline.naming import AAL90

LOCAL = "local"
Parser = Any  # a parser, or a group of its arguments


def add_version(parser: Parser) -> None:
    parser.add_argument("--version", action="version", version=f"f2s {__version__}")


def add_folders(parser: Parser) -> None:
    explanation = "raw BIDS, or fMRIPrep-style derivatives"
    parser.add_argument("bids_dir", metavar="BIDS_DIR", type=path, help=explanation)
    parser.add_argument("output_dir", metavar="OUTPUT_DIR", type=path)


def add_labels(parser: Parser, entity: str, *flags: str) -> None:
    parser.add_argument(
        *flags,
        nargs="+",
        action="extend",
        type=label(entity),
        metavar="LABEL",
        help=f"with or without {entity}- (default: all)",
    )


def add_participant_level(parser: ArgumentParser) -> None:
    """What decides the results, wherever the work is done."""
    add_folders(parser)
    select = parser.add_argument_group("choosing runs")
    add_labels(select, "sub", "--participant-label", "--participant_label")
    add_labels(select, "ses", "--session-label", "--session_label")
    add_labels(select, "task", "--task")
    select.add_argument(
        "--space",
        type=label("space"),
        help="for derivatives: an adult MNI152 space (default: the most usual)",
    )
    select.add_argument(
        "--bids-filter-file",
        type=path,
        metavar="JSON",
        help='pybids filters under "bold", "dwi" and "t1w"',
    )
    add = parser.add_argument
    add(
        "--atlas",
        default=AAL90,
        help=f"a NIfTI file of labels, or an atlas from f2s fetch (default: {AAL90})",
    )
    add("--atlas-table", type=path, metavar="TABLE", help="its index and name (default: beside it)")
    add(
        "--denoise",
        choices=STRATEGIES,
        metavar="STRATEGY",
        help=f"{', '.join(STRATEGIES)} (default: the model's recipe, else {DEFAULT_STRATEGY})",
    )
    add_prediction(parser)
    add("--work-dir", "-w", type=path, metavar="DIR", help="the cache (default: OUTPUT_DIR/.work)")
    add_no_reports(parser)
    _add_tractography(parser.add_argument_group("empirical connectomes"))


def _add_tractography(parser: Parser) -> None:
    add = parser.add_argument
    add("--tractography", action="store_true", help="also count streamlines in the DWI")
    add("--dwi-only", action="store_true", help="leave the BOLD runs alone")
    add("--tracking", choices=METHODS, help="through FODs (the default), or through tensors")
    add(
        "--streamlines",
        type=whole(1000, 100_000_000),
        metavar="N",
        help=f"to keep per scan (default: {DEFAULT_STREAMLINES})",
    )
    add("--save-tractogram", action="store_true", help="write the streamlines too, as .tck")


def add_contrast(parser: Parser) -> None:
    add = parser.add_argument
    add("--contrast", nargs=3, metavar=("COLUMN", "A", "B"), help="A less B, in participants.tsv")
    add("--covariates", nargs="+", default=[], metavar="COLUMN", help="to adjust the contrast for")
    add(
        "--participants-file", type=path, metavar="TABLE", help="default: BIDS_DIR/participants.tsv"
    )
    add("--permutations", type=whole(100, 100_000), default=5000, metavar="N", help="default: 5000")


def add_nprocs(parser: Parser) -> None:
    explanation = "CPUs to use (default: all that this job may use)"
    parser.add_argument("--nprocs", "--n_cpus", type=whole(1), metavar="N", help=explanation)


def add_execution(parser: Parser) -> None:
    add_nprocs(parser)
    add = parser.add_argument
    add(
        "--mem",
        "--mem_mb",
        type=values.megabytes,
        metavar="SIZE",
        help="memory to stay within, such as 8G (default: all that this job may use)",
    )
    add(
        "--plugin",
        choices=[LOCAL, "SLURM", "SLURMGraph"],
        default=LOCAL,
        help="run here (the default), or as a job for each step through Nipype",
    )
    add("--plugin-args", type=path, metavar="JSON", help="Nipype's arguments for that plugin")


def add_array(parser: Parser) -> None:
    add, name = parser.add_argument, values.slurm_name
    add("--submit", action="store_true", help="submit the scripts, as well as writing them")
    add("--throttle", type=whole(1), metavar="N", help="the most tasks to run at once")
    add("--partition", type=name, metavar="NAME")
    add("--group-partition", type=name, metavar="NAME", help="for the group job, if another")
    add("--account", type=name, metavar="NAME")
    add("--time", type=values.duration, default="2:00:00", help="for each job (default: 2:00:00)")
    add("--nprocs", type=whole(1), default=2, metavar="N", help="CPUs for each job (default: 2)")
    add("--mem", type=values.megabytes, default="6G", metavar="SIZE", help="for each (default: 6G)")
    add("--gpu", action="store_true", help="ask for a GPU for each task")
    add("--gpu-type", type=name, metavar="NAME", help="its type, such as a100")
    add("--image", type=path, metavar="SIF", help="run f2s from this Apptainer image")
    add("--max-array-size", type=whole(1), metavar="N", help="default: the cluster's")
    add(
        "--sbatch-args",
        type=shlex.split,
        default=[],
        metavar="TEXT",
        help="more for every job, as in --sbatch-args='--qos=long'",
    )


def add_no_reports(parser: Parser) -> None:
    parser.add_argument("--no-reports", action="store_true", help="write no HTML pages")


def add_pairs(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "pairs",
        metavar="PAIRS",
        type=path,
        help="an f2s or XCP-D output folder, or a table of participant_id, functional, structural",
    )
    add(
        "--structural-dir",
        type=path,
        metavar="DIR",
        help="f2s's or QSIRecon's connectomes, if not in PAIRS",
    )


def add_training(parser: Parser) -> None:
    add = parser.add_argument
    add("--preset", choices=PRESETS, help="paper is the paper's design, and less accurate")
    add(
        "--atlas",
        type=values.atlas_name,
        metavar="NAME",
        help="the atlas's name; AAL90 also names unnamed regions",
    )
    add("--init", type=path, metavar="MODEL", help="a model to adapt to these people")
    add_no_reports(parser)
    add("--epochs", type=whole(0), metavar="N", help="the most epochs (default: the preset's)")
    _add_device_and_seed(parser)


def add_prediction(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--model",
        type=path,
        help="from f2s train (default: on AAL90 the starter model, a population estimate)",
    )
    add(
        "--samples",
        type=whole(0, 9999),
        default=1,
        metavar="N",
        help="whole connectomes to draw per run (default: 1)",
    )
    _add_device_and_seed(parser)


def add_seed(parser: Parser) -> None:
    parser.add_argument(
        "--seed", type=whole(0, 2**32 - 1), default=0, metavar="N", help="default: 0"
    )


def _add_device_and_seed(parser: Parser) -> None:
    parser.add_argument(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="default: the GPU if there is one",
    )
    add_seed(parser)
