"""Single runs of EM, against mclust's values, SciPy's densities and direct optimisation."""

import numpy as np
import pytest
from hard_inputs import hard_input
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import mapmix as mm
from mapmix.models.covariance_structure import MODELS

IRIS = mm.datasets.load("iris").to_numpy()
SPECIES = mm.datasets.classes("iris").to_numpy()

# mclust 6.1.1 from the species, except VVE, where mclust's M-step stops short of the maximum.
IRIS_FITS = {
    "EII": (15, -401.802176),
    "VII": (17, -384.314095),
    "EEI": (18, -361.425522),
    "VEI": (20, -339.468727),
    "EVI": (24, -340.085581),
    "VVI": (26, -306.860461),
    "EEE": (24, -256.354043),
    "VEE": (26, -237.560163),
    "EVE": (30, -234.140235),
    "VVE": (32, -214.053208),
    "EEV": (36, -214.850379),
    "VEV": (38, -186.073283),
    "EVV": (42, -205.535881),
    "VVV": (44, -180.185477),
}


def fit_from(X, labels, covariance, **settings):
    settings = {"blocks": "single", "standardize": False} | settings
    return mm.fit_block_mixture(X, covariance=covariance, init=labels, **settings)


def scipy_scores(X, weights, means, covariances):
    """log(weight * density of the observed cells), of shape (row, component)."""
    scores = np.empty((len(X), len(weights)))
    for seen in np.unique(~np.isnan(X), axis=0):
        rows = (~np.isnan(X) == seen).all(axis=1)
        for k, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            normal = multivariate_normal(mean[seen], covariance[np.ix_(seen, seen)])
            scores[rows, k] = np.log(weights[k]) + normal.logpdf(X[rows][:, seen])
    return scores


def random_table(seed, missing, n_rows=150, size=5):
    rng = np.random.default_rng(seed)
    labels = np.arange(n_rows) % 3
    mixing = np.eye(size) + 0.4 * rng.standard_normal((3, size, size))
    X = np.einsum("ni,nij->nj", rng.standard_normal((n_rows, size)), mixing[labels])
    X += 2 * rng.standard_normal((3, size))[labels]
    X[:, 1:][rng.random((n_rows, size - 1)) < missing] = np.nan
    return X, labels


@pytest.mark.parametrize("model", MODELS)
def test_iris_agrees_with_mclust(model):
    fit, (n_parameters, log_likelihood) = fit_from(IRIS, SPECIES, model), IRIS_FITS[model]
    assert fit.n_parameters == n_parameters
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-4)
    assert fit.bic == pytest.approx(2 * fit.log_likelihood - n_parameters * np.log(150))


@pytest.mark.parametrize(
    ("name", "cuts", "model", "n_parameters", "log_likelihood"),
    [
        ("acidity", [5], "E", 4, -185.949264),
        ("acidity", [5], "V", 5, -184.644709),
        ("galaxies", [15000, 28000], "E", 6, -778.787788),
        ("galaxies", [15000, 28000], "V", 8, -769.615161),
    ],
)
def test_one_column_agrees_with_mclust(name, cuts, model, n_parameters, log_likelihood):
    x = mm.datasets.load(name).to_numpy().ravel()
    fit = fit_from(x, np.searchsorted(cuts, x, side="right"), model)
    assert fit.n_parameters == n_parameters
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=1e-4)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(
    st.integers(0, 999), st.sampled_from(MODELS), st.sampled_from(MODELS), st.sampled_from([0, 0.2])
)
def test_any_structure_climbs_and_has_scipys_likelihood(seed, first, second, missing):
    X, labels = random_table(seed, missing)
    blocks = [[4, 0, 2], [3, 1]]
    fits = [
        fit_from(X, labels, [first, second], blocks=blocks, tol=0, max_iter=n) for n in (1, 2, 3, 9)
    ]
    assert [fit.n_iter for fit in fits] == [1, 2, 3, 9]
    assert (np.diff([fit.log_likelihood for fit in fits]) > -1e-9).all()
    fit = fits[-1]
    scores = scipy_scores(X, fit.weights, fit.means, fit.covariances)
    density = logsumexp(scores, axis=1)
    assert fit.log_likelihood == pytest.approx(density.sum(), abs=1e-7)
    assert fit.icl == pytest.approx(fit.bic + 2 * (scores.max(axis=1) - density).sum())
    np.testing.assert_allclose(fit.score_samples(X), density, atol=1e-9)
    np.testing.assert_allclose(fit.predict_proba(X), np.exp(scores - density[:, None]), atol=1e-9)
    assert not fit.covariances[:, blocks[0]][:, :, blocks[1]].any()


