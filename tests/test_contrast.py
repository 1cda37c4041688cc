import itertools

import numpy as np
import pytest
from scipy import stats

from f2s_pipeline.connectivity import shares
from f2s_pipeline.errors import InputError
from f2s_pipeline.group.contrast import contrast, overlap
from f2s_pipeline.io.participants import read_groups
from f2s_pipeline.simulation.people import simulate_counts

PEOPLE = [f"sub-0{number}" for number in range(1, 6)]


def counts(people, seed):
    random = np.random.default_rng(seed)
    return simulate_counts(random.random((12, 3)), people, random).astype(float)


def test_t_and_p_equal_those_of_trying_every_split():
    people, first = shares(counts(9, 0) + 1), np.arange(9) < 4
    found = contrast(people, first, np.empty((9, 0)), 20_000, 0)

    def t(members):
        chosen = np.isin(np.arange(9), members)
        return stats.ttest_ind(np.sqrt(people[chosen]), np.sqrt(people[~chosen])).statistic

    largest = np.array([np.abs(t(split)).max() for split in itertools.combinations(range(9), 4)])
    np.testing.assert_allclose(
        found.difference, people[:4].mean(0) - people[4:].mean(0), atol=1e-12
    )
    np.testing.assert_allclose(found.t, t(range(4)), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(
        found.p, (largest[:, None] >= np.abs(t(range(4)))).mean(0), atol=0.02
    )


def test_a_planted_difference_is_found_unless_a_covariate_explains_it():
    people, first = counts(80, 1), np.arange(80) < 40
    age, edge = 2 * first + np.random.default_rng(0).normal(size=80), np.argsort(people.mean(0))[-8]
    people[:, edge] *= np.exp(0.5 * age)
    plain, adjusted = (
        contrast(shares(people), first, others, 500, 0)
        for others in (np.empty((80, 0)), age[:, None])
    )
    assert list(np.flatnonzero(plain.p < 0.05)) == [edge] == [plain.top_edges(1)[0]]
    assert set(plain.top_regions(0.2)) > {end[edge] for end in np.triu_indices(12, 1)}
    assert adjusted.p.min() > 0.05
    assert overlap(plain, plain)["Top 20% of regions"] == "3 of 3"
    with pytest.raises(InputError, match="fully determine"):
        contrast(shares(people), first, 3.0 * first[:, None], 100, 0)


def test_the_family_wise_error_is_at_its_nominal_rate():
    first, alarms = np.arange(24) < 9, []
    for trial in range(600):
        age = first + np.random.default_rng(trial).normal(size=24)
        people = counts(24, 1000 + trial)
        people[:, :10] *= np.exp(0.1 * age[:, None])
        found = contrast(shares(people), first, age[:, None], 199, trial)
        alarms.append([found.p.min() <= 0.05, found.strength_p.min() <= 0.05])
    np.testing.assert_allclose(np.mean(alarms, axis=0), 0.05, atol=0.025)


def test_participants_tables_as_people_save_them(tmp_path):
    (path := tmp_path / "participants.tsv").write_text(
        "\ufeffOur study\r\n\r\nParticipant ID;Dx;Age;Sex\r\n1;MCI;70,5;F\r\nsub-02;nc;66;m\r\n"
        "03;mci;n/a;F\r\n4;AD;80;F\r\n99;NC;60;F\r\n"
    )
    groups = read_groups(path, PEOPLE, "dx", ("MCI", "NC"), ["age", "sex"])
    assert groups.first.to_dict() == {"sub-01": True, "sub-02": False}
    assert groups.covariates.to_numpy().tolist() == [[70.5, 0], [66, 1]]
    assert groups.left_out == [
        "sub-05: not in participants.tsv",
        "sub-04: dx is 'AD'",
        "sub-03: no age",
    ]


@pytest.mark.parametrize(
    ("rows", "column", "cause"),
    [
        ("01,a,1\n02,b,2", "diagnosis", "no column diagnosis; it has participant_id, dx, age"),
        ("01,a,1\n02,c,2", "dx", "has no b in column dx; it has a, c"),
        ("01,a,1\n02,b,89+", "dx", r"line 3: '89\+' is not a number"),
        ("01,a,1\n1,b,2", "dx", "line 3 gives a participant other values"),
    ],
)
def test_unusable_participants_tables_get_a_message(rows, column, cause, tmp_path):
    (path := tmp_path / "participants.tsv").write_text(f"participant_id,dx,age\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_groups(path, PEOPLE, column, ("a", "b"), ["age"])


def test_a_region_that_one_group_lacks_is_not_a_difference():
    people, first = counts(100, 2), np.arange(100) < 50
    lacking = np.triu_indices(12, 1)[0] == 0
    people[np.ix_(first, lacking)] = np.nan
    found = contrast(shares(people), first, np.empty((100, 0)), 200, 0)
    assert list(np.isnan(found.p)) == list(lacking)
    assert min(np.nanmin(found.p), np.nanmin(found.strength_p)) > 0.05
