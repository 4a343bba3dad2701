"""What every family must satisfy. A new family joins by adding a case to families.py."""

import numpy as np
import pytest
from enumeration import all_partitions, assert_reaches_posterior, log_joints
from families import CASES
from kernels import Cluster, log_marginal
from scipy.special import logsumexp

import mapmix as mm

LABELS = np.array([0, 1, 0, 2, 0, 1])


def cases(*quick):
    """Every case. If some are named, the others are slow."""
    slow = {name: pytest.mark.slow for name in CASES if quick and name not in quick}
    each = [pytest.param(case, id=name, marks=slow.get(name, ())) for name, case in CASES.items()]
    return pytest.mark.parametrize("case", each)


@cases()
def test_the_marginal_matches_integration_or_the_bayes_identity(case):
    expected = [case.log_marginal(case.X[k == LABELS]) for k in range(3)]
    np.testing.assert_allclose(case.family.log_marginals(case.X, LABELS), expected, atol=1e-8)


@cases("Poisson", "Categorical", "Exponential", "Diagonal", "Own")
def test_the_predictive_is_the_ratio_of_marginals_whether_a_row_joins_or_leaves(case):
    cluster = Cluster(case.family, case.X)
    ratios = np.diff([log_marginal(case.family, case.X[:k]) for k in range(7)])
    np.testing.assert_allclose([cluster.move(row, 1.0) for row in range(6)], ratios, atol=1e-10)
    ratios = -np.diff([log_marginal(case.family, case.X[k:]) for k in range(7)])
    np.testing.assert_allclose([cluster.move(row, -1.0) for row in range(6)], ratios, atol=1e-10)


@cases("Poisson", "Categorical", "Exponential", "Diagonal", "Own")
def test_adding_then_removing_a_row_restores_the_state(case):
    cluster, untouched = Cluster(case.family, case.X), Cluster(case.family, case.X)
    for row in range(3):
        cluster.move(row, 1.0), untouched.move(row, 1.0)
    cluster.move(5, 1.0), cluster.move(5, -1.0)
    cluster.move(0, 0.0), untouched.move(0, 0.0)  # leaves the same values in scratch fields
    np.testing.assert_allclose(cluster.fields, untouched.fields, atol=1e-10)


@pytest.mark.slow
@cases()
@pytest.mark.parametrize("moves", ["gibbs", "split-merge"])
def test_the_sampler_reaches_the_enumerated_posterior(case, moves):
    model = mm.Mixture(case.family)
    post = mm.sample(case.X, model, draws=40_000, chains=1, seed=1, moves=moves, progress=False)
    assert_reaches_posterior(post.labels, case.X, model)
    assert post.best_visited.log_joint == pytest.approx(model.log_joint(case.X, post.best_visited))


@cases()
@pytest.mark.parametrize("alpha", [1, 2.5])
def test_the_enumerated_map_is_separable_in_t(case, alpha):
    model = mm.Mixture(case.family, mm.CRP(alpha))
    best = all_partitions(6)[log_joints(case.X, model).argmax()]
    assert mm.separability(case.X, best, model).separable


@pytest.mark.slow
@cases()
def test_the_search_finds_the_enumerated_map(case):
    model = mm.Mixture(case.family, mm.CRP(2.5))
    best = log_joints(case.X, model).max()
    assert mm.find_map(case.X, model, seed=0).log_joint == pytest.approx(best)


@pytest.mark.slow
@cases()
def test_pymc_gives_the_same_logp(case):
    model = mm.Mixture(case.family)
    logp = mm.to_pymc(case.X, model, seed=0).compile_logp(mode="FAST_COMPILE")
    for labels in (LABELS, 0 * LABELS, np.arange(6)):
        assert logp({"labels": labels}) == pytest.approx(model.log_joint(case.X, labels))


@cases()
def test_a_family_survives_saving(case, tmp_path):
    mm.save(mm.Mixture(case.family), tmp_path / "model.nc")
    assert mm.load(tmp_path / "model.nc", [type(case.family)]).component == case.family


def posterior_draws(case, n_draws):
    """Many clusters, each holding the first three rows."""
    X, labels = np.tile(case.X[:3], (n_draws, 1)), np.repeat(np.arange(n_draws), 3)
    return case.family.draw_parameters(X, labels, n_draws, np.random.default_rng(0))


def assert_mean_is(samples, expected):
    error = samples.std(axis=-1) / np.sqrt(samples.shape[-1])
    assert (np.abs(samples.mean(axis=-1) - expected) <= 4.5 * error + 1e-9).all()


@cases()
def test_drawn_densities_average_to_the_predictive_and_the_expected_log_likelihood(case):
    family, X = case.family, case.X
    log_densities = posterior_draws(case, 1000).log_density(X)
    joined = np.array([log_marginal(family, np.vstack([X[:3], x])) for x in X[:3]])
    assert_mean_is(np.exp(log_densities[:3]), np.exp(joined - log_marginal(family, X[:3])))
    # Terms that all clusters share may be left out, so compare with a cluster that has no rows.
    prior = family.draw_parameters(X[:0], LABELS[:0], 1000, np.random.default_rng(1))
    rule = family.expected_log_likelihood(X[:3]) - family.expected_log_likelihood(X[:0])
    assert_mean_is(log_densities - prior.log_density(X), rule(family.features(X)))
    names = family.feature_names(tuple("abcdef"[: X.shape[1]]))
    assert len(set(names)) == family.features(X).shape[1]


@cases()
def test_simulated_rows_have_the_stated_moments_and_keep_the_given_cells(case):
    densities, rng = posterior_draws(case, 2), np.random.default_rng(2)
    rows = densities.simulate(np.ones(20_000, dtype=np.int64), rng)
    offsets = (rows - densities.means[1]).T
    assert_mean_is(offsets, 0)
    assert_mean_is(offsets[:, None] * offsets, densities.covariances[1])
    given = np.where(np.eye(*case.X.shape) == 1, np.nan, case.X)
    filled = densities.simulate(LABELS % 2, rng, given=given)
    np.testing.assert_array_equal(filled[~np.isnan(given)], case.X[~np.isnan(given)])
    assert np.isfinite(case.family.log_marginals(filled, LABELS)).all()


@cases()
def test_a_missing_cell_is_integrated_out(case):
    densities, row = posterior_draws(case, 2), case.X[:1].copy()
    whole = (case.X[:, 0] % 1 == 0).all()
    cells, step = (np.arange(200.0), 1) if whole else (np.arange(-60, 60, 0.002) + 0.001, 0.002)
    if isinstance(case.family, mm.BernoulliBeta | mm.CategoricalDirichlet):
        cells = np.intersect1d(cells, getattr(case.family, "levels", [(0, 1)])[0])
    if isinstance(case.family, mm.ExponentialGamma):
        cells = cells[cells > 0]
    grid = np.repeat(row, len(cells), axis=0)
    grid[:, 0], row[0, 0] = cells, np.nan
    summed = logsumexp(densities.log_density(grid), axis=0) + np.log(step)
    np.testing.assert_allclose(densities.log_density(row)[0], summed, atol=1e-4)
    np.testing.assert_allclose(densities.log_density(row * np.nan), 0, atol=1e-10)
