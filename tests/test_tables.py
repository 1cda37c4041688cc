import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from helpers import write_pairs
from scipy.io import savemat
from scipy.sparse import csc_array

from f2s_pipeline import naming
from f2s_pipeline.connectivity import to_edges, to_matrix
from f2s_pipeline.errors import InputError
from f2s_pipeline.io.atlases import AtlasFiles
from f2s_pipeline.io.connectomes import as_scan, read_functional, read_structural
from f2s_pipeline.io.diffusion import DiffusionFiles
from f2s_pipeline.io.files import write_atomically
from f2s_pipeline.io.pairs import read_pairs
from f2s_pipeline.io.tables import Numbers, read_numbers, read_records, write_numbers

NAMES = ["Insula_L", "Insula_R", "Cuneus_L", "Cuneus_R", "Angular_L", "Angular_R"]
SERIES = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 6)), columns=NAMES)
COUNTS = pd.DataFrame(to_matrix(np.random.default_rng(0).integers(1, 900, 15)), NAMES, NAMES)
SHUFFLED = [NAMES[index] for index in (3, 0, 5, 1, 4, 2)]


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "table.txt").write_bytes(text.encode())
        return tmp_path / "table.txt"

    return write


def csv(table, **options):
    return table.to_csv(**{"index": False} | options)


@pytest.mark.parametrize(
    "text",
    [
        csv(SERIES, sep="\t"),
        csv(SERIES, index=True),
        csv(SERIES, header=False),
        csv(SERIES, sep=" ", header=False),
        csv(SERIES, sep=";", decimal=","),
        csv(SERIES[SHUFFLED]),
        csv(SERIES.rename(columns=str.upper)),
        csv(SERIES[SHUFFLED].rename(columns=lambda name: name.replace("_", " "))),
        "# " + csv(SERIES[SHUFFLED], sep=" "),
        "".join(f",{line},\n" for line in csv(SERIES).splitlines()),
        csv(SERIES.set_axis([f"t{volume}" for volume in range(30)]), index=True),
        "sep=;\n" + csv(SERIES, sep=";", quoting=1),
        csv(SERIES.set_axis(range(6), axis=1), index=True),
        csv(SERIES.set_axis([2001, 2002, 2101, 2102, 2201, 2202], axis=1)),
        csv(SERIES.T, index=True, header=False),
        csv(SERIES.set_axis(np.arange(1.0, 7), axis=1)),
        "\ufeff" + csv(SERIES, lineterminator="\r\n") + "\r\n,,,,,\r\n",
        "Resting state, first run\n\n# made by hand\n" + csv(SERIES),
        csv(SERIES.reindex([-1, *range(30)]), na_rep="n/a"),
        csv(SERIES.corr(), index=True),
        csv(SERIES.corr().loc[SHUFFLED, NAMES[::-1]], index=True),
        csv(SERIES.corr() - np.eye(6), header=False),
        csv(SERIES.corr().where(np.tri(6, dtype=bool)), index=True),
        csv(SERIES.corr(), index=True, index_label=False, sep="\t"),
    ],
    ids=lambda _: "",
)
def test_functional_tables_as_people_save_them(text, file):
    np.testing.assert_allclose(read_functional(file(text), NAMES).fc, SERIES.corr())


@pytest.mark.parametrize(
    "text",
    [
        csv(COUNTS, index=True, index_label="Node", sep="\t"),
        csv(COUNTS, header=False),
        csv(COUNTS.loc[SHUFFLED, SHUFFLED], index=True),
        csv(COUNTS + 7 * np.eye(6), header=False),
        csv(COUNTS * np.tri(6).T, header=False),
        csv(COUNTS.where(np.tri(6, dtype=bool)), header=False),
        csv(COUNTS * (0.5 + np.tri(6)), index=True),
        csv(COUNTS.set_axis(range(6)).set_axis(range(6), axis=1), index=True),
    ],
    ids=lambda _: "",
)
def test_structural_tables_as_people_save_them(text, file):
    np.testing.assert_allclose(read_structural(file(text), NAMES), to_edges(COUNTS.to_numpy()))


