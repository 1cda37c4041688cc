import nibabel as nib
import numpy as np
import pandas as pd
from helpers import contents, one, page_text, write_pairs
from matplotlib.figure import Figure

from f2s_pipeline.atlas import layout
from f2s_pipeline.atlas.packaged import load_aal90
from f2s_pipeline.connectivity import to_edges
from f2s_pipeline.io.files import write_json
from f2s_pipeline.io.images import Volume
from f2s_pipeline.io.outputs import read_person
from f2s_pipeline.io.tables import write_records
from f2s_pipeline.reports import plots
from f2s_pipeline.reports.person import write_person_page

ATLAS = load_aal90()
ONLY = ["participant", "--participant-label", "01"]


def test_a_persons_page_says_what_is_wrong_and_what_ran(dataset, tmp_path, f2s):
    path, out = one(dataset, "sub-01*confounds*.tsv"), tmp_path / "out"
    table = pd.read_csv(path, sep="\t")
    table.assign(framewise_displacement=0.4).to_csv(path, sep="\t", index=False, na_rep="n/a")
    assert f2s(dataset, out, *ONLY, "--denoise", "compcor-gsr", reports=True)[0] == 0
    text = page_text(out / "sub-01.html")
    top, methods = text[: text.index("Predicted connectome")], text[text.index("Methods") :]
    for words in (
        "the head moved much (mean displacement 0.40 mm)",
        "typical connectome only",
        "group mean alone",
    ):
        assert words in top
    for words in (
        "24 motion terms, 2 anatomical CompCor components",
        "global signal",
        "NeuroImage 37",
        "not validated",
    ):
        assert words in methods
    assert "CSF" not in methods
    assert "DIPY" not in methods
    assert (out / "sub-01.html").read_text().count("<img ") == 6

    f2s(dataset, out, *ONLY, "--denoise", "none", reports=True)
    assert "were not denoised" in page_text(out / "sub-01.html")
    f2s(dataset, out, *ONLY, "--denoise", "none", "--no-reports")
    assert (out / "sub-01.html").exists()
    f2s(dataset, out, *ONLY, "--no-reports")
    assert not (out / "sub-01.html").exists()


def test_a_page_needs_only_the_published_files(simulated, tmp_path, f2s):
    f2s(simulated, tmp_path / "out", *ONLY, "--samples", 0, "--no-reports")
    for name, content in contents(tmp_path / "out").items():
        (tmp_path / "copy" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "copy" / name).write_bytes(content)
    page = write_person_page(read_person(tmp_path / "copy", "sub-01"), tmp_path / "page.html")
    assert "Methods" in page_text(page)


def test_statuses_are_read_where_the_first_release_put_them(tmp_path):
    write_json(
        tmp_path / ".records/sub-01/sub-01_task-a_bold.json", {"status": "failed", "reason": "cut"}
    )
    assert read_person(tmp_path, "sub-01").statuses == {"sub-01_task-a_bold": ("failed", "cut")}


def test_training_and_evaluation_pages(cohort, tmp_path, f2s):
    pairs, model = write_pairs(tmp_path, cohort.select(range(16))), tmp_path / "<b>&.safetensors"
    f2s("train", pairs, model, "--epochs", 2, reports=True)
    f2s("evaluate", pairs, tmp_path / "scores", "--folds", 2, "--epochs", 1, reports=True)
    training, evaluation = (
        page_text(tmp_path / "<b>&.html"),
        page_text(tmp_path / "scores/evaluation.html"),
    )
    assert "Training of <b>&.safetensors" in training
    for text in (training, evaluation):
        for words in ("beat the group mean", "Calibration", "Learning curves"):
            assert words in text


def test_slices_show_left_on_the_left_however_the_scan_is_stored():
    x = nib.affines.apply_affine(ATLAS.labels.affine, np.indices(ATLAS.labels.data.shape).T).T[0]
    stored = nib.Nifti1Image(x, ATLAS.labels.affine).as_reoriented([[1, -1], [0, 1], [2, 1]])
    slices = layout.cut_slices(Volume(stored.get_fdata(), stored.affine), ATLAS.labels)
    drawn = (
        plots.plot_atlas_on_scan(slices["image"], slices["labels"]).axes[0].images[0].get_array()
    )
    middle = drawn[len(drawn) // 4, : drawn.shape[1] // 3]
    assert middle[len(middle) // 4] < 0 < middle[3 * len(middle) // 4]
    assert ATLAS.regions[slices["labels"][3][30].max() - 1].endswith("_L")


def test_matrices_are_drawn_by_hemisphere_and_lobe():
    matrix = np.full((90, 90), 1e-5)
    left, right = ATLAS.regions.index("Precentral_L"), ATLAS.regions.index("Fusiform_R")
    matrix[left, right] = 1e-2
    figure = plots.plot_matrices([plots.Panel("One edge", to_edges(matrix))], ATLAS.regions)
    assert isinstance(figure, Figure)
    assert np.argwhere(figure.axes[0].images[0].get_array() == 1e-2).tolist() == [[0, 89], [89, 0]]
    assert figure.axes[0].get_yticklabels()[-1].get_text() == "Occipital R"
    line = plots.plot_glass_brain(to_edges(matrix)).axes[2].collections[1].get_segments()[-1]
    np.testing.assert_allclose(line, layout.centres()[[left, right], :2])


def test_text_in_a_table_cannot_become_a_formula_or_a_column(tmp_path):
    write_records(
        tmp_path / "a.tsv", pd.DataFrame({"text": ["=1+1", "a\tb"], "number": [-1, 2]}), {}
    )
    assert pd.read_csv(tmp_path / "a.tsv", sep="\t").to_numpy().tolist() == [
        ["'=1+1", -1],
        ["a\tb", 2],
    ]
