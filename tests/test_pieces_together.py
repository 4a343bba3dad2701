"""Results handed from one function to the next, with missing cells, categories or no draws."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mapmix as mm

GROUP = np.arange(30) % 2
HOLED = np.random.default_rng(0).normal(10 * GROUP[:, None], size=(30, 2))
HOLED[[3, 8], [0, 1]] = np.nan


@pytest.fixture(scope="module")
def post():
    model = mm.Mixture(partition_prior=mm.FiniteDirichlet(3))
    return mm.sample(HOLED, model, draws=10, tune=5, chains=1, seed=0, progress=False)


def test_separability_takes_missing_cells_from_the_map(post):
    best = mm.find_map(HOLED, start=post, seed=0, effort=0.1)
    found = mm.separability(HOLED, best)
    assert found.separable
    np.testing.assert_array_equal(found.data.values, best.data.values)
    for X, labels in ((HOLED, best.labels), (HOLED + 1, best)):
        with pytest.raises(ValueError, match=r"row 3.*\.data of a result"):
            mm.separability(X, labels)


def test_a_start_in_other_units_lends_its_prior_but_not_its_cells(post):
    best = mm.find_map(HOLED + 1000, start=post, seed=0, effort=0.1)
    assert best.data.values.min() > 900
    assert best.model.partition_prior == mm.FiniteDirichlet(3)
    np.testing.assert_array_equal(best.labels, GROUP)


def test_a_start_never_changes_family_silently():
    start = mm.Estimate(np.array([0, 0, 1]), -1.0, mm.Mixture(mm.CategoricalDirichlet(1)))
    with pytest.raises(ValueError, match=r"CategoricalDirichlet.*pass a model"):
        mm.find_map(["a", None, "b"], start=start)


def test_a_comparison_says_what_it_holds_fixed(post):
    assert "hold the missing cells at" in mm.compare_estimates(post).verdict


@pytest.mark.parametrize(
    "summary",
    [mm.point_estimate, mm.block_probabilities, mm.n_clusters_posterior, mm.cluster_summary],
)
def test_a_run_interrupted_while_tuning_says_how_to_go_on(post, summary):
    with pytest.raises(ValueError, match="sample_more"):
        summary(replace(post, labels=post.labels[:, :0], n_clusters=post.n_clusters[:, :0]))


@pytest.mark.parametrize("function", [mm.diagnose, mm.to_arviz, mm.block_probabilities])
def test_an_estimate_is_not_a_posterior(post, function):
    with pytest.raises(ValueError, match=r"result of mm\.sample, not Estimate"):
        function(post.best_visited)


@pytest.mark.slow
@pytest.mark.parametrize("n_rows", [1, 7])
def test_categories_with_one_level(n_rows):
    X = pd.DataFrame({"u": ["a"] * n_rows, "v": "b"})
    post = mm.sample(X, mm.CategoricalDirichlet(), draws=5, seed=0, progress=False)
    best = mm.find_map(X, start=post, seed=0, effort=0.1)
    assert best.log_joint == pytest.approx(-np.log(n_rows))  # the CRP's, for one cluster
    assert all(pair.tied for pair in mm.separability(X, np.arange(n_rows), best.model).pairs)


@pytest.mark.slow
def test_text_has_shares_and_no_moments():
    X = pd.DataFrame({"kind": np.array(["a", "b"])[GROUP], "length": HOLED[:, 0]})
    model = mm.Product({"kind": mm.CategoricalDirichlet(), "length": mm.NormalInverseWishart()})
    post = mm.sample(X, model, draws=10, seed=0, progress=False)
    summary = mm.cluster_summary(post, GROUP, draws=20)
    assert np.isnan(summary.mean.mean).tolist() == [[True, False]] * 2
    assert np.isnan(summary.covariance.upper).tolist() == [[[True, True], [True, False]]] * 2
    assert np.isfinite(summary.to_frame()).all(axis=None)
    assert post.model.log_joint(X.fillna(0), GROUP) > post.model.log_joint(X.fillna(0), 0 * GROUP)


def test_counts_too_large_to_score_accurately_are_refused():
    with pytest.raises(ValueError, match=r"counts total 4\.5e\+14"):
        mm.find_map(np.full(500, 9e11), mm.PoissonGamma())
