import json
from pathlib import Path

import pytest

from f2s_bids_app.discovery import Refusal, Run, find_runs, list_participants, read_filters
from f2s_bids_app.raw_runs import RawRun
from f2s_pipeline.errors import InputError

MNI = "space-MNI152NLin2009cAsym"
BOLD = f"{MNI}_desc-preproc_bold.nii.gz"


def lay_out(root, *names, sidecars=None):
    for name, content in (dict.fromkeys(names, "") | (sidecars or {})).items():
        session = [part for part in name.split("_") if part.startswith("ses-")]
        datatype = "anat" if "T1w.nii" in name else "func"
        folder = (
            root.joinpath(name.split("_")[0], *session, datatype)
            if name.startswith("sub-")
            else root
        )
        folder.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return root


def find(root, filters=None, space=None, participant="01"):
    return list(find_runs(root, participant, filters or {}, space))


def test_each_run_is_found_once_with_its_own_companions(tmp_path):
    start = "sub-01_task-rest_acq-a+b_dir-AP"
    lay_out(
        tmp_path,
        f"{start}_run-1_{MNI}_res-1_desc-preproc_bold.nii.gz",
        f"{start}_run-1_{MNI}_res-2_desc-preproc_bold.nii.gz",
        f"{start}_run-1_{MNI}_res-1_desc-brain_mask.nii.gz",
        f"{start}_run-1_{MNI}_res-2_desc-brain_mask.nii.gz",
        f"{start}_run-1_space-MNI152NLin6Asym_desc-preproc_bold.nii.gz",
        f"{start}_run-1_space-T1w_desc-preproc_bold.nii.gz",
        f"{start}_run-1_echo-1_desc-preproc_bold.nii.gz",
        f"{start}_run-1_part-phase_{BOLD}",
        f"{start}_run-01_desc-confounds_regressors.tsv",
        f"{start}_run-2_{BOLD}",
        f"{start}_desc-confounds_timeseries.tsv",
    )
    first, second = find(tmp_path)
    assert first.bold.name == f"{start}_run-1_{MNI}_res-2_desc-preproc_bold.nii.gz"
    assert "res-2" in first.mask.name
    assert first.confounds.name.endswith("run-01_desc-confounds_regressors.tsv")
    assert (second.mask, second.confounds) == (None, None)
    assert "NLin6Asym" in find(tmp_path, space="MNI152NLin6Asym")[0].bold.name


@pytest.mark.parametrize(
    ("entities", "named"),
    [("space-T1w_", "T1w"), ("", "native"), ("space-MNIInfant_cohort-2_", "MNIInfant")],
)
def test_other_spaces_are_refused_by_name(entities, named, tmp_path):
    (refusal,) = find(lay_out(tmp_path, f"sub-01_task-rest_{entities}desc-preproc_bold.nii.gz"))
    assert f"only in space {named}; accepted: MNI152NLin2009cAsym" in str(refusal.error)


def test_folder_names_do_not_leak_into_entities(tmp_path):
    root = lay_out(tmp_path / "task-foo" / "ses-old" / "sub-99", f"sub-01_task-rest_{BOLD}")
    assert len(find(root, {"task": "rest"})) == 1
    assert find(root, {"task": "foo"}) == find(root, {"session": "old"}) == []


def test_the_nearest_sidecar_gives_the_repetition_time(tmp_path):
    lay_out(
        tmp_path,
        *(f"sub-01_task-{task}_{BOLD}" for task in "abcde"),
        sidecars={
            "task-a_bold.json": {"RepetitionTime": 1.5},
            "task-b_bold.json": {"RepetitionTime": 1.5},
            f"sub-01_task-b_{MNI}_desc-preproc_bold.json": {"RepetitionTime": 0.8},
            f"sub-01_task-b_{MNI}_cohort-1_desc-preproc_bold.json": {"RepetitionTime": 9},
            "task-c_bold.json": {"VolumeTiming": [0, 3, 6]},
            "task-e_bold.json": {"RepetitionTime": 2000},
        },
    )
    *runs, refusal = find(tmp_path)
    assert [run.repetition_time for run in runs] == [1.5, 0.8, 3, None]
    assert "task-e_bold.json: its RepetitionTime, 2000" in str(refusal.error)


def test_a_broken_sidecar_stops_only_its_own_run(tmp_path):
    names = [f"sub-01_task-a_{BOLD}", f"sub-01_task-b_{BOLD}", f"sub-02_task-a_{BOLD}"]
    broken = {name.replace(".nii.gz", ".json"): "{" for name in names[1:]}
    assert [type(found) for found in find(lay_out(tmp_path, *names, sidecars=broken))] == [
        Run,
        Refusal,
    ]


