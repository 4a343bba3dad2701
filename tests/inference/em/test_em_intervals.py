import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import mapmix as mm


def best_possible(X):
    counts = np.unique(X, axis=0, return_counts=True)[1]
    return counts @ np.log(counts / len(X))


def ratings(rng, n_rows, n_items=4):
    centres = rng.choice([2, 4], (n_rows, 1))
    return np.clip(rng.normal(centres, 0.8, (n_rows, n_items)).round(), 1, 5)


def three_groups_and(rng, column):
    centres = 5 * np.eye(3)[rng.integers(3, size=len(column))]
    return np.column_stack([rng.normal(centres), column])


@pytest.mark.parametrize("n_rows", [60, 2000])
@pytest.mark.parametrize("n_components", [1, 4, 9])
def test_no_fit_scores_above_the_best_distribution_on_the_recorded_values(n_rows, n_components):
    inches = np.random.default_rng(n_rows).normal(67, 3, (n_rows, 1)).round()
    fit = mm.fit_block_mixture(inches, n_components, criterion="plain-bic")
    assert np.nanmax(fit.tried_log_likelihood) < best_possible(inches)


@pytest.mark.parametrize("model", ["EEE", "VVV", "VVI", "VEV"])
def test_the_fit_is_a_fixed_point_of_the_mean_log_density_over_the_intervals(model):
    X = ratings(np.random.default_rng(0), 500, n_items=2)
    fit = mm.fit_block_mixture(X, 2, blocks="single", covariance=model, tol=1e-13)
    # Any shifts with the triangle's mean and variance give a quadratic its exact mean.
    shifts = np.vstack([np.eye(2), -np.eye(2)]) * np.sqrt(2 / 6)
    points = X[:, None] + shifts
    densities = map(multivariate_normal, fit.means, fit.covariances, strict=True)
    terms = np.log(fit.weights) + np.transpose([f.logpdf(points).mean(axis=1) for f in densities])
    assert fit.log_likelihood == pytest.approx(logsumexp(terms, axis=1).sum())
    if model == "VVV":
        shares = np.exp(terms[:, 0] - logsumexp(terms, axis=1)).repeat(len(shifts))
        expected = np.cov(points.reshape(-1, 2).T, aweights=shares, ddof=0)
        np.testing.assert_allclose(fit.covariances[0], expected, atol=1e-5)


def test_a_missing_cell_has_no_interval():
    X = ratings(np.random.default_rng(1), 400, n_items=2)
    X[:100, 1] = np.nan
    fit = mm.fit_block_mixture(X, 1, blocks="single", covariance="VVI", tol=1e-13)
    np.testing.assert_allclose(np.diag(fit.covariances[0]), np.nanvar(X, axis=0) + 1 / 6, rtol=1e-5)


@pytest.mark.parametrize("n_rows", [600, pytest.param(6000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("draw", "right"),
    [
        (lambda rng, n: rng.normal(67, 3, (3 * n, 1)).round(), {1}),
        (ratings, {2}),
        (lambda rng, n: np.log1p(rng.poisson(rng.choice([4, 40], (n, 1)))), {2, 3}),
        (lambda rng, n: three_groups_and(rng, rng.poisson(0.4, n)), {3}),
        (lambda rng, n: three_groups_and(rng, rng.random(n) < 0.1), {3}),
    ],
    ids=["whole inches", "ratings", "log counts", "rare count", "yes or no"],
)
def test_ties_make_no_clusters(draw, right, n_rows):
    assert mm.fit_block_mixture(draw(np.random.default_rng(2), n_rows)).n_clusters in right
