"""Score the TSVs that `f2s train` and `f2s predict` write, over a cohort's four folds.

Usage: F2S_DATA=... python benchmarks/accuracy.py COHORT SCRATCH_DIR [--shuffled] [--epochs N]
Finished folds are kept in SCRATCH_DIR and not redone.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import cohorts
import numpy as np
import pandas as pd
import realism
import torch

from f2s_pipeline import naming
from f2s_pipeline.connectivity import shares, to_edges, to_matrix
from f2s_pipeline.evaluation.scores import score_people, summarise
from f2s_pipeline.io.tables import read_numbers
from f2s_pipeline.model.calibration import tail_shares
from f2s_pipeline.model.card import read_card
from f2s_pipeline.model.marginals import fit_marginals

SAMPLES = 2


def f2s(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "f2s_bids_app", *map(str, arguments)], check=True)


def train(folder: Path, functional: np.ndarray, sc: np.ndarray, options: list[str]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    rows = ["participant_id\tfunctional\tstructural"]
    for index, (scan, edges) in enumerate(zip(functional, sc, strict=True)):
        np.save(folder / f"f{index}.npy", scan)
        np.save(folder / f"s{index}.npy", to_matrix(edges))
        rows.append(f"{index:03}\tf{index}.npy\ts{index}.npy")
    (folder / "pairs.tsv").write_text("\n".join(rows))
    if not (model := folder / "model.safetensors").exists():
        f2s("train", folder / "pairs.tsv", model, *options)
    return model


def predict(folder: Path, model: Path, functional: np.ndarray) -> dict[str, np.ndarray]:
    """Each kind of output, as (people, edges)."""
    folder.mkdir(exist_ok=True)
    files = [folder / f"p{index}.npy" for index in range(len(functional))]
    if not (folder / f"{files[-1].stem}_{naming.PREDICTED}").exists():
        for file, scan in zip(files, functional, strict=True):
            np.save(file, scan)
        f2s("predict", *files, "--model", model, "--output-dir", folder, "--samples", SAMPLES)
    endings = [
        naming.PREDICTED,
        naming.LOWER,
        naming.UPPER,
        *map(naming.sample, range(1, SAMPLES + 1)),
    ]
    return {
        ending: np.stack(
            [to_edges(read_numbers(folder / f"{f.stem}_{ending}").values) for f in files]
        )
        for ending in endings
    }


def accuracy(predicted: np.ndarray, measured: np.ndarray, training: np.ndarray) -> pd.Series:
    people = score_people(predicted, measured, training.mean(axis=0))
    return summarise(people, np.arange(len(people)))["value"]


def tails(
    outputs: dict[str, np.ndarray], measured: np.ndarray, training: np.ndarray
) -> dict[str, pd.Series]:
    """The share outside each bound, by quartile of edge strength, weakest first."""
    rows = map(torch.as_tensor, (measured, outputs[naming.LOWER], outputs[naming.UPPER]))
    marginals = fit_marginals(torch.as_tensor(training, dtype=torch.float32))
    below, above = tail_shares(*rows, marginals).mean(1)[:, 1:].tolist()
    return {"below": pd.Series(below), "above": pd.Series(above)}


def likeness(
    samples: np.ndarray, measured: np.ndarray, training: np.ndarray
) -> dict[str, pd.Series]:
    random, unit = np.random.default_rng(0), training.max()
    sets = {
        "training people": training[random.permutation(len(training))[: len(samples)]],
        "independent edges": realism.independent_edges(training, len(samples), random),
        "Gaussian copula": realism.gaussian_copula(training, len(samples), random),
        "samples": samples,
    }
    real, usual = realism.describe(measured, unit), realism.nearest(measured, training)
    return {
        name: pd.Series(
            realism.distances(realism.describe(drawn, unit), real)
            | {"nearest": realism.nearest(drawn, training) / usual}
        )
        for name, drawn in sets.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", choices=["hcp_schaefer200", "ghent_dk68"])
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--shuffled", action="store_true", help="train on shuffled pairs")
    parser.add_argument("--epochs", help="0 leaves the network untrained")
    arguments = parser.parse_args()
    data, options = (
        cohorts.load(arguments.cohort),
        ["--epochs", arguments.epochs] if arguments.epochs else [],
    )
    sc, results = shares(data["sc"]), defaultdict(list)

    for fold in range(4):
        test = data["fold"] == fold
        training, measured = sc[~test], sc[test]
        name = f"{arguments.cohort}{'-shuffled' * arguments.shuffled}{''.join(options)}-{fold}"
        folder = arguments.scratch / name
        paired = (
            np.random.default_rng(fold).permutation(training) if arguments.shuffled else training
        )
        model = train(folder, data["functional"][~test], paired, options)
        print(f"fold {fold}: network weight {read_card(model).network_weight}")
        outputs = {
            kind: predict(folder / kind, model, data[kind][test])
            for kind in ("functional", "first_run")
            if kind in data
        }
        predictions = {kind: output[naming.PREDICTED] for kind, output in outputs.items()}
        predictions["group mean"] = np.tile(training.mean(axis=0), (len(measured), 1))
        samples = np.vstack([outputs["functional"][naming.sample(k + 1)] for k in range(SAMPLES)])
        tables = {
            "Accuracy": {kind: accuracy(p, measured, training) for kind, p in predictions.items()},
            "Tails": tails(outputs["functional"], measured, training),
            "Realism": likeness(samples, measured, training),
        }
        for title, rows in tables.items():
            results[title].append(pd.DataFrame(rows).T)
    print("Fold 0 alone", results["Accuracy"][0].round(4).to_string(), sep="\n")
    for title, folds in results.items():
        print(title, (sum(folds) / len(folds)).round(4).to_string(), sep="\n")


if __name__ == "__main__":
    main()