def test_links_are_followed_and_unfetched_ones_explained(tmp_path):
    store = lay_out(tmp_path / "store", f"sub-01_task-a_{BOLD}")
    (store / "sub-01/func" / f"sub-01_task-b_{BOLD}").symlink_to("annex/objects/absent")
    (tmp_path / "bids").mkdir()
    (tmp_path / "bids/sub-01").symlink_to(store / "sub-01")
    assert list_participants(tmp_path / "bids", None) == ["01"]
    run, refusal = find(tmp_path / "bids")
    assert run.bold.is_relative_to(tmp_path / "bids")
    assert "datalad get" in str(refusal.error)


def test_filter_files_work_as_in_fmriprep(tmp_path):
    lay_out(tmp_path, f"sub-01_ses-1_task-a_run-02_{BOLD}", f"sub-01_ses-2_task-a_{BOLD}")

    def sessions(**query):
        (tmp_path / "filter.json").write_text(json.dumps({"bold": query}))
        return [
            run.bold.parts[-3] for run in find(tmp_path, read_filters(tmp_path / "filter.json"))
        ]

    assert sessions(run=None, datatype="func") == ["ses-2"]
    assert sessions(run="*") == sessions(run=2) == sessions(session="1") == ["ses-1"]
    with pytest.raises(InputError, match="unknown entities"):
        sessions(colour="red")


def test_raw_runs_are_told_from_derivatives_by_their_names(tmp_path):
    names = ["a_bold.nii", "a_part-phase_bold.nii", "b_bold.nii", f"b_{BOLD}", "c_bold.nii"]
    names += ["c_desc-preproc_bold.nii"]
    a, b, c = find(lay_out(tmp_path, *(f"sub-01_task-{name}" for name in names)))
    assert (type(a), type(b), type(c)) == (RawRun, Run, RawRun)
    assert (a.bold.name, c.bold.name) == ("sub-01_task-a_bold.nii", "sub-01_task-c_bold.nii")


def test_a_run_takes_its_sessions_t1w_or_else_another(tmp_path):
    anatomy = ["1_ce-gad", "1_run-1_part-phase", "1_run-2", "2_acq-a", "2_acq-b"]
    lay_out(
        tmp_path,
        *(f"sub-01_ses-{session}_task-a_bold.nii" for session in "123"),
        *(f"sub-01_ses-{entities}_T1w.nii" for entities in anatomy),
    )

    def chosen(**t1w):
        runs = find_runs(tmp_path, "01", {}, None, t1w)
        return [run.t1w and run.t1w.name[11:-8] for run in runs]

    assert chosen() == ["1_run-2", "2_acq-a", "1_run-2"]
    assert chosen(acquisition="b") == ["2_acq-b"] * 3
    assert chosen(acquisition="none") == [None] * 3


def test_echoes_are_one_run_in_the_order_of_their_times(tmp_path):
    times = {"a_echo-1": 0.04, "a_echo-2": 0.01, "b_echo-1": 0.01, "c_echo-1": 14, "c_echo-2": 28}
    lay_out(
        tmp_path,
        *(f"sub-01_task-{task}_echo-{echo}_bold.nii" for task in "abc" for echo in (1, 2)),
        sidecars={f"task-{name}_bold.json": {"EchoTime": time} for name, time in times.items()},
    )
    run, untimed, in_milliseconds = find(tmp_path)
    assert ("echo-2" in run.bold.name, run.echo_times) == (True, [0.01, 0.04])
    assert "b_echo-2_bold.nii: combining the echoes needs its EchoTime" in str(untimed.error)
    assert "its EchoTime, 14, is not a plausible" in str(in_milliseconds.error)


def test_a_stray_copy_of_a_sidecar_applies_to_nothing(tmp_path):
    stray = {"Copy of task-b_bold.json": {"RepetitionTime": 9}}
    (run,) = find(lay_out(tmp_path, f"sub-01_task-a_{BOLD}", sidecars=stray))
    assert run.repetition_time is None


def test_the_top_folder_is_listed_once_for_all_participants(tmp_path, monkeypatch):
    names = [f"sub-{label}_task-{task}_{BOLD}" for label in "123" for task in "ab"]
    lay_out(tmp_path, *names, sidecars={"bold.json": {"RepetitionTime": 2}})
    glob, listed = Path.glob, []
    monkeypatch.setattr(Path, "glob", lambda folder, x: listed.append(folder) or glob(folder, x))
    runs = [run for label in "123" for run in find(tmp_path, participant=label)]
    assert [run.repetition_time for run in runs] == [2] * 6
    assert listed.count(tmp_path) == 1