def test_points_that_may_mark_thousands_get_a_message(file):
    text = csv((COUNTS * 10).map(lambda count: f"{count:,}".replace(",", ".")), sep=";")
    with pytest.raises(InputError, match="decimals or thousands"):
        read_structural(file(text), NAMES)


def test_arrays_get_the_checks_that_files_get():
    np.testing.assert_allclose(
        as_scan(SERIES[SHUFFLED].reindex(range(31)), NAMES).fc, SERIES.corr()
    )
    for table, cause in ((SERIES.to_numpy().T, "row per region"), (0 * SERIES, "constant")):
        with pytest.raises(InputError, match=cause):
            as_scan(table, NAMES)


def test_binary_tables(tmp_path):
    np.save(tmp_path / "a.npy", SERIES.to_numpy())
    savemat(tmp_path / "a.mat", {"tc": SERIES.to_numpy(), "tr": 2.0})
    for name in ("a.npy", "a.mat"):
        np.testing.assert_array_equal(read_functional(tmp_path / name, NAMES).series, SERIES)


def test_a_mat_file_may_name_its_regions_and_hold_a_sparse_matrix(tmp_path):
    counts = csc_array(COUNTS.loc[SHUFFLED, SHUFFLED].to_numpy(float))
    for names in (SHUFFLED, np.array(SHUFFLED, object)):  # a char matrix, and a cell array
        savemat(tmp_path / "a.mat", {"sc": counts, "labels": names, "subject": "01"})
        found = read_structural(tmp_path / "a.mat", NAMES)
        np.testing.assert_array_equal(found, to_edges(COUNTS.to_numpy()))


def test_unclear_binary_tables_get_a_message(tmp_path):
    savemat(tmp_path / "two.mat", {"a": np.eye(6), "b": np.eye(6)}, do_compression=True)
    np.save(tmp_path / "3d.npy", np.zeros((2, 6, 6)))
    np.save(tmp_path / "pickle.npy", np.array([{}]))
    packed = (tmp_path / "two.mat").read_bytes()
    (tmp_path / "cut.mat").write_bytes(packed[:140] + bytes(30) + packed[170:])
    (tmp_path / "hdf.mat").write_bytes(packed[:124] + b"\0\2IM")
    causes = {
        "two.mat": r"one 2D array of numbers; it has a \(6 × 6 float64\), b",
        "3d.npy": "2 × 6 × 6",
        "pickle.npy": "cannot be read",
        "cut.mat": "cannot be read",
        "hdf.mat": "save it with -v7",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_numbers(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "Wave 2, final, checked\nID,Dx,Notes\n01,NA,a;b\n2,MCI,c;d\n",
        '\ufeffid;dx;notes\r\n\r\n 01 ; NA;"a;b"\r\n;;\r\n2;MCI;"c;d"',
        "# made by hand\n\tid\tdx\tnotes\t\n\t01\tNA\ta;b\t\n\t2\tMCI\tc;d\t\n",
        "id  dx   notes\n01  NA   'a'\n2   MCI  'c'\n",
    ],
    ids=lambda _: "",
)
def test_records_as_people_save_them_stay_text(text, file):
    table = read_records(file(text), ["id"])
    assert table[["id", "dx"]].to_numpy().tolist() == [["01", "NA"], ["2", "MCI"]]


@pytest.mark.parametrize("text", ["id,age\n01,70,5\n", 'id\tage\n"1"\t01\t70\n'])
def test_cells_that_would_slip_under_another_heading_are_refused(text, file):
    with pytest.raises(InputError, match="line 2 has more cells than the header"):
        read_records(file(text))


