"""Each command's arguments. Its docstring is its help."""

from argparse import ArgumentParser

from f2s_bids_app.parser import options
from f2s_bids_app.parser.values import atlas_name, label, path, whole


def _participant(parser: ArgumentParser) -> None:
    """Predict a connectome for every BOLD run of a dataset, raw or preprocessed."""
    options.add_version(parser)
    options.add_participant_level(parser)
    options.add_execution(parser.add_argument_group("running"))


def _group(parser: ArgumentParser) -> None:
    """Gather the participant level's results, and compare two groups."""
    options.add_folders(parser)
    options.add_labels(parser, "sub", "--participant-label", "--participant_label")
    parser.add_argument(
        "--atlas", type=atlas_name, metavar="NAME", help="whose results, if there are several"
    )
    options.add_contrast(parser)
    options.add_seed(parser)
    options.add_nprocs(parser)
    options.add_no_reports(parser)


def _slurm(parser: ArgumentParser) -> None:
    """Write a SLURM job array for the participants who are not finished, and a group job."""
    options.add_participant_level(parser)
    options.add_array(parser.add_argument_group("the jobs"))
    options.add_contrast(parser.add_argument_group("the group job"))


def _train(parser: ArgumentParser) -> None:
    """Train a model on people who have both fMRI and a structural connectome."""
    options.add_pairs(parser)
    parser.add_argument("model", metavar="MODEL", type=path, help="the .safetensors file to write")
    options.add_training(parser)


def _predict(parser: ArgumentParser) -> None:
    """Predict connectomes from region time series or correlation matrices."""
    parser.add_argument("files", metavar="FILE", nargs="+", type=path)
    parser.add_argument("--output-dir", "-o", required=True, type=path, metavar="DIR")
    options.add_prediction(parser)
    options.add_nprocs(parser)


def _evaluate(parser: ArgumentParser) -> None:
    """Score the model on held-out people, beside the group mean and a permuted control."""
    options.add_pairs(parser)
    parser.add_argument("output_dir", metavar="OUTPUT_DIR", type=path)
    either = parser.add_mutually_exclusive_group().add_argument
    either("--folds", type=whole(2), metavar="K", help="default: the table's fold column, else 5")
    either("--model", type=path, help="score this model, which must not have seen these people")
    options.add_training(parser)


def _fetch(parser: ArgumentParser) -> None:
    """Download atlases from TemplateFlow and check them. No other command uses the network."""
    example = "such as Schaefer2018_desc-100Parcels7Networks"
    parser.add_argument("atlases", metavar="ATLAS", nargs="+", help=example)
    parser.add_argument("--space", type=label("space"), help="default: the most usual that has it")


def _demo(parser: ArgumentParser) -> None:
    """Write a small simulated dataset, then track, train and predict on it, offline."""
    parser.add_argument("directory", metavar="DIR", type=path)


COMMANDS = {
    "participant": _participant,
    "group": _group,
    "slurm": _slurm,
    "train": _train,
    "predict": _predict,
    "evaluate": _evaluate,
    "fetch": _fetch,
    "demo": _demo,
}
