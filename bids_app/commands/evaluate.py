"""f2s evaluate PAIRS OUTPUT_DIR"""

import logging
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from f2s_bids_app.commands import DONE
from f2s_bids_app.commands.train import read_cohort, training_options
from f2s_bids_app.pages import draws_page
from f2s_pipeline import limits, naming
from f2s_pipeline.errors import InputError, blame
from f2s_pipeline.evaluation import comparison, scores
from f2s_pipeline.io.files import checksum, require_apart, require_writable
from f2s_pipeline.io.pairs import read_pairs
from f2s_pipeline.io.scores import write_scores
from f2s_pipeline.model.card import ModelCard
from f2s_pipeline.model.storage import load_model
from f2s_pipeline.model.training import train

log = logging.getLogger("f2s")


def run(arguments: Namespace) -> int:
    tables = (arguments.output_dir / name for name in (naming.PERSON_SCORES, naming.SUMMARY_SCORES))
    require_apart(tables, [arguments.pairs])
    require_writable(arguments.output_dir)
    about = {"Sources": [arguments.pairs.name], "Seed": arguments.seed}
    if arguments.model:
        table, cards = _test_model(arguments)
        about |= {
            "Method": "a given model on these pairs",
            "ModelSHA256": checksum(arguments.model),
        }
    else:
        table, cards = _cross_validate(arguments)
        about |= {"Method": f"{table['fold'].nunique()}-fold cross-validation"}
        about |= {"Preset": cards[0].preset, "Settings": cards[0].settings}
        about |= {"AdaptedFrom": checksum(arguments.init)} if arguments.init else {}
    people, families = table["participant_id"].nunique(), table["family"].nunique()
    about |= {"Atlas": cards[0].atlas, "People": people, "Families": families}
    summary = comparison.summarise(table)
    skill = summary.loc["skill", ["model", "model_lower", "model_upper"]]
    verdict = scores.verdict(
        skill.set_axis(["value", "lower", "upper"]), people, families, adapted=bool(arguments.init)
    )
    write_scores(arguments.output_dir, table, summary, about | {"Verdict": verdict})
    page = arguments.output_dir / naming.page("evaluation")
    if draws_page(page, wanted=not arguments.no_reports):
        from f2s_pipeline.reports.models import write_evaluation_page

        statements = [verdict, f"Method: {about['Method']}.", *filter(None, [cards[0].caveat])]
        write_evaluation_page(scores.with_skill(table), summary, cards, statements, page)
    for checkpoint in arguments.output_dir.glob(".fold*.checkpoint"):
        checkpoint.unlink()

    shown = summary[[*comparison.PREDICTORS, "people"]].rename_axis(None)
    for line in shown.to_string(float_format="{:.4f}".format, na_rep="n/a").splitlines():
        log.info("%s", line)
    log.info("%s", verdict)
    log.info("The scores are in %s", arguments.output_dir)
    return DONE


def _test_model(arguments: Namespace) -> tuple[pd.DataFrame, list[ModelCard]]:
    if unused := [
        name for name in ("preset", "epochs", "init", "atlas") if getattr(arguments, name)
    ]:
        raise InputError(f"--{unused[0]} is for training, and with --model nothing is trained")
    model = load_model(arguments.model, arguments.device)
    cohort = read_pairs(
        arguments.pairs, model.card.atlas, model.card.regions, arguments.structural_dir
    )
    if model.card.caveat:
        log.info("%s", model.card.caveat)
    log.info("A model holds no ids: make sure yourself that it was not trained on these people.")
    return comparison.compare(model, cohort, fold="n/a", seed=arguments.seed, progress=True), [
        model.card
    ]


def _cross_validate(arguments: Namespace) -> tuple[pd.DataFrame, list[ModelCard]]:
    cohort, options, tables, cards = read_cohort(arguments), training_options(arguments), [], []
    with blame(arguments.pairs):
        folds = cohort.test_folds(arguments.folds, arguments.seed)
        names = sorted(set(folds), key=lambda name: (len(name), name))
        fewest = min(cohort.select(np.flatnonzero(folds != name)).families for name in names)
        if fewest < limits.MIN_PEOPLE:
            raise InputError(
                f"one of the {len(names)} folds leaves {fewest} unrelated people to train on, and "
                f"{limits.MIN_PEOPLE} are needed; use more people or more --folds"
            )
        for number, name in enumerate(names, 1):
            inside, outside = np.flatnonzero(folds == name), np.flatnonzero(folds != name)
            log.info(
                "Fold %d of %d: training on %d, testing on %d",
                number,
                len(names),
                len(outside),
                len(inside),
            )
            model = train(
                cohort.select(outside),
                options,
                Path(arguments.output_dir, f".fold{number}.checkpoint"),
            )
            cards.append(model.card)
            tested = cohort.select(inside)
            tables.append(
                comparison.compare(
                    model, tested, fold=str(name), seed=arguments.seed, progress=True
                )
            )
    return pd.concat(tables, ignore_index=True), cards
