"""Outliers go to a uniform component when there are some, and clean tables are left alone."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score

import mapmix as mm


def two_shapes(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 2
    X = rng.normal(size=(n_rows, 2))
    return np.where(labels[:, None], X @ [[2, 1.5], [0, 0.5]] + [0, 8], X), labels, rng


def faithful_in_noise():
    """Ties are broken, so that the box is the plain range and no cell is an interval."""
    i = np.arange(1, 313)[:, None]
    even = i * np.array([0.618034, 0.414214]) % 1
    X = mm.datasets.load("faithful").to_numpy() + even[:272] * [0.01, 1]
    start = np.r_[X[:, 0] <= 3, [-1] * 40]
    return np.vstack([X, even[272:] * [8, 100] + [0, 20]]), start


# From mclust's me() with Vinv = 1 / the product of the ranges: log L, BIC, noise share, outliers.
MCLUST = {
    "EEI": (-1510.4829, -3072.6529, 0.1475, 41),
    "EEE": (-1498.8042, -3055.0385, 0.1337, 34),
    "VEV": (-1494.3255, -3057.5670, 0.1346, 35),
    "VVV": (-1488.0540, -3050.7670, 0.1412, 39),
}


@pytest.mark.parametrize("model", MCLUST)
def test_it_is_mclusts_noise_model(model):
    X, start = faithful_in_noise()
    settings = {"blocks": "single", "standardize": False, "tol": 1e-12}
    fit = mm.fit_block_mixture(X, covariance=model, init=start, noise=True, **settings)
    found = fit.log_likelihood, fit.bic, fit.noise.share, fit.outliers.sum()
    assert found == pytest.approx(MCLUST[model], abs=2e-3)


@pytest.mark.parametrize("wild", [999, -1e9])
@pytest.mark.parametrize("missing", [0, 0.05])
def test_one_wild_cell_is_an_outlier_and_changes_nothing_else(wild, missing):
    X, labels, rng = two_shapes(0)
    X[rng.random(len(X)) < missing, 0] = np.nan
    X[7, 1] = wild
    fit = mm.fit_block_mixture(X)
    assert fit.n_clusters == 2
    assert np.flatnonzero(fit.outliers).tolist() == [7]
    assert adjusted_rand_score(labels, fit.labels) > 0.93
    assert fit.score_samples(X).sum() == pytest.approx(fit.log_likelihood)


def test_an_outlier_gets_no_cluster_of_its_own_among_equal_covariances():
    X = np.random.default_rng(1).normal(size=(200, 2)) + 8 * (np.arange(200) % 2)[:, None]
    fit = mm.fit_block_mixture(np.vstack([X, [500, -500]]))
    assert (fit.n_clusters, fit.outliers.sum()) == (2, 1)


def test_a_background_is_found_and_survives_saving(tmp_path):
    X, _, rng = two_shapes(2)
    X = np.vstack([X, rng.uniform(-25, 25, (60, 2))])
    estimator = mm.BlockGaussianMixture(random_state=0).fit(X)
    assert estimator.n_clusters_ == 2
    assert estimator.outliers_[:300].sum() <= 3
    assert estimator.outliers_[300:].sum() >= 52
    mm.save(estimator, tmp_path / "fit.nc")
    fit = mm.load(tmp_path / "fit.nc").result_
    components = map(multivariate_normal, fit.means, fit.covariances, strict=True)
    signal = (1 - fit.noise.share) * fit.weights @ [each.pdf(X) for each in components]
    noise = fit.noise.share / np.ptp(X, axis=0).prod()
    np.testing.assert_allclose(fit.outlier_probability(X), noise / (signal + noise))
    assert fit.outlier_probability([[1e4, 0]]) == 1
    assert np.mean(fit.sample(20_000, seed=0)[1] < 0) == pytest.approx(fit.noise.share, abs=0.011)


@pytest.mark.parametrize("seed", range(3))
def test_clean_tables_get_no_noise(seed):
    X, _, rng = two_shapes(seed)
    X = np.vstack([X, rng.normal(size=(8, 2)) / 2 + [15, -5]])  # small, but a cluster
    fit = mm.fit_block_mixture(X)
    assert (fit.n_clusters, fit.noise, fit.outliers.any()) == (3, None, False)


def test_a_flat_table_is_not_all_outliers():
    assert mm.fit_block_mixture(np.random.default_rng(0).random((300, 2))).outliers.mean() < 0.5


def test_a_mixture_can_be_built_from_its_parameters(tmp_path):
    covariances = np.array([[[2, 0, 1], [0, 1, 0], [1, 0, 2]], np.eye(3)])
    means = np.array([[0, 0, 0], [3, 3, 3]])
    built = mm.BlockGaussianMixture.from_parameters([1, 3], means, covariances)
    mm.save(built, tmp_path / "built.nc")
    built = mm.load(tmp_path / "built.nc")
    X = built.sample(20)[0]
    densities = [each.pdf(X) for each in map(multivariate_normal, means, covariances, strict=True)]
    np.testing.assert_allclose(built.score_samples(X), np.log(np.dot([0.25, 0.75], densities)))
    assert built.blocks_ == [[0, 2], [1]]
    with pytest.raises(ValueError, match="covariance 1 is not"):
        mm.BlockGaussianMixture.from_parameters([1, 3], means, covariances * [[[1]], [[-1]]])