@pytest.mark.parametrize(
    "text",
    [
        "index\tname\n" + "".join(f"{10 * k}\t{name}\n" for k, name in enumerate(NAMES, 1)),
        "My atlas, v2\r\nLabel;ID\r\n"
        + "".join(f"{NAMES[k]};0{k + 1}0.0\r\n" for k in range(5, -1, -1)),
        "# LUT\n0 Unknown 0 0\n"
        + "".join(f"{k}0  {name} 9 0\n" for k, name in enumerate(NAMES, 1)),
    ],
    ids=lambda _: "",
)
def test_atlas_tables_as_people_save_them(text, file, tmp_path):
    labels = np.array([0, 60, 10, 10, 20, 40, 50, 0], np.uint8).reshape(2, 2, 2)
    nib.save(nib.Nifti1Image(labels, np.eye(4)), tmp_path / "atlas.nii")
    atlas = AtlasFiles(tmp_path / "atlas.nii", file(text)).read()
    assert list(atlas.regions) == NAMES  # with the third, which has no voxel
    np.testing.assert_array_equal(atlas.labels.data, labels // 10)


def test_gradient_tables_as_people_save_them(tmp_path):
    nib.save(nib.Nifti1Image(np.zeros((2, 2, 2, 4)), np.diag([-1, 1, 1, 1])), tmp_path / "a.nii")
    files = DiffusionFiles(*(tmp_path / f"a.{end}" for end in ("nii", "bvec", "bval")))
    for bval, bvec in [
        ("0 1000\t1000 2000 \n", "0 1\t0 0\n0 0\t0.6 0\n0 0\t0.8 1\n"),
        ("\ufeffb\r\n0\r\n1e3\r\n1000\r\n2000", "x;y;z\n0;0;0\n1;0;0\n0;0,6;0,8\n0;0;1\n"),
        ("Our scan\n0,1000,1000,2000\n\n", "# FSL\nnan 1 0 0\nnan 0 .6 0\nnan 0 .8 1 # z"),
    ]:
        files.bval.write_text(bval, newline="")
        files.directions.write_text(bvec)
        found = files.read_gradients()
        assert found.bvals.tolist() == [0, 1000, 1000, 2000]
        np.testing.assert_allclose(found.directions[1:], [[-1, 0, 0], [0, 0.6, 0.8], [0, 0, 1]])
    files.directions.write_text("0 1 0 0\n0 0 n/a 0\n0 0 0.8 1")
    with pytest.raises(InputError, match="bvec: has no direction for volume 3"):
        files.read_gradients()


def test_absent_blank_and_constant_regions_are_missing(file):
    table = SERIES.drop(columns="Insula_R").assign(Cuneus_L=np.nan, Angular_R=3.3)
    scan = read_functional(file(csv(table, na_rep="n/a")), NAMES)
    assert list(scan.missing) == [False, True, True, False, False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (csv(SERIES[:6], header=False), "square but not symmetric"),
        (csv(SERIES.T, header=False), "row per region"),
        (csv(SERIES[:8]), "has 8 volumes"),
        (csv(SERIES.set_axis([6, 2, 4, 3, 1, 5], axis=1)), "do not ascend"),
        (csv(SERIES.rename(columns={"Insula_L": "Pons"})), r"unknown regions \(Pons\)"),
        (csv(SERIES.rename(columns={"Insula_L": "Insula_R"})), "repeats the name Insula_R"),
        (csv(SERIES.iloc[:, :5], header=False), "5 columns where 6"),
        (csv(SERIES.cov(), index=True), "not of Pearson's r"),
        (csv(SERIES.corr() * (1 - 0.5 * np.tri(6, k=-1))), "is not symmetric"),
        (csv(SERIES.assign(Insula_L=SERIES["Insula_L"].map("{} %".format))), "line 2: .* %'"),
        (csv(SERIES).replace(str(SERIES.iloc[4, 0]), "#DIV/0!"), "line 6: '#DIV/0!'"),
        (csv(SERIES.mask(SERIES.iloc[4, 1] == SERIES)), "Insula_R has no finite value at volume 5"),
        (csv(SERIES).replace(str(SERIES.iloc[4, 1]), "oops"), "line 6: 'oops' is not a number"),
        (csv(SERIES).replace(str(SERIES.iloc[4, 1]), '"1,234"'), "decimals or thousands"),
    ],
    ids=lambda _: "",
)
def test_unclear_tables_get_a_message(text, cause, file):
    with pytest.raises(InputError, match=f"table.txt: .*{cause}"):
        read_functional(file(text), NAMES)


def test_names_survive_a_round_trip_as_text(tmp_path):
    names = ("nan_L", 'say "hi"', "tab\there", "é,;", "#5")
    table = Numbers(np.where(np.eye(5), np.nan, 0.25), names, names)
    write_numbers(tmp_path / "a.tsv", table, {})
    found = read_numbers(tmp_path / "a.tsv")
    assert found.columns == found.rows == names
    np.testing.assert_array_equal(found.values, table.values)


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def fill_the_disk(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "a.tsv").write_text("old")
    monkeypatch.setattr(type(tmp_path), "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left.*a\.tsv"):
        write_atomically(tmp_path / "a.tsv", b"new content")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.tsv", "old")]


