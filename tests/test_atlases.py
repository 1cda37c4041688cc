import functools
import gzip
import http.server
import threading
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from helpers import (
    contents,
    one,
    page_text,
    read_matrix,
    read_series,
    sidecar,
    validator_errors,
    write_atlas,
)
from nilearn.maskers import NiftiLabelsMasker

from f2s_pipeline import naming
from f2s_pipeline.api import extract_series
from f2s_pipeline.atlas.choice import find_atlas
from f2s_pipeline.atlas.packaged import load_aal90, load_tissues
from f2s_pipeline.errors import InputError

SCHAEFER = "Schaefer2018_desc-100Parcels7Networks"


def test_another_atlas_without_a_model_and_then_with_one(
    simulated, model, model_file, tmp_path, f2s
):
    names, out = model.card.regions, tmp_path / "out"
    atlas = write_atlas(tmp_path / "my atlas.nii.gz", names, 1000 + 7 * np.arange(len(names)))
    command = [simulated, out, "participant", "--participant-label", "01", "--denoise", "none"]
    status, log = f2s(*command, "--atlas", atlas, reports=True)
    assert (status, "No connectome is predicted" in log) == (0, True)
    assert not list(out.glob("sub-01/func/*SC*"))
    series = read_series(one(out, "*atlas-myatlas_stat-mean_timeseries.tsv"))
    masker = NiftiLabelsMasker(
        atlas, mask_img=one(simulated, "sub-01*mask.nii.gz"), standardize=None
    )
    assert list(series) == names
    np.testing.assert_allclose(
        series, masker.fit_transform(one(simulated, "sub-01*bold.nii.gz")), 1e-4
    )
    assert "No structural connectome was predicted" in page_text(out / "sub-01_atlas-myatlas.html")
    assert f2s(simulated, out, "group", reports=True)[0] == 0
    assert list(read_matrix(one(out / "group", "atlas-myatlas*FC_relmat.tsv"))) == names
    assert validator_errors(out) == []

    assert f2s(*command, "--atlas", atlas, "--model", model_file, reports=True)[0] == 0
    assert list(read_matrix(one(out, "*atlas-myatlas*predictedSC*.tsv"))) == names
    assert "AAL" not in page_text(out / "sub-01_atlas-myatlas.html")

    before = contents(out / "sub-01")
    assert f2s(*command)[0] == 0
    assert before.items() < contents(out / "sub-01").items()
    status, log = f2s(simulated, out, "group")
    assert (status, "AAL90, myatlas; choose with --atlas" in log) == (2, True)
    assert f2s(simulated, out, "group", "--atlas", atlas)[0] == 0
    assert "predictions were moved to" in f2s(*command, "--atlas", atlas)[1]

    write_atlas(atlas, ["Other", *names[1:]])
    status, log = f2s(*command, "--atlas", atlas, "--model", model_file)
    assert (status, f"it needs {names[0]}, and lacks Other" in log) == (2, True)
    status, log = f2s(*command, "--atlas", atlas)
    assert (status, "differs from the atlas myatlas" in log) == (2, True)