@pytest.mark.parametrize("model", MODELS)
def test_each_letter_holds_and_proposition_2_rebuilds_the_matrix(model):
    X, labels = random_table(1, 0.1)
    fit = fit_from(X, labels, [model, "VVV"], blocks=[[0, 2, 4], [1, 3]])
    block, whole = fit.block_spectra()[0], fit.spectrum()
    own = fit.covariances[:, ::2, ::2]
    assert np.allclose(block.volume, block.volume[0]) == (model[0] == "E")
    assert np.allclose(block.shape, 1) == (model[1] == "I")
    if model[2] == "V":
        assert np.allclose(block.shape, block.shape[0]) == (model[1] == "E")
    assert np.allclose(own[0] @ own[1], own[1] @ own[0]) == (model[2] != "V")
    variances = whole.volume[:, None] * whole.shape
    rebuilt = np.einsum("kia,ka,kja->kij", whole.orientation, variances, whole.orientation)
    columns = list(whole.columns)
    np.testing.assert_allclose(rebuilt, fit.covariances[:, columns][:, :, columns], atol=1e-10)
    np.testing.assert_allclose(whole.shape.prod(axis=1), 1)


def test_missing_cells_give_the_maximum_of_the_observed_likelihood():
    X, _ = random_table(2, 0.3, n_rows=60, size=3)

    def loss(parameters):
        factor = np.zeros((3, 3))
        factor[np.tril_indices(3)] = parameters[3:]
        return -scipy_scores(X, [1], [parameters[:3]], [factor @ factor.T]).sum()

    direct = minimize(loss, [0, 0, 0, 2, 0, 2, 0, 0, 2])
    fit = fit_from(X, np.zeros(60), "VVV", tol=1e-12)
    assert fit.log_likelihood == pytest.approx(-direct.fun, abs=1e-5)


def test_a_weight_counts_as_that_many_copies():
    weights = np.arange(150) % 4
    weighted = fit_from(IRIS, SPECIES, "VEV", sample_weight=weights, standardize=True)
    copied = fit_from(IRIS.repeat(weights, 0), SPECIES.repeat(weights), "VEV", standardize=True)
    assert weighted.bic == pytest.approx(copied.bic)
    np.testing.assert_allclose(weighted.covariances, copied.covariances)


def test_equal_weights_are_equal_and_free_of_charge():
    fit = fit_from(IRIS, SPECIES, "VVV", equal_weights=True)
    np.testing.assert_allclose(fit.weights, 1 / 3)
    assert fit.n_parameters == 42


@pytest.mark.parametrize("model", ["EEE", "VVV"])
def test_distant_clusters_lose_no_digits(model):
    X, labels = hard_input("base")
    X = X + 1e5 * np.array([[0, 0], [1, 0], [0, 1]])[labels]
    own = np.array([np.cov(X[labels == k].T, bias=True) for k in range(3)])
    expected = own if model == "VVV" else [own.mean(axis=0)] * 3
    np.testing.assert_allclose(fit_from(X, labels, model).covariances, expected, atol=1e-9)


@pytest.mark.parametrize("model", ["EEI", "VVI", "EEE", "VVV"])
def test_a_cluster_with_one_value_in_a_coarse_column_has_its_intervals_variance(model):
    X, labels = hard_input("base")
    X = np.column_stack([X, labels])
    fit = fit_from(X, labels, ["V", model], blocks=[[1], [2, 0]])
    np.testing.assert_allclose(fit.covariances[:, 2, 2], 1 / 6, rtol=1e-6)


def test_samples_have_the_fitted_moments_and_keep_redundant_columns():
    X = np.column_stack([np.full(150, 7.0), IRIS, IRIS[:, 0] - IRIS[:, 2]])
    fit = fit_from(X, SPECIES, "VVV")
    rows, labels = fit.sample(30_000, seed=0)
    np.testing.assert_allclose(rows[:, 5], rows[:, 1] - rows[:, 3], atol=1e-9)
    assert (rows[:, 0] == 7).all()
    for k in range(3):  # With 9,000 rows and variances under 0.4, standard errors are under 0.007.
        np.testing.assert_allclose(rows[labels == k].mean(axis=0), fit.means[k], atol=0.028)
        np.testing.assert_allclose(np.cov(rows[labels == k].T), fit.covariances[k], atol=0.028)


@pytest.mark.parametrize(("n_components", "size", "share"), [(11, 4, 0.3), (2, 24, 0.5)])
def test_the_e_step_marginalises_any_pattern_for_any_number_of_components(
    n_components, size, share
):
    """More components than a pack has, and more missing cells than share one logarithm."""
    rng = np.random.default_rng(0)
    labels = np.arange(900) % n_components
    X = rng.normal(size=(900, size)) @ rng.normal(size=(size, size)) + 3 * labels[:, None]
    X[:, 1:][rng.random((900, size - 1)) < share] = np.nan
    fit = mm.fit_block_mixture(X, blocks="single", covariance="VVV", init=labels, max_iter=3)
    total = 0.0
    for row in X:
        seen = ~np.isnan(row)
        parts = zip(fit.means[:, seen], fit.covariances[:, seen][:, :, seen], strict=True)
        total += np.log(fit.weights @ [multivariate_normal.pdf(row[seen], *each) for each in parts])
    assert fit.log_likelihood == pytest.approx(total, rel=1e-9)
