"""Real datasets' names and sidecars. The expected files were read off the names."""

import tarfile

import pytest

from f2s_bids_app.diffusion_runs import find_diffusion
from f2s_bids_app.discovery import find_runs, list_participants
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.pairing import list_pairs

MNI = "space-MNI152NLin2009cAsym"
VISITS = [
    (f"ses-0{session}", f"ses-0{session}_task-{task}")
    for session in "12"
    for task in ("nback_run-01", "nback_run-02", "rest")
]
ECHOES = {"cuedSGT": (2, [0.013, 0.027, 0.043]), "rest": (3, [0.0137, 0.03, 0.047])}
TIMINGS = {
    **dict.fromkeys(["clusteredST", "clusteredTA", "deprecated"], 14 / 8),
    **{"constantDelay": 2, "constantST": 2, "dense": 1},
}


def raw_dwi(*starts, tables=None):
    ends = (".nii.gz", ".bvec", ".bval")
    images, *own = ([f"{start}dwi{end}" for start in starts] for end in ends)
    return [*images, *(tables or own[0] + own[1])]


def qsiprep(start):
    ends = ("preproc_dwi.nii.gz", "preproc_dwi.b", "brain_mask.nii.gz")
    return [
        *(f"{start}_space-ACPC_desc-{end}" for end in ends),
        "space-ACPC_desc-preproc_T1w.nii.gz",
    ]


# Participants, then each one's BOLD runs (with their TR) and DWI scans, less the sub- of each name.
LAYOUTS = {
    "ds000001-fmriprep": (
        ["10", "11", "13", "16"],
        [
            [
                f"task-balloonanalogrisktask_run-{run}_{MNI}_res-2_desc-preproc_bold.nii.gz",
                f"task-balloonanalogrisktask_run-{run}_{MNI}_res-2_desc-brain_mask.nii.gz",
                f"task-balloonanalogrisktask_run-{run}_desc-confounds_timeseries.tsv",
                2,
            ]
            for run in "123"
        ],
        [],
    ),
    "ds000117": (
        ["01", "02"],
        [
            [
                f"ses-mri_task-facerecognition_run-0{run}_bold.nii.gz",
                "ses-mri_acq-mprage_T1w.nii.gz",
                2,
            ]
            for run in range(1, 10)
        ],
        [[*raw_dwi("ses-mri_"), "ses-mri_acq-mprage_T1w.nii.gz"]],
    ),
    "ds003752-fmriprep": (["01", "02"], [], []),
    "ds210": (
        ["01", "02"],
        [
            [
                *(f"task-{task}_run-0{run}_echo-{echo}_bold.nii.gz" for echo in "123"),
                ECHOES[task][0],
            ]
            for task, runs in (("cuedSGT", "1234"), ("rest", "1"))
            for run in runs
        ],
        [],
    ),
    "dwi_deriv": (["01"], [], [["dwi.nii", "dwi.bvec", "dwi.bval"]]),
    "eeg_rest_fmri": (
        ["32", "35", "36"],
        [["task-rest_bold.nii.gz", "acq-y224_T1w.nii.gz", 2.16]],
        [[*raw_dwi("acq-NODDI10DIR_", "acq-NODDI33DIR_"), "acq-y224_T1w.nii.gz"]],
    ),
    "genetics_ukbb": (
        [f"{number:02}" for number in range(1, 15)],
        [
            [f"task-{task}_bold.nii.gz", "acq-MPRAGE_T1w.nii.gz", 0.735]
            for task in ("FaceShapeEmotion", "rest")
        ],
        [[*raw_dwi("", tables=["/dwi.bvec", "/dwi.bval"]), "acq-MPRAGE_T1w.nii.gz"]],
    ),
    "synthetic": (
        ["01", "02"],
        [[f"{run}_bold.nii", f"{session}_T1w.nii", 2.5] for session, run in VISITS],
        [],
    ),
    "synthetic/derivatives/fmriprep": (
        ["01", "02"],
        [
            [f"{run}_{MNI}_desc-preproc_bold.nii", f"{run}_{MNI}_label-brain_mask.nii", 2.5]
            for _, run in VISITS
        ],
        [],
    ),
    "volume_timing": (
        ["01"],
        [[f"task-rest_acq-{kind}_bold.nii.gz", TIMINGS[kind]] for kind in sorted(TIMINGS)],
        [],
    ),
    "qsiprep_DSDTI/qsiprep": (["PNC"], [], [qsiprep("acq-realistic")]),
    "qsiprep_forrest_gump": (["01"], [], [qsiprep("ses-forrestgump")]),
    "qsiprep_intramodal_template": (
        ["tester"],
        [],
        [qsiprep("ses-1_acq-HASC55PA"), qsiprep("ses-2_acq-HASC55AP")],
    ),
}
XCPD = {"xcp_d_test_ds001419_nifti": 4, "xcp_d_test_fmriprep_without_freesurfer": 2}


