"""Groups where some classes are known, or rows belong together."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import mapmix as mm
from mapmix.cli.app import app

QUICK = {"draws": 100, "tune": 50, "chains": 2, "n_jobs": 1}
BLOB = np.arange(120) % 4
X = np.array([[0, 0], [9, 0], [0, 9], [9, 9]])[BLOB] + np.random.default_rng(0).normal(
    size=(120, 2)
)
FIRST = np.arange(120) < 16


def clustered(X, **options):
    return mm.cluster(X, seed=1, progress=False, **QUICK, **options)


def subjects(n_subjects=40, n_visits=10):
    """Two kinds whose rows make one hump, and whose means are far apart."""
    rng = np.random.default_rng(1)
    ids = rng.permutation(np.repeat(np.arange(n_subjects), n_visits))
    return rng.normal(size=(len(ids), 2)) + 1.4 * (ids % 2)[:, None], ids


@pytest.fixture(scope="module")
def guided():
    """Opposite corners are class 2, the second blob is class 0, and the third is not known."""
    return clustered(X, known=np.where(FIRST, np.array([2, 0, np.nan, 2])[BLOB], np.nan))


def test_a_class_may_be_several_clusters_and_a_further_group_is_found(guided):
    np.testing.assert_array_equal(guided.labels, np.array([2, 0, 1, 2])[BLOB])
    assert guided.classes == (0, None, 2)
    assert guided.n_clusters_posterior.idxmax() == 3
    np.testing.assert_allclose(guided.probabilities.sum(axis=1), 1)
    assert mm.diagnose(guided).converged


def test_new_rows_are_classed_alike_after_saving(guided, tmp_path):
    mm.save(guided, tmp_path / "fit.nc")
    for result in (guided, mm.load(tmp_path / "fit.nc")):
        rows = [[9, 9], [9, 0], [0, 9], [np.nan, np.nan]]
        assert (result.predict(rows).tolist(), result.classes) == ([2, 0, 1, -1], (0, None, 2))


def test_a_cut_adds_or_removes_only_further_groups(guided):
    assert guided.cut(2).classes == (0, 2)
    assert guided.cut(4).classes == (0, None, 2, None)
    with pytest.raises(ValueError, match="2 classes are known"):
        guided.cut(1)


def test_with_every_row_known_it_is_discriminant_analysis():
    names = np.array(["same", "differ", "differ", "same"])[BLOB]
    names[0] = "differ"  # against all appearances
    fitted = mm.BayesianClustering(random_state=1, **QUICK).fit(X, known=names)
    assert fitted.result_.classes == ("differ", "same")
    np.testing.assert_array_equal(fitted.labels_, names == "same")
    assert fitted.predict([[0, 9], [9, 9]]).tolist() == [0, 1]


def test_known_classes_part_what_would_be_one_group():
    rows, kind = subjects()[0], subjects()[1] % 2
    result = clustered(rows, known=np.where(np.arange(400) < 60, kind, -1))
    np.testing.assert_array_equal(result.labels[:60], kind[:60])
    assert np.mean(result.labels[60:] == kind[60:]) > 0.78  # the Bayes rule has 0.84


def test_a_subjects_rows_pool_their_evidence():
    rows, ids = subjects()
    result = clustered(rows, together=[f"s{each}" for each in ids])
    assert adjusted_rand_score(ids % 2, result.labels) == 1
    for labels in (result.best.labels, result.cut(3).labels):
        assert pd.Series(labels).groupby(ids).nunique().max() == 1


def repeated(seed, level=3.0):
    """30 subjects of five rows, each with a level of its own; and two kinds of them."""
    rng, ids = np.random.default_rng(seed), np.repeat(np.arange(30), 5)
    return rng.normal(size=(150, 2)) + level * rng.normal(size=(30, 2))[ids], ids, ids % 2


@pytest.mark.parametrize("seed", range(3))
def test_subjects_with_levels_of_their_own_are_one_group_for_each_population(seed):
    rows, ids, kind = repeated(seed)
    assert clustered(rows, together=ids).n_clusters == 1
    apart = clustered(rows + np.outer(kind, [24, 0]), together=ids)
    assert adjusted_rand_score(kind, apart.labels) == 1
    assert np.mean(apart.predict(rows + np.outer(kind, [24, 0])) == apart.labels) > 0.97


def test_subjects_may_differ_only_in_spread_or_in_correlation():
    ids = np.repeat(np.arange(40), 10)
    (a, b), kind = np.random.default_rng(0).normal(size=(2, 400)), ids % 2
    for rows in ([a * (1 + 3 * kind), b * (1 + 3 * kind)], [a, (4 * kind - 2) * a + b]):
        assert adjusted_rand_score(kind, clustered(np.transpose(rows), together=ids).labels) > 0.89


@pytest.mark.slow
@pytest.mark.parametrize("gap", [0, 3])
def test_subjects_with_intercepts_of_their_own_are_grouped_by_their_lines(gap):
    rows, ids, kind = repeated(0)
    time = np.arange(150) % 5
    frame = pd.DataFrame({"time": time, "y": rows[:, 0] + gap * kind * time})
    result = clustered(frame, model=mm.Regression("y"), together=ids)
    assert adjusted_rand_score(kind * gap, result.labels) == 1


def test_a_class_on_an_empty_row_goes_to_its_subject():
    rows, ids = X.copy(), np.arange(120) % 40
    rows[:4] = np.nan
    result = clustered(rows, together=ids, known=np.where(np.arange(120) < 4, 3 - BLOB, -1))
    assert result.classes == (0, 1, 2, 3)
    np.testing.assert_array_equal(result.labels[4:], 3 - BLOB[4:])


def test_known_rows_keep_their_classes_however_light():
    weights, known = np.random.default_rng(0).lognormal(size=120), np.where(FIRST, BLOB, -1)
    weights[known == 3], weights[0], known[0] = 1e-3, 1e-3, 1  # against all appearances
    result = clustered(X, known=known, weights=weights)
    assert 0 not in result.data.rows
    np.testing.assert_array_equal(result.labels, np.where(FIRST, known, BLOB))
    np.testing.assert_array_equal(result.cut(4).probabilities[FIRST], np.eye(4)[known[FIRST]])


@pytest.mark.parametrize("share_known", [0.2, 0.6])
def test_more_groups_may_be_asked_for_than_the_rows_suggest(share_known):
    is_known = np.arange(120) < 120 * share_known
    result = clustered(X, known=np.where(is_known, BLOB, -1), n_clusters=5)
    for each, count in ((result, 5), (result.cut(7), 7)):
        assert len(np.unique(each.labels)) == each.n_clusters == count
        np.testing.assert_array_equal(each.labels[is_known], BLOB[is_known])
        np.testing.assert_allclose(each.probabilities.sum(axis=1), 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "n_groups"),
    [
        ({"known": [None] * 120}, 4),
        ({"known": np.where(FIRST & (BLOB == 3), "one class", None)}, 4),
        ({"known": pd.Series(BLOB % 2 + 1, dtype="Int64").where(FIRST)}, 2),
        ({"known": np.where(FIRST, BLOB, -1), "counts": np.arange(120) % 3 + 1}, 4),
        ({"known": np.where(FIRST, BLOB, -1), "estimate": "vi"}, 4),
        ({"together": np.where(FIRST, BLOB // 2, np.nan)}, None),
        ({"together": np.zeros(120)}, 1),
        ({"together": BLOB // 2, "n_clusters": 2}, 2),
        ({"together": BLOB, "model": mm.Regression()}, None),
    ],
)
def test_unusual_constraints_are_obeyed(given, n_groups):
    result = clustered(X, **given)
    labels, constraints = result.data.to_used_rows(result), result.data.constraints
    np.testing.assert_array_equal(constraints.enforced(labels), labels)
    assert n_groups in (result.n_clusters, None)


@pytest.mark.slow
def test_the_command_takes_both_and_predicts_classes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, ids = subjects()
    kinds = np.array(["low", "high"])[ids % 2]
    frame = pd.DataFrame(rows, columns=["a", "b"]).assign(
        who=ids, kind=np.where(ids < 6, kinds, "")
    )
    frame.to_csv("data.csv", index=False)
    pd.DataFrame({"a": [-2, 4], "b": [-2, 4]}).to_csv("new.csv", index=False)
    fit = "fit data.csv --known kind --together who --draws 100 --chains 2"
    for command in (fit, "predict mapmix-results new.csv"):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert mm.load("mapmix-results/fit.nc").data.columns == ("a", "b")
    np.testing.assert_array_equal(pd.read_csv("mapmix-results/labels.csv")["class"], kinds)
    assert pd.read_csv("predictions.csv")["class"].tolist() == ["low", "high"]


@pytest.mark.parametrize(
    ("written", "classes"),
    [
        (["01", "1", "1.1", "1.10"], ("01", "1", "1.1", "1.10")),
        (["10.0", "2.0", "3.0", "-1"], (2, 3, 10)),
    ],
)
def test_the_command_keeps_classes_as_written(tmp_path, monkeypatch, written, classes):
    monkeypatch.chdir(tmp_path)
    kind = np.where(FIRST, np.array(written)[BLOB], "")
    pd.DataFrame(X, columns=["a", "b"]).assign(kind=kind).to_csv("data.csv", index=False)
    command = "fit data.csv --known kind --draws 20 --chains 2 --no-report"
    done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert mm.load("mapmix-results/fit.nc").data.classes == classes
