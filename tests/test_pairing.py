import json
import logging
import os

import numpy as np
import pandas as pd
import pytest
from helpers import one, read_matrix, write_pairs
from scipy.io import savemat

from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.connectivity import correlate, shares, to_edges, to_matrix
from f2s_pipeline.errors import InputError
from f2s_pipeline.io import records
from f2s_pipeline.io.connectomes import read_structural
from f2s_pipeline.io.pairing import list_pairs
from f2s_pipeline.io.pairs import read_pairs
from f2s_pipeline.model.card import read_card
from f2s_workflows.interfaces import TrainModel
from f2s_workflows.training import init_train_wf

SERIES = "atlas-Toy_stat-mean_timeseries.tsv"
COUNTS = "atlas-Toy_stat-count_desc-empiricalSC_relmat.tsv"


def place(root, datatype, name):
    folders = [part for part in name.split("_") if part.startswith(("sub-", "ses-"))]
    root.joinpath(*folders, datatype).mkdir(parents=True, exist_ok=True)
    return root.joinpath(*folders, datatype, name)


def write_series(root, name, cohort, index):
    table = pd.DataFrame(cohort.scans[index].series, columns=cohort.regions)
    table.to_csv(place(root, "func", name), sep="\t", index=False)


def write_counts(root, name, cohort, index):
    table = pd.DataFrame(to_matrix(cohort.shares[index]), cohort.regions, cohort.regions)
    table.to_csv(place(root, "dwi", name), sep="\t", index_label="Node")


def test_a_folder_is_paired_by_participant_and_session(cohort, tmp_path, f2s):
    out = tmp_path / "out"
    for index in range(6):
        write_series(out, f"sub-0{index}_ses-a_task-rest_{SERIES}", cohort, index)
        write_counts(out, f"sub-0{index}{'_ses-a' * (index > 0)}_{COUNTS}", cohort, index)
    write_series(out, f"sub-01_ses-b_task-rest_{SERIES}", cohort, 10)
    write_series(out, f"sub-fmri_task-rest_{SERIES}", cohort, 11)
    write_counts(out, f"sub-dwi_{COUNTS}", cohort, 12)

    status, log = f2s("train", out, tmp_path / "model", "--epochs", 1)
    assert status == 0
    assert [line.split("Left out ")[1] for line in log.splitlines() if "Left out" in line] == [
        "sub-01 ses-b: no structural connectome",
        "sub-dwi: no fMRI series",
        "sub-fmri: no structural connectome",
    ]
    card = read_card(tmp_path / "model")
    assert (card.atlas, card.people, card.runs) == ("Toy", 6, 6)

    (out / "dataset_description.json").write_text(
        json.dumps({"DatasetLinks": {"preprocessed": ".."}})
    )
    (tmp_path / "participants.tsv").write_text("participant_id\tfamily_id\n1\tx\nsub-02\tx\n")
    found = read_pairs(out)
    np.testing.assert_allclose(found.shares, cohort.shares[:6])
    assert [person.family for person in found.people[:3]] == ["sub-00", "family x", "family x"]


def test_xcpd_series_with_qsirecon_counts(cohort, tmp_path):
    xcpd, qsirecon, start = tmp_path / "xcp_d", tmp_path / "qsirecon", "sub-01_task-rest"
    for name, index in ((f"{start}_run-1", 0), (f"{start}_run-2", 1), (start, 2)):
        write_series(xcpd, f"{name}_space-fsLR_{SERIES.replace('atlas', 'seg')}", cohort, index)
    write_series(xcpd, f"{start}_run-1_space-fsLR_seg-Other_stat-mean_timeseries.tsv", cohort, 3)
    moved = np.arange(600) % 7 == 0
    outliers = pd.DataFrame({"framewise_displacement": 1 * moved})
    outliers.to_csv(place(xcpd, "func", f"{start}_run-1_outliers.tsv"), index=False)
    backwards = to_matrix(cohort.shares[0])[::-1, ::-1]
    savemat(
        place(qsirecon, "dwi", "sub-01_space-ACPC_connectivity.mat"),
        {
            "command": "tck2connectome",
            "atlas_Toy_region_ids": np.arange(1, 21),
            "atlas_Toy_region_labels": np.array(cohort.regions[::-1], object),
            "atlas_Toy_radius2_meanlength_connectivity": np.ones((20, 20)),
            "atlas_Toy_sift_invnodevol_radius2_count_connectivity": np.ones((20, 20)),
            "atlas_Toy_radius2_count_connectivity": 1e5 * backwards,
        },
        long_field_names=True,
    )
    with pytest.raises(InputError, match="Other, Toy; choose with --atlas"):
        read_pairs(xcpd, structural_dir=qsirecon)
    with pytest.raises(InputError, match=r"has no atlas Other \(it has Toy\)"):
        read_pairs(xcpd, "Other", structural_dir=qsirecon)
    (person,) = read_pairs(xcpd, "Toy", cohort.regions, qsirecon).people
    assert [len(scan.series) for scan in person.scans] == [514, 600]
    np.testing.assert_allclose(person.scans[0].fc, correlate(cohort.scans[0].series[~moved]))
    np.testing.assert_allclose(person.shares, cohort.shares[0])


