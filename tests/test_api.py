import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from helpers import one, read_matrix, read_series

from f2s_pipeline.api import extract_series, predict_connectome
from f2s_pipeline.errors import InputError


def test_every_route_gives_the_commands_result(simulated, tmp_path, f2s):
    f2s(simulated, tmp_path, "participant", "--participant-label", "01")
    expected, table = (
        read_matrix(one(tmp_path, "*predictedSC*.tsv")),
        one(tmp_path, "*timeseries.tsv"),
    )
    bold, mask, confounds = (
        one(simulated, f"sub-01*{end}") for end in ("bold.nii.gz", "mask.nii.gz", "timeseries.tsv")
    )
    image = nib.load(bold)
    in_memory = nib.Nifti1Image(image.get_fdata(), image.affine)
    series = extract_series(str(bold), mask=nib.load(mask), confounds=confounds)
    np.testing.assert_allclose(series, read_series(table), 1e-6)
    for found in (
        predict_connectome(bold, mask=mask, confounds=confounds),
        predict_connectome(image, mask=mask, confounds=str(confounds)),
        predict_connectome(in_memory, mask=mask, confounds=confounds, repetition_time=2),
        predict_connectome(series.iloc[:, ::-1]),
        predict_connectome(table),
    ):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-3)
        assert "population estimate" in " ".join(found.attrs["Interpretation"])


def test_an_array_takes_the_models_names(model, model_file, cohort):
    scan = cohort.people[-1].scans[0]
    for data in (scan.series, scan.fc):
        found = predict_connectome(data, model_file)
        assert list(found.index) == list(found) == model.card.regions
        assert found.iloc[0, 1] == pytest.approx(model.predict(scan).expected[0], rel=1e-4)


def test_what_would_be_wrong_is_refused(simulated, model_file, tmp_path):
    bold = one(simulated, "sub-01*bold.nii.gz")
    (raw := tmp_path / "sub-01_task-rest_bold.nii.gz").symlink_to(bold)
    (bare := tmp_path / "scan.nii.gz").symlink_to(bold)
    for cause, call in {
        "adult MNI152 space": lambda: predict_connectome(raw),
        "needs its RepetitionTime": lambda: predict_connectome(bare),
        "other regions than AAL90": lambda: predict_connectome(bold, model_file),
        "only an image takes that": lambda: predict_connectome(np.eye(90), denoise="compcor"),
        "give a model for scan": lambda: predict_connectome(bold, atlas=bare),
        "path of a file, not a DataFrame": lambda: extract_series(bold, confounds=pd.DataFrame()),
        "one image, or one table": lambda: predict_connectome([str(bold)] * 2),
        "not in seconds": lambda: extract_series(bold, repetition_time=2000),
        "denoise must be one of": lambda: extract_series(bold, denoise="36p"),
    }.items():
        with pytest.raises(InputError, match=cause):
            call()