@pytest.mark.parametrize(
    ("name", "prefix"),
    [
        ("sub-01_ses-a_task-x_seg-AAL_stat-mean_timeseries.tsv", "sub-01_ses-a_task-x_atlas-AAL90"),
        (
            "sub-1_space-MNI152Lin_res-2_desc-preproc_bold.nii.gz",
            "sub-1_space-MNI152Lin_res-2_atlas-AAL90",
        ),
        ("sub-01_rest2.tsv", "sub-01_rest2_atlas-AAL90"),
        ("patient 3.5.csv", "patient 3.5_atlas-AAL90"),
    ],
)
def test_outputs_are_named_from_entities_or_the_stem(name, prefix, tmp_path):
    assert naming.prefix(tmp_path / name, "AAL90") == prefix


def test_a_pairs_table_groups_runs_by_person(cohort, tmp_path):
    path = write_pairs(tmp_path, cohort.select(range(3)))
    path.write_text(
        "Participant ID;Functional;Structural;Family_ID\n"
        "007;sub-simulated000_timeseries.tsv;sub-simulated000_sc.tsv;A\n"
        "sub-007;sub-simulated001_timeseries.tsv;sub-simulated000_sc.tsv;a\n"
        "NA;sub-simulated002_timeseries.tsv;sub-simulated002_sc.tsv;n/a\n"
    )
    people = read_pairs(path).people
    assert [(p.id, len(p.scans), p.family) for p in people] == [
        ("sub-007", 2, "family a"),
        ("sub-NA", 1, "sub-NA"),
    ]
    np.testing.assert_allclose(people[1].shares, cohort.people[2].shares)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("structural", "dwi", "no column structural"),
        ("001_sc", "000_sc", "is listed for sub-simulated000, sub-simulated001"),
        ("sub-simulated001\t", "\t", "line 3 has no participant_id"),
        ("sub-simulated001\t", "Simulated000\t", "may be one person"),
        ("001_sc", "001_timeseries", "as functional and as structural"),
        ("001_sc", "999_sc", "999_sc.tsv: no such file"),
    ],
)
def test_a_bad_pairs_table_gets_a_message(old, new, cause, cohort, tmp_path):
    path = write_pairs(tmp_path, cohort.select(range(3)))
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        read_pairs(path)


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("lost", [0, 3, 5])
def test_an_empty_cell_between_spaces_keeps_its_column(lost, index, file):
    series = SERIES.assign(**{NAMES[lost]: np.nan})
    scan = read_functional(file(csv(series, sep=" ", index=index)), NAMES)
    np.testing.assert_allclose(scan.series, series)


def test_short_rows_that_would_shift_their_cells_are_refused(file):
    upper = "\n".join(",".join(map(str, row[i:])) for i, row in enumerate(COUNTS.to_numpy()))
    with pytest.raises(InputError, match="rows get shorter"):
        read_structural(file(upper), NAMES)
    aligned = SERIES.assign(Cuneus_R=np.nan).to_string(index=False, na_rep="")
    with pytest.raises(InputError, match="line 2 has too few cells"):
        read_functional(file(aligned), NAMES)


def test_a_header_of_atlas_codes_is_not_a_volume(file):
    series = pd.DataFrame(np.random.default_rng(0).integers(900, 999, (30, 12)))
    table = read_numbers(file(csv(series, header=list(range(2001, 2121, 10)))))
    np.testing.assert_array_equal(table.values, series)


def test_names_in_comments_and_in_mat_files_are_never_dropped(file, tmp_path):
    text = f"# {' '.join(SHUFFLED)}\n# denoised\n{csv(SERIES[SHUFFLED], header=False)}"
    np.testing.assert_allclose(read_functional(file(text), NAMES).series, SERIES)
    savemat(tmp_path / "two.mat", {"x": SERIES.to_numpy(), "names": NAMES, "short": list("abcdef")})
    with pytest.raises(InputError, match="several lists"):
        read_functional(tmp_path / "two.mat", NAMES)