def test_qsirecons_aal116_gives_aal90(tmp_path):
    regions = load_aal90().regions
    matrix = to_matrix(np.random.default_rng(0).random(116 * 115 // 2))
    labels = [*regions, *(f"Cerebellum_{k}" for k in range(26))]
    contents = {"atlas_AAL116_region_labels": labels, "atlas_AAL116_count_end_connectivity": matrix}
    savemat(tmp_path / "a.mat", contents, long_field_names=True)
    found = read_structural(tmp_path / "a.mat", regions, "AAL90")
    np.testing.assert_allclose(shares(found), shares(to_edges(matrix[:90, :90])))


def test_the_training_workflow_runs_again_only_when_a_file_changes(cohort, tmp_path, monkeypatch):
    for index in range(8):
        write_series(tmp_path, f"sub-{index}_task-rest_{SERIES}", cohort, index)
        write_counts(tmp_path, f"sub-{index}_{COUNTS}", cohort, index)
    work, calls = TrainModel._run_interface, []
    monkeypatch.setattr(TrainModel, "_run_interface", lambda *a: calls.append(1) or work(*a))

    def run():
        workflow = init_train_wf(epochs=1, device="cpu")
        workflow.base_dir = str(tmp_path / "work")
        workflow.get_node("inputnode").inputs.pairs = tmp_path
        return next(node for node in workflow.run() if node.name == "train").result.outputs

    assert read_card(run().model).verdict == run().verdict
    assert len(calls) == 1
    write_counts(tmp_path, f"sub-0_{COUNTS}", cohort, 20)
    run()
    assert len(calls) == 2


def rewrite(path, change, **options):
    change(pd.read_csv(path, sep="\t", index_col="Node")).to_csv(path, sep="\t", **options)


def test_unnamed_files_are_refused_where_named_ones_disagree_on_the_order(cohort, tmp_path):
    pairs = write_pairs(tmp_path, cohort.select(range(3)))
    rewrite(tmp_path / "sub-simulated000_sc.tsv", lambda table: table.iloc[::-1, ::-1])
    assert read_pairs(pairs).regions == cohort.regions[::-1]
    rewrite(tmp_path / "sub-simulated001_sc.tsv", lambda table: table, header=False, index=False)
    with pytest.raises(InputError, match=r"001_sc.tsv: has no region names.*another order"):
        read_pairs(pairs)


def test_one_person_under_two_ids_is_refused(cohort, tmp_path):
    with pytest.raises(
        InputError, match="sub-simulated000 and sub-simulated002 have the very same"
    ):
        read_pairs(write_pairs(tmp_path, cohort.select(range(3)), [0, 1, 0]))


def test_a_region_that_no_connectome_has_is_not_predicted(cohort, tmp_path, f2s):
    pairs = write_pairs(tmp_path, cohort.select(range(8)))
    for path in tmp_path.glob("*_sc.tsv"):
        rewrite(path, lambda table: table.drop(index="Region004", columns="Region004"))
    assert (
        "No training connectome had Region004"
        in f2s("train", pairs, tmp_path / "model", "--epochs", 1, "--no-reports")[1]
    )
    f2s(
        "predict",
        tmp_path / "sub-simulated000_timeseries.tsv",
        "--model",
        tmp_path / "model",
        "-o",
        tmp_path / "out",
    )
    predicted = read_matrix(one(tmp_path / "out", "*predictedSC*.tsv"))
    assert list(predicted.index[predicted.isna().all()]) == ["Region004"]


def test_families_are_found_in_the_raw_dataset(cohort, tmp_path):
    out, fmriprep = tmp_path / "f2s", tmp_path / "fmriprep"
    for index in range(3):
        write_series(out, f"sub-{index}_task-rest_{SERIES}", cohort, index)
        write_counts(out, f"sub-{index}_{COUNTS}", cohort, index)
    for folder, link in (
        (out, "../fmriprep"),
        (fmriprep, (tmp_path / "raw data").as_uri()),
        (tmp_path / "raw data", "."),
    ):
        folder.mkdir(exist_ok=True)
        (folder / "dataset_description.json").write_text(json.dumps({"DatasetLinks": {"x": link}}))
        (folder / "participants.tsv").write_text("participant_id\tage\nsub-0\t30\n")
    (folder / "participants.tsv").write_text("participant_id\tFamily\nsub-0\tA\nsub-2\tA\n")
    assert [person.family for person in read_pairs(out).people] == ["family a", "sub-1", "family a"]


@pytest.fixture
def folder(cohort, tmp_path):
    for index in range(4):
        write_series(tmp_path, f"sub-0{index}_task-rest_{SERIES}", cohort, index)
        write_counts(tmp_path, f"sub-0{index}_{COUNTS}", cohort, index)
    return tmp_path


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(logging.getLogger("f2s"), "warning", lambda text, *a: said.append(text % a))
    return said


def test_a_folders_unusable_files_are_left_out_by_name(folder, cohort, warnings):
    short = place(folder, "func", f"sub-01_task-short_{SERIES}")
    pd.DataFrame(cohort.scans[9].series[:5], columns=cohort.regions).to_csv(short, index=False)
    (empty := one(folder, "sub-02*relmat.tsv")).write_text("")
    list_pairs(folder).to_csv(folder / "listed.tsv", index=False)  # as the workflow hands it on
    for source in (folder, folder / "listed.tsv"):
        warnings.clear()
        found = read_pairs(source)
        assert [(person.id, len(person.scans)) for person in found.people] == [
            ("sub-00", 1),
            ("sub-01", 1),
            ("sub-03", 1),
        ]
        assert warnings == [
            f"Left out {empty}: the file is empty",
            f"Left out {short}: has 5 volumes; a series needs 11 to 50,000",
            "Left out sub-02: no usable pair",
        ]
    with pytest.raises(InputError, match="unknown regions"):
        read_pairs(folder, regions=list("abcdef"))


def test_outdated_results_are_not_trained_on(folder, cohort, warnings):
    write_series(folder, f"sub-00_task-rest_space-Old_{SERIES}", cohort, 9)
    os.utime(one(folder, "*space-Old*"), (0, 0))
    for path in list(folder.rglob("*.tsv")):
        path.with_suffix(".json").write_text("{}")
    records.write_status(folder, "sub-00_task-rest_bold", "Toy", records.DONE, "")
    records.write_status(folder, "sub-01_task-rest_bold", "Toy", records.FAILED, "a wrong TR")
    records.write_status(folder, "sub-02_dwi", "Toy", records.FAILED, "no bval")
    table = list_pairs(folder)
    assert [path.name for path in table["functional"]] == [
        f"sub-0{index}_task-rest_{SERIES}" for index in (0, 3)
    ]
    assert f"Left out sub-02_{COUNTS}, which is outdated: no bval" in warnings


@pytest.mark.parametrize(
    "text",
    [
        "participant_id\tfamily_id\nsub-00\t7\nsub-01\t007\nsub-02\tn/a\n",
        "Twins, wave 2\r\nParticipant ID,Family,,\r\n0.0,7.0,x,y\r\n1.0,7.0,,\r\n2.0,,,\r\n",
        "\ufeffFAMILY_ID;PARTICIPANT_ID\n\n7;SUB-0\n7;001\nNA;2\n",
    ],
    ids=lambda _: "",
)
def test_families_as_people_list_them(text, folder, warnings):
    (folder / "participants.tsv").write_text(text, newline="")
    assert list(list_pairs(folder)["family_id"]) == ["7", "7", "", ""]
    assert warnings == ["sub-03: not in participants.tsv, so taken to have no relatives"]


def test_a_participants_table_without_groups_stops_nothing(folder):
    (folder / "participants.tsv").write_text("subject\tage\n01\t30\n")
    assert len(list_pairs(folder)) == 4


def test_each_file_is_parsed_once(folder, monkeypatch):
    parse, calls = pd.read_csv, []
    monkeypatch.setattr(pd, "read_csv", lambda *a, **k: calls.append(1) or parse(*a, **k))
    assert (len(read_pairs(folder)), len(calls)) == (4, 8)