@pytest.fixture(scope="module")
def root(real_data, tmp_path_factory):
    """The skeletons, with each list of files made into a folder."""
    with tarfile.open(real_data / "bids_skeletons.tar.gz") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("real"), filter="data")
    root = folder / "bids_skeletons"
    for listing in (root / "file_lists").iterdir():
        for name in (name for name in listing.read_text().split() if "." in name):
            path = root / listing.name.removesuffix("_outputs.txt") / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text('{"RepetitionTime": 2}' * name.endswith(".json"))
    return root


def test_every_layout_is_covered(root):
    covered = {name.split("/")[0] for name in (*LAYOUTS, *XCPD)}
    assert {path.name for path in root.iterdir()} == {*covered, "file_lists"}


@pytest.mark.parametrize("name", LAYOUTS)
def test_runs_and_their_companions(name, root):
    (labels, bold, dwi), dataset = LAYOUTS[name], root / name
    assert list_participants(dataset, None) == labels

    def names(run, label):
        return [
            f"/{path.name}" if path.parent == dataset else path.name.removeprefix(f"sub-{label}_")
            for path in run.files
        ]

    for label in labels:
        runs = find_runs(dataset, label, {}, None)
        assert [[*names(run, label), run.repetition_time] for run in runs] == bold
        assert [names(scan, label) for scan in find_diffusion(dataset, label, {})] == dwi


def test_echo_times_are_inherited_by_task(root):
    times = [run.echo_times for run in find_runs(root / "ds210", "02", {}, None)]
    assert times == [ECHOES["cuedSGT"][1]] * 4 + [ECHOES["rest"][1]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ds003752-fmriprep", "has no BOLD run; f2s reads func/*_bold.nii[.gz]"),
        ("qsiprep_forrest_gump", "with --tractography dwi/*_dwi.nii[.gz]"),
        ("qsiprep_DSDTI", "has no sub-* folders"),
    ],
)
def test_a_layout_without_runs_gets_a_reason(name, cause, root, f2s, tmp_path):
    status, log = f2s(root / name, tmp_path, "participant")
    assert (status, cause in log) == (2, True)


@pytest.mark.parametrize("name", XCPD)
def test_xcpds_images_are_not_denoised_again(name, root):
    causes = [refusal.error.cause for refusal in find_runs(root / name, "01", {}, None)]
    assert causes == ["this run has no desc-preproc image"] * XCPD[name]


def test_xcpds_series_are_paired_by_atlas(root, tmp_path):
    (tmp_path / "sub-01/dwi").mkdir(parents=True)
    (tmp_path / "sub-01/dwi/sub-01_space-ACPC_connectivity.mat").touch()
    without, with_series = (root / name for name in XCPD)
    with pytest.raises(InputError, match=r"has no .*_stat-mean_timeseries\.tsv"):
        list_pairs(without, None, tmp_path)
    with pytest.raises(InputError, match="4S156Parcels, Schaefer100; choose with --atlas"):
        list_pairs(with_series, None, tmp_path)
    found = list_pairs(with_series, "Schaefer100", tmp_path)["functional"]
    assert [path.name for path in found] == [
        f"sub-01_task-mixedgamblestask_run-{run}_{MNI}_atlas-Schaefer100_stat-mean_timeseries.tsv"
        for run in "12"
    ]
