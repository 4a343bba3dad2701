"""Groups as a user meets them: what is found, and that every part of a result says the same."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score

import mapmix as mm

CORNERS = np.array([[0, 0], [1, 0], [0.5, 0.87]])


def population(kind, shape, rng):
    if kind == "banana":
        along = rng.normal(size=shape[0])
        return np.column_stack([2 * along, 0.8 * along**2 + 0.4 * rng.normal(size=shape[0])])
    if kind == "t":
        return rng.normal(size=shape) / np.sqrt(rng.chisquare(3, (shape[0], 1)) / 3)
    settings = {"uniform": (-2, 2), "gamma": (2,)}.get(kind, ())
    return getattr(rng, kind)(*settings, size=shape)


def three(kind, n_rows, seed=0, apart=20):
    truth = np.arange(n_rows) % 3
    return population(kind, (n_rows, 2), np.random.default_rng(seed)) + apart * CORNERS[
        truth
    ], truth


def quick(X, model=None, **settings):
    usual = {"draws": 100, "tune": 100, "seed": 0, "n_jobs": 1, "progress": False}
    return mm.cluster(X, model, **usual | settings)


def from_labels(X, chains):
    """A posterior whose chains hold the given draws."""
    fitted = mm.sample(X, mm.learn(X, seed=0), draws=1, tune=0, seed=0, progress=False)
    return mm.Posterior.from_draws(fitted.data, fitted.model, np.array(chains), {})


def assert_one_story(result, X):
    sizes = np.bincount(result.labels)
    assert len(sizes) == result.n_clusters
    assert sizes.min() > 0
    assert sizes.tolist() == sorted(sizes, reverse=True)
    assert result.labels.tolist() == result.probabilities.argmax(axis=1).tolist()
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(result.predict_proba(X), result.probabilities, atol=1e-9)
    assert result.n_clusters_posterior.sum() == pytest.approx(1)


@pytest.fixture(scope="module")
def skewed():
    X, truth = three("gamma", 600)
    return X, truth, quick(X, mm.NormalInverseWishart())


def test_skewed_groups_take_many_clusters_and_are_counted_once(skewed):
    X, truth, result = skewed
    assert result.posterior.n_clusters.mean() > 6
    assert result.n_clusters == result.n_clusters_posterior.idxmax() == 3
    assert adjusted_rand_score(truth, result.labels) > 0.98
    assert mm.diagnose(result).converged
    assert_one_story(result, X)
    np.testing.assert_array_equal(mm.membership(result), result.probabilities)
    assert all(name in repr(result) for name in ("Groups: 3", "MAP:", "Best visited:"))
    assert len(result.separability.names) == result.best.n_clusters > 3


@pytest.mark.parametrize("k", [1, 2, 5, 25])
def test_a_cut_has_exactly_so_many_real_groups(skewed, k):
    X, _, result = skewed
    cut = result.cut(k)
    assert cut.n_clusters == k
    assert cut.posterior is result.posterior
    assert np.bincount(cut.labels).min() >= 5
    assert_one_story(cut, X)


def test_the_map_still_labels_rows_when_asked_and_can_be_cut():
    X, truth = three("normal", 90)
    result = quick(X, estimate="map")
    assert result.labels.tolist() == result.best.labels.tolist()
    assert result.groups is None
    assert not result.outliers.any()
    assert adjusted_rand_score(truth, result.cut(3).labels) == 1


def test_groups_survive_saving(skewed, tmp_path):
    X, _, result = skewed
    mm.save(result, tmp_path / "fit.nc")
    loaded = mm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.predict_proba(X[:9]), result.predict_proba(X[:9]))
    assert loaded.cut(2).labels.tolist() == result.cut(2).labels.tolist()
    assert mm.diagnose(loaded).verdict == mm.diagnose(result).verdict


def test_new_rows_may_be_remote_incomplete_or_empty(skewed):
    _, _, result = skewed
    rows = [[22, 2], [22, np.nan], [1e100, 2], [np.nan, np.nan]]
    shares = result.predict_proba(rows, new_cluster=True)
    assert result.predict(rows)[[0, 1, 3]].tolist() == [result.labels[1]] * 2 + [-1]
    np.testing.assert_allclose(shares[:3].sum(axis=1), 1)
    assert shares[0, -1] < 0.01
    assert np.isnan(shares[3]).all()


def test_the_tree_shows_each_split_with_its_support(skewed):
    ax = mm.plots.tree(skewed[2], further=0)
    assert [text.get_text() for text in ax.texts] == ["100%", "100%"]
    assert len(ax.get_yticklabels()) == 3
    plt.close(ax.figure)


def test_doubt_about_a_split_shows_in_the_count_and_in_the_rows():
    X, truth = three("normal", 90)
    draws = [truth] * 7 + [np.minimum(truth, 1)] * 3
    groups = mm.find_groups(from_labels(X, [draws, draws]))
    assert groups.n_clusters_posterior.to_dict() == pytest.approx({2: 0.3, 3: 0.7})
    sure = groups.probabilities.max(axis=1)
    np.testing.assert_allclose(sure, np.where(truth == 0, 1, 0.7 + 0.3 / 2), atol=0.01)
    assert groups.doubt is None
    assert groups.cut(3).probabilities.max(axis=1).min() > 0.99


def test_chains_that_disagree_on_the_groups_are_reported():
    X, truth = three("normal", 90)
    groups = mm.find_groups(from_labels(X, [[truth] * 30, [np.minimum(truth, 1)] * 30]))
    assert groups.agreement.counts == (3, 2)
    assert "disagree on the groups" in repr(groups)
    assert not mm.diagnose(groups).converged


def test_noise_is_flagged_and_a_tight_hundredth_is_a_group():
    rng = np.random.default_rng(1)
    X, truth = three("normal", 900, apart=9)
    X = np.vstack([X, rng.normal([14, 12], 0.3, (10, 2)), rng.uniform(-7, 17, (90, 2))])
    result = quick(X)
    assert result.n_clusters == 4
    assert adjusted_rand_score([*truth, *[3] * 10], result.labels[:910]) > 0.98
    assert result.outliers[:910].mean() < 0.02
    assert result.outliers[910:].mean() > 0.5
    # Noise goes to the nearest group, not all to one.
    assert len(set(result.labels[result.outliers])) >= 3


@pytest.mark.parametrize(("shift", "n_groups"), [(0, 2), (60, 3)])
def test_a_scatter_that_shares_no_row_is_noise_only_around_the_groups(shift, n_groups):
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [200, 200, 40])
    X = rng.normal(size=(440, 5)) + np.outer(truth, [10, 0, 0, 0, 0])
    X[400:] = rng.uniform(-10, 20, (40, 5)) + np.array([0, shift, 0, 0, 0])
    groups = mm.find_groups(from_labels(X, [[truth] * 30] * 2))
    assert groups.n_clusters == n_groups
    assert groups.outliers.sum() == (0 if shift else 40)


def test_rows_in_the_gap_between_two_groups_are_no_outliers():
    assert not quick(mm.datasets.load("faithful")).outliers.any()


def test_a_stray_row_is_an_outlier_and_never_a_group():
    X, truth = three("normal", 90)
    result = quick(np.vstack([X, [1e6, 1e6]]))
    assert adjusted_rand_score(truth, result.labels[:90]) == 1
    assert np.flatnonzero(result.outliers).tolist() == [90]
    assert np.bincount(result.cut(4).labels).min() >= 5


def test_many_small_groups_far_apart_stay_apart():
    truth = np.arange(120) % 12
    X = 20 * np.eye(12)[truth, :11] + np.random.default_rng(0).normal(size=(120, 11))
    assert adjusted_rand_score(truth, mm.find_groups(from_labels(X, [[truth] * 4])).labels) == 1


def test_rings_are_followed_round():
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    angles, radii = rng.uniform(0, 2 * np.pi, 600), 1 + 2 * truth + 0.08 * rng.normal(size=600)
    result = quick(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    assert adjusted_rand_score(truth, result.labels) == 1


@pytest.mark.parametrize("kind", ["counts", "categories", "mixed"])
def test_every_family_has_groups_and_cuts(kind):
    rng, truth = np.random.default_rng(0), np.arange(160) % 2
    counts = rng.negative_binomial(8, 8 / (8 + np.where(truth[:, None], [60, 4], [4, 60])))
    answers = np.where(rng.random((160, 8)) < 0.9 - 0.8 * truth[:, None], "yes", "no")
    measured = np.where(rng.random(160) < 0.05, np.nan, rng.normal(6 * truth))
    X, model = {
        "counts": (counts, mm.PoissonGamma()),
        "categories": (pd.DataFrame(answers), mm.CategoricalDirichlet()),
        "mixed": (
            pd.DataFrame({"x": measured, "a": answers[:, 0], "b": answers[:, 1]}),
            mm.Product({"x": mm.NormalInverseWishart(), ("a", "b"): mm.CategoricalDirichlet()}),
        ),
    }[kind]
    result = quick(X, model)
    assert result.n_clusters == 2
    assert adjusted_rand_score(truth, result.labels) > 0.9
    assert_one_story(result, X)
    assert_one_story(result.cut(4), X)
    assert result.cut(4).n_clusters == 4


def test_an_em_fit_has_groups_when_asked():
    X, truth = three("gamma", 600)
    fit = mm.fit_block_mixture(X, 9, seed=0)
    groups = mm.find_groups(fit)
    assert groups.n_clusters == 3
    assert adjusted_rand_score(truth, groups.labels) > 0.98
    assert_one_story(groups, X)
    assert mm.find_groups(fit, 12).n_clusters == 12
    with pytest.raises(ValueError, match="no chains"):
        mm.diagnose(groups)


def test_units_and_the_order_of_columns_do_not_matter(skewed):
    X, _, result = skewed
    moved = from_labels(X[:, ::-1] * [1e-6, 1e6], result.posterior.labels[:, ::5])
    same = from_labels(X, result.posterior.labels[:, ::5])
    assert adjusted_rand_score(mm.find_groups(moved).labels, mm.find_groups(same).labels) > 0.99


@pytest.mark.parametrize(
    ("X", "settings", "message"),
    [
        ([1.0, 2, 3], {"n_clusters": 0}, "n_clusters must"),
        ([1.0, 2, 3], {"n_clusters": 4}, "only 3 rows"),
        ([1.0, 2, 3], {"n_clusters": 2, "estimate": "vi"}, "estimate cannot be vi"),
        ([1.0, 1, 1], {"n_clusters": 2}, "no column varies"),
        ([1.0, 9] * 20, {"n_clusters": 3}, "cannot be told apart"),
    ],
)
def test_an_impossible_number_of_groups_is_refused(X, settings, message):
    with pytest.raises(ValueError, match=message):
        quick(X, **settings)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "uniform", "t", "gamma", "lognormal"])
def test_one_population_is_one_group(kind):
    shapes = [(100, 1), (100, 20), (300, 2), (1000, 1), (1000, 5), (5000, 2)]
    counts = [quick(population(kind, s, np.random.default_rng(1))).n_clusters for s in shapes]
    assert counts == [1] * len(shapes)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "uniform", "t", "gamma", "lognormal", "banana"])
def test_three_populations_are_three_groups(kind):
    X, truth = three(kind, 1500)
    result = quick(X)
    assert result.n_clusters == 3
    assert adjusted_rand_score(truth, result.labels) > 0.95


def test_probabilities_between_overlapping_gaussians_are_the_true_ones_on_average():
    rng, gap = np.random.default_rng(2), 3.2
    X, new = (
        rng.normal(size=(n, 2)) + [gap, 0] * (np.arange(n) % 2)[:, None] for n in (1500, 3000)
    )
    result = mm.cluster(X, n_clusters=2, draws=100, chains=2, seed=1, progress=False)
    stated = result.predict_proba(new).max(axis=1).mean()
    true = expit(np.abs(gap * (new[:, 0] - gap / 2))).mean()
    # The fitted gap has a standard error of about 0.06, which moves this mean by 0.0035.
    assert stated == pytest.approx(true, abs=0.01)


@pytest.mark.parametrize("n_rows", [3, 4, 5])
def test_a_handful_of_rows_is_one_group(n_rows):
    X = np.random.default_rng(1).normal(size=(n_rows, 2))
    assert mm.cluster(X, draws=60, chains=2, seed=1, progress=False).n_clusters == 1


def test_rows_that_lack_the_telling_cell_are_no_bridge():
    rng, truth = np.random.default_rng(0), np.arange(300) % 2
    X = rng.normal(size=(300, 2)) + np.outer(truth, [6, 0])
    X[rng.random(300) < 0.4, 0] = np.nan
    assert mm.cluster(X, draws=100, chains=2, seed=1, progress=False).n_clusters == 2


@pytest.mark.slow
def test_close_rings_that_share_no_row_stay_apart():
    rng, truth = np.random.default_rng(3), np.arange(2400) % 3
    angles, radii = rng.uniform(0, 2 * np.pi, 2400), 4 + truth + 0.03 * rng.normal(size=2400)
    result = quick(radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)]))
    assert result.n_clusters >= 3
    assert (pd.crosstab(result.labels, truth) > 0).sum(axis=1).eq(1).all()
