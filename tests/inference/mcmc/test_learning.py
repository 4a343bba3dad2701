"""Hyperparameters that are left out: what is kept, what is invariant, and what is found."""

import numpy as np
import pytest
from hard_inputs import NO_SINGLE_ANSWER, SOLVABLE, hard_input, spheres
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.inference.mcmc.pilot import fitted_to

FAMILIES = [mm.Normal, mm.NormalInverseGamma, mm.NormalInverseWishart]
GIVEN = {"mu0": [3.0, 70], "psi0": np.diag([1, 200]), "sigma0": np.array([[0.1, 1], [1, 30]])}
GIVEN |= {"beta0": 0.7, "kappa0": 0.5, "nu0": 0.7}


def best_visited(X, model=None, seed=0):
    return mm.sample(X, model, draws=200, tune=50, chains=2, seed=seed, progress=False).best_visited


@pytest.mark.parametrize(("family", "name"), [(f, n) for f in FAMILIES for n in f().left_out])
def test_given_values_are_kept_and_the_rest_learned(family, name):
    learned = mm.learn(mm.datasets.load("faithful"), family(**{name: GIVEN[name]}), 0).component
    assert_array_equal(getattr(learned, name), GIVEN[name])
    assert learned.left_out == ()


@pytest.mark.parametrize("family", FAMILIES)
def test_units_of_columns_do_not_matter(family):
    X, scales = mm.datasets.load("iris").to_numpy(), np.array([1e-6, 3, 1e5, 1])
    plain = best_visited(X, family())
    changed = best_visited(X * scales + [0, 1e3, -1e7, 5], family())
    assert_array_equal(plain.labels, changed.labels)
    expected = np.diag(plain.model.component.sigma0) * scales**2
    assert_allclose(np.diag(changed.model.component.sigma0), expected, rtol=1e-4)


def test_values_that_generated_many_clusters_are_recovered():
    rng = np.random.default_rng(0)
    covariances = stats.invwishart(8 + 3, 8 * np.diag([1, 25])).rvs(400, rng)
    means = [rng.multivariate_normal([0, 0], each / 0.05) for each in covariances]
    X = np.vstack(
        [rng.multivariate_normal(*each, 30) for each in zip(means, covariances, strict=True)]
    )
    found = fitted_to(X, mm.Mixture(), np.repeat(range(400), 30)).component
    # Four standard errors or so, with 400 clusters of 2 columns.
    assert_allclose([found.kappa0, found.nu0], [0.05, 8], rtol=0.25)
    assert_allclose(np.diag(found.sigma0), [1, 25], rtol=0.12)


@pytest.mark.parametrize("kind", SOLVABLE)
def test_hard_inputs_in_one_call(kind):
    case = hard_input(kind)
    assert case.is_solved_by(mm.cluster(case.X, draws=100, tune=20, chains=1, seed=0).labels)


@pytest.mark.parametrize("kind", [kind for kind in SOLVABLE if kind not in ("n2", "n3")])
def test_hard_inputs_under_a_crp(kind):
    """Its MAP may rightly leave one far row alone, which is why mm.cluster has another prior.

    On two or three rows the posterior is little more than the CRP itself.
    """
    case = hard_input(kind)
    found = best_visited(case.X).labels
    n_clusters, ari = case.score(found)
    has_a_stray = np.unique_counts(found[case.labels >= 0]).counts.min() == 1
    assert ari >= 0.9
    assert n_clusters == case.n_clusters or (has_a_stray and n_clusters == case.n_clusters + 1)


@pytest.mark.parametrize("kind", NO_SINGLE_ANSWER)
def test_groups_that_are_not_gaussian_are_at_least_never_mixed(kind):
    case = hard_input(kind)
    assert case.is_split_but_not_mixed_by(best_visited(case.X).labels)


@pytest.mark.parametrize("family", [mm.Normal, mm.NormalInverseGamma, mm.BlockDiagonalNIW])
@pytest.mark.parametrize("kind", ["likert", "collinear", "constant_col", "outlier", "d_gt_n"])
def test_hard_inputs_under_the_other_priors(family, kind):
    case = hard_input(kind)
    assert case.score(mm.find_map(case.X, family(), seed=0, effort=0.1).labels)[1] >= 0.9


@pytest.mark.parametrize(("name", "least"), [("iris", 0.85), ("wine", 0.8)])
def test_real_classes_are_found(name, least):
    found = best_visited(mm.datasets.load(name))
    assert adjusted_rand_score(mm.datasets.classes(name), found.labels) >= least


def test_a_scale_too_small_to_square_is_refused():
    with pytest.raises(ValueError, match="rescale"):
        mm.learn(hard_input("base").X * 1e-150)


def test_a_large_rounded_table_with_a_rare_cluster():
    X, labels = spheres(np.random.default_rng(1), sizes=[15_000, 15_000, 30])
    post = mm.sample(np.round(X), draws=10, tune=0, chains=1, seed=1, progress=False)
    assert adjusted_rand_score(labels, post.best_visited.labels) > 0.99
    rare = post.best_visited.labels[labels == 2]
    assert post.best_visited.sizes[np.bincount(rare).argmax()] in range(28, 33)