def test_an_atlas_may_be_large_label_the_ventricles_and_list_absent_regions(simulated, tmp_path):
    aal, tissues, bold = load_aal90().labels, load_tissues(), one(simulated, "sub-01*bold.nii.gz")
    data = np.where(tissues.data >= 2, 91, aal.data.astype(np.int16))
    data += (data > 0) * 100 * (np.arange(data.shape[2]) // 2 % 3).astype(np.int16)
    data = np.where((aal.data > 0) & (aal.data < 30), aal.data, data)
    nib.save(nib.Nifti1Image(data, aal.affine), tmp_path / "big.nii")
    (tmp_path / "big.csv").write_text("ID,Label\n" + "".join(f"{n},r{n}\n" for n in range(300)))
    big, usual = extract_series(bold, atlas=tmp_path / "big.nii"), extract_series(bold)
    assert list(big) == [f"r{n}" for n in range(1, 300)]
    assert big["r95"].isna().all()
    assert big["r290"].notna().all()
    np.testing.assert_allclose(big.iloc[:, :29], usual.iloc[:, :29], 1e-6)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("index,name\n0,a\n1,b\n2,c\n3,d\n4,e\n", "has no row for label 5"),
        ("index,name\n1,a\n2,A\n3,c\n4,d\n5,e\n", "line 3: its name is repeated"),
        ("index,name\n1,a\n1,b\n3,c\n4,d\n5,e\n", "line 3: its index is repeated"),
        ("index,name\n1,a\n2,=b\n3,c\n4,d\n5,e\n", "line 3: a spreadsheet"),
        ("x,y\n1,a\n2,b\n3,c\n4,d\n5,e\n", "needs the columns index and name"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(table, cause, tmp_path):
    image = write_atlas(tmp_path / "five.nii.gz", list("abcde"))
    (tmp_path / "names.csv").write_text(table)
    with pytest.raises(InputError, match=f"names.csv: {cause}"):
        find_atlas(image, tmp_path / "names.csv").read()


def test_labels_saved_under_a_masks_header_are_recovered(tmp_path):
    aal = load_aal90().labels
    image = nib.Nifti1Image(aal.data.astype(float), aal.affine, dtype=np.uint8)
    image.to_filename(tmp_path / "scaled.nii")
    assert nib.load(tmp_path / "scaled.nii").dataobj.slope != 1
    atlas = find_atlas(tmp_path / "scaled.nii").read()
    np.testing.assert_array_equal(atlas.labels.data, aal.data)
    assert atlas.regions[0] == "scaled_Label1"


def test_an_image_that_is_no_atlas_is_refused(tmp_path):
    with pytest.raises(InputError, match="resampled with interpolation"):
        find_atlas(write_atlas(tmp_path / "a.nii.gz", list("abcde"), [1, 2, 3, 4, 4.5])).read()
    with pytest.raises(InputError, match="pass for the packaged"):
        find_atlas(write_atlas(tmp_path / "aal90.nii.gz", list("abcde")))


def test_tractography_on_another_atlas(tmp_path, f2s):
    from f2s_pipeline.simulation.paired import simulate_paired_dataset

    simulate_paired_dataset(tmp_path / "in", people=1, with_dwi=1)
    aal = load_aal90()
    atlas = write_atlas(tmp_path / "simulated.nii.gz", aal.regions, range(900, 0, -10))
    command = [tmp_path / "in", tmp_path / "out", "participant", "--tractography", "--dwi-only"]
    command += ["--streamlines", 1000, "--tracking", "deterministic"]
    assert f2s(*command)[0] == f2s(*command, "--atlas", atlas)[0] == 0
    usual, turned = (
        one(tmp_path / "out", f"*atlas-{n}*empiricalSC*.tsv") for n in ("AAL90", "simulated")
    )
    pd.testing.assert_frame_equal(read_matrix(turned).iloc[::-1, ::-1], read_matrix(usual))
    assert sidecar(turned)["Atlas"] == "simulated"
    assert validator_errors(tmp_path / "out") == []


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A stand-in for TemplateFlow's server. Names and tables come with the real client."""
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    import templateflow.client

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        local = functools.partial(
            templateflow.client.TemplateFlowClient, s3_root=address, use_datalad=False
        )
        monkeypatch.setattr(templateflow.client, "TemplateFlowClient", local)
        yield tmp_path / "served"
        server.shutdown()


def test_fetching_from_templateflow(archive, tmp_path, f2s):
    name = f"tpl-MNI152NLin6Asym/tpl-MNI152NLin6Asym_res-02_atlas-{SCHAEFER}_dseg.nii.gz"
    served, kept = write_atlas(archive / name, range(90)), tmp_path / "home" / name
    whole, command = served.read_bytes(), ["fetch", SCHAEFER, "--space", "MNI152NLin6Asym"]
    served.write_bytes(whole[:-2])
    status, log = f2s(*command)
    assert (status, "damaged" in log, kept.read_bytes()) == (1, True, b"")

    kept.write_bytes(whole[:1000])  # as another tool's broken download leaves it
    with pytest.raises(InputError, match=f"f2s fetch {SCHAEFER} --space MNI152NLin6Asym"):
        find_atlas(SCHAEFER, space="MNI152NLin6Asym")
    served.write_bytes(whole)
    assert f2s(*command)[0] == 0
    atlas = find_atlas(SCHAEFER, space="MNI152NLin6Asym").read()
    assert (atlas.name, len(atlas.regions)) == ("Schaefer2018100Parcels7Networks", 100)
    assert atlas.regions[0] == "7Networks_LH_Vis_1"
    assert gzip.decompress(kept.read_bytes()) == gzip.decompress(whole)

    for wrong, cause in {
        "Schaefer2018": "it has Schaefer2018_desc-1000Parcels17Networks",
        "DiFuMo_desc-64dimensions": "probabilistic",
        "AAL": "it has CerebrA, HCP",
    }.items():
        with pytest.raises(InputError, match=cause):
            find_atlas(wrong)


def test_templateflow_is_never_asked_unless_fetching(simulated, tmp_path, f2s, monkeypatch):
    monkeypatch.setenv("TEMPLATEFLOW_HOME", str(tmp_path / "home"))
    status, log = f2s(simulated, tmp_path / "out", "participant", "--atlas", SCHAEFER)
    assert (status, f"f2s fetch {SCHAEFER}" in log, list(tmp_path.iterdir())) == (2, True, [])


def test_an_atlas_named_as_a_task_keeps_its_entity():
    assert naming.prefix(Path("sub-1_task-motor_bold.nii"), "motor").endswith("_atlas-motor")
