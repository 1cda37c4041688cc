import json
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd

from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.connectivity import to_matrix
from f2s_pipeline.evaluation.scores import score_people, summarise

AWKWARD = """José's "scans" $HOME `id` 100%j, a;b"""


def one(folder, pattern):
    (path,) = [
        path for path in folder.rglob(pattern) if "/." not in str(path.relative_to(folder.parent))
    ]
    return path


def read_matrix(path):
    return pd.read_csv(path, sep="\t", index_col="Node")


def read_series(path):
    return pd.read_csv(path, sep="\t")


def sidecar(table):
    return json.loads(table.with_suffix(".json").read_text())


def page_text(path):
    """What a browser would show. The page must load nothing, and hold no markup of a user's."""
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed(path.read_text())
    assert not {"script", "link", "iframe", "b"} & {tag for tag, _ in tags}
    assert all(attributes.get("src", "data:").startswith("data:") for _, attributes in tags)
    return " ".join(text)


def errors(log):
    return [line for line in log.splitlines() if "f2s: error" in line]


def validator_errors(folder):
    validator = Path(sys.executable).with_name("bids-validator-deno")
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    result = subprocess.run([validator, folder, "--json"], capture_output=True, env=environment)
    return [
        issue
        for issue in json.loads(result.stdout)["issues"]["issues"]
        if issue["severity"] == "error"
    ]


def contents(folder):
    """Every visible file's bytes, by relative path."""
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if name.parts[0][0] != "."}


def scores_of(predicted, cohort):
    """Of predictions for the people after the first 48, which are to train on."""
    people = score_people(np.array(predicted), cohort.shares[48:], cohort.shares[:48].mean(axis=0))
    return summarise(people, np.arange(len(people)))["value"]


def write_pairs(folder, cohort, structural_order=None, **columns):
    """Write a cohort's files and pairs table; optionally give people each other's connectomes."""
    folder.mkdir(exist_ok=True)
    names, rows = list(cohort.regions), []
    order = np.arange(len(cohort)) if structural_order is None else structural_order
    for person, donor in zip(cohort.people, order, strict=True):
        series = pd.DataFrame(person.scans[0].series, columns=names)
        series.to_csv(folder / f"{person.id}_timeseries.tsv", sep="\t", index=False)
        matrix = pd.DataFrame(to_matrix(cohort.people[donor].shares), names, names)
        matrix.to_csv(folder / f"{person.id}_sc.tsv", sep="\t", index_label="Node")
        rows.append([person.id, f"{person.id}_timeseries.tsv", f"{person.id}_sc.tsv"])
    table = pd.DataFrame(rows, columns=["participant_id", "functional", "structural"])
    table.assign(**columns).to_csv(folder / "pairs.tsv", sep="\t", index=False)
    return folder / "pairs.tsv"


def write_atlas(path, names, values=None):
    """AAL90's regions, merged into as many as there are names."""
    aal, count = load_aal90().labels, len(names)
    values = np.arange(1, count + 1) if values is None else np.array(values)
    data = np.where(aal.data > 0, values[(aal.data.astype(int) - 1) % count], 0)
    path.parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(data.astype(np.float32), aal.affine), path)
    table = pd.DataFrame({"index": values, "name": names})
    table[::-1].to_csv(str(path).replace(".nii.gz", ".tsv"), sep="\t", index=False)
    return path
