"""What is particular to each family: its support, its extremes and its learned defaults."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import Cluster, log_marginal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.data.reading import as_table
from mapmix.inference.mcmc.pilot import fitted_to
from mapmix.inference.state.partition import Partition
from mapmix.models.component import CANCELLATION

PEOPLE = pd.DataFrame(
    {
        "height": [1.6, 1.8, 1.7, 1.9],
        "eyes": ["green", "brown", "blue", "brown"],
        "visits": [0, 3, 1, 9],
        "size": pd.Categorical(["S", "L", "S", "L"], categories=["S", "M", "L"]),
    }
)
MIXED = {
    "visits": mm.PoissonGamma(1, 0.5),
    ("size", "eyes"): mm.CategoricalDirichlet(0.5),
    "height": mm.NormalInverseWishart(1.7, 0.1, 2, 0.01),
}


def fitted(family, X):
    return family.for_table(as_table(X, family, allow_missing=True))


@pytest.mark.parametrize(
    ("family", "cell"),
    [
        (mm.PoissonGamma(), -1),
        (mm.PoissonGamma(), 0.5),
        (mm.PoissonGamma(), 1e13),
        (mm.BernoulliBeta(), 2),
        (mm.ExponentialGamma(), -1e-9),
        (mm.CategoricalDirichlet(levels=[0, 1]), 3),
        (mm.Product({"b": mm.BernoulliBeta(), "a": mm.Normal()}), 0.5),
        *((family, "yes") for family in (mm.PoissonGamma(), mm.BernoulliBeta(), mm.Normal())),
        (mm.Product({"a": mm.CategoricalDirichlet(), "b": mm.Normal()}), "yes"),
    ],
)
def test_a_cell_outside_the_support_is_named(family, cell):
    with pytest.raises(ValueError, match="row 2, column 'b' holds"):
        mm.learn(pd.DataFrame({"a": [0, 1, 1], "b": [1, 0, cell]}), family)
    fitted(family, pd.DataFrame({"a": [0, 1, 1], "b": [1, 0, np.nan]}))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: mm.PoissonGamma(shape=0), "shape must be positive"),
        (lambda: fitted(mm.ExponentialGamma(rate=[1, 2]), [1]), "rate is for 2 column"),
        (lambda: mm.CategoricalDirichlet([[1, 0, 1], [1]]), "alpha must be positive"),
        (lambda: mm.CategoricalDirichlet(levels=["a", "a"]), "levels must be distinct"),
        (lambda: mm.CategoricalDirichlet(levels=3), "levels must be a list"),
        (lambda: fitted(mm.CategoricalDirichlet([1, 1, 1]), [0, 1]), "'x0' has 2"),
        (lambda: fitted(mm.CategoricalDirichlet(), np.arange(1001)), "the limit is 1,000"),
        (lambda: mm.Product([mm.Normal()]), "needs a dict"),
        (lambda: mm.Product({"a": mm.Normal}), "'a' needs a family"),
        (lambda: fitted(mm.Product({0: mm.Normal()}), PEOPLE), r"leaves out .*'eyes', 'visits'"),
        (lambda: fitted(mm.Product(MIXED | {0: mm.Normal()}), PEOPLE), "'height'.* more than once"),
        (lambda: fitted(mm.Product(MIXED | {"age": mm.Normal()}), PEOPLE), "no column named 'age'"),
        (lambda: fitted(mm.Product(MIXED | {4: mm.Normal()}), PEOPLE), "column 4, but X has 4"),
    ],
)
def test_bad_arguments_are_named(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_text_is_coded_by_sorted_or_declared_levels():
    table = as_table(PEOPLE, mm.Product(MIXED))
    assert table.levels == ((), ("blue", "brown", "green"), (), ("S", "M", "L"))
    np.testing.assert_array_equal(table.values[:, [1, 3]].T, [[2, 1, 0, 1], [0, 2, 0, 2]])
    np.testing.assert_array_equal(table.cells(), PEOPLE.to_numpy())
    for refused in (lambda: as_table(PEOPLE), lambda: as_table(table, mm.Normal())):
        with pytest.raises(ValueError, match="row 0, column 'eyes' holds 'green': not a number"):
            refused()


@pytest.mark.parametrize(
    "column",
    [
        ["b", np.nan, "a"],
        [["b"], [None], ["a"]],
        pd.Series(["b", pd.NA, "a"], dtype="string"),
        pd.Categorical(["b", None, "a"]),
        pd.Series([True, None, False], dtype="boolean"),
        pl.DataFrame({"x": ["b", None, "a"]}),
        pl.DataFrame({"x": pl.Series(["b", None, "a"], dtype=pl.Categorical)}),
        pl.Series(["a", None, "b"], dtype=pl.Enum(["b", "a"])),
        pd.Series(pd.cut([7, np.nan, 1], [0, 5, 10])),
        pd.Series(["3+", None, 1]),
    ],
)
def test_categories_are_read_as_users_have_them(column):
    table = as_table(column, mm.CategoricalDirichlet(), allow_missing=True)
    np.testing.assert_array_equal(table.values.ravel(), [1, np.nan, 0])


def test_new_rows_are_coded_with_the_fitted_levels():
    family, values = fitted(mm.Product(MIXED), PEOPLE), as_table(PEOPLE, mm.Product(MIXED)).values
    new = PEOPLE[:1].astype({"size": str})
    for form in (new, new.to_numpy(), values[:1], as_table(new, mm.Product(MIXED))):
        np.testing.assert_array_equal(as_table(form, family).values, values[:1])
    np.testing.assert_array_equal(as_table(new.iloc[:, ::-1], family).values, values[:1, ::-1])
    with pytest.raises(ValueError, match="column 'eyes' holds 'grey': not one of the model's"):
        as_table(new.assign(eyes="grey"), family)


def test_a_number_is_a_level_rather_than_a_position_where_levels_look_like_numbers():
    family = fitted(mm.CategoricalDirichlet(), ["1", 2, "2", "3+"])
    np.testing.assert_array_equal(as_table([2.0, 1.0], family).values.ravel(), [1, 0])


def assert_kernel_is_exact(family, X, tolerance, sums=None):
    """``sums`` gives, from some rows, the kernel's sums that removing a row can cancel."""
    family = fitted(family, X)
    cluster = Cluster(family, X)
    ratios = np.diff([log_marginal(family, X[:k]) for k in range(len(X) + 1)])
    joined = [cluster.move(row, 1.0) for row in range(len(X))]
    np.testing.assert_allclose(joined, ratios, rtol=tolerance, atol=tolerance)
    left = cluster.move(len(X) - 1, -1.0)
    if np.isnan(left):  # which asks for a rebuild, and may only where cancellation is grave
        assert sums is not None
        assert (sums(X[:-1]) / sums(X)).min() < 1.01 * CANCELLATION
    else:
        assert left == pytest.approx(ratios[-1], rel=tolerance, abs=tolerance)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 99), st.sampled_from([1, 3, 400]), st.floats(-6, 6), st.floats(-6, 6))
def test_kernels_are_exact_for_wide_tables_and_extreme_priors(seed, d, first, second):
    rng, a, b = np.random.default_rng(seed), 10**first, 10**second
    scales = 10 ** rng.uniform(-3, 3, size=(5, d))

    def rates(X):
        return b + X.sum(axis=0)

    def squares(X):
        return a * b + len(X) * (X.var(axis=0) + 0.1 / (0.1 + len(X)) * X.mean(axis=0) ** 2)

    assert_kernel_is_exact(mm.PoissonGamma(a, b), rng.poisson(scales).astype(float), 1e-6)
    assert_kernel_is_exact(mm.ExponentialGamma(a, b), rng.exponential(scales), 1e-6, rates)
    assert_kernel_is_exact(mm.DiagonalNormal(0, 0.1, a, b), rng.normal(0, scales), 1e-6, squares)
    assert_kernel_is_exact(mm.BernoulliBeta(a, b), (scales > 1).astype(float), 1e-6)


@pytest.mark.parametrize("mean", [1e7, 1e11])
def test_counts_too_large_for_a_table_keep_their_precision(mean):
    X = np.random.default_rng(0).poisson([mean, 2], size=(50, 2)).astype(float)
    family = fitted(mm.PoissonGamma(0.3, [1 / mean, 1]), X)
    cluster = Cluster(family, X)
    assert len(cluster.kernel.table) == 0
    for k in range(50):
        shape, rate = 0.3 + X[:k].sum(axis=0), family.rate + k
        expected = np.log(stats.nbinom.pmf(X[k], shape, rate / (rate + 1))).sum()
        assert cluster.move(k, 1.0) == pytest.approx(expected, abs=2e-14 * mean)
    assert cluster.move(49, -1.0) == pytest.approx(expected, abs=2e-14 * mean)


@pytest.mark.slow
@pytest.mark.parametrize("family", [mm.ExponentialGamma(2, 1), mm.DiagonalNormal(0, 0.1, 3, 1)])
def test_a_gross_outlier_leaves_the_other_weights_exact(family):
    X, together = np.array([[1e100, 3e99], [1, 2], [2, 0.5], [0.3, 1]]), np.zeros(4, dtype=np.int64)
    family = fitted(family, X)
    weights = Partition(X, mm.Mixture(family), together).log_weights()[:, 0]
    others = [log_marginal(family, np.delete(X, row, axis=0)) for row in range(4)]
    np.testing.assert_allclose(weights, np.log(3) + log_marginal(family, X) - np.array(others))


@pytest.mark.parametrize(
    "family",
    [
        mm.PoissonGamma(shape=2),
        mm.PoissonGamma(rate=2),
        mm.ExponentialGamma(shape=2),
        mm.ExponentialGamma(rate=2),
        mm.BernoulliBeta(alpha=2),
        mm.BernoulliBeta(beta=2),
        mm.CategoricalDirichlet(),
    ],
)
@pytest.mark.parametrize("X", [[[0, 1]], [[0, 1], [0, 1], [0, 0]]])
def test_learning_keeps_what_was_given_and_survives_constant_columns(family, X):
    X, given = np.array(X, dtype=float), fitted(family, X)
    labels = np.arange(len(X)) // 2
    learned = fitted_to(X, mm.Mixture(given), labels)
    assert np.isfinite(learned.log_joint(X, labels))
    for name in set(given.hyperparameters) - set(given.left_out):
        np.testing.assert_equal(getattr(learned.component, name), getattr(given, name))


def planted(name, n_clusters, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_clusters, size=400)

    def signs(d):
        return rng.choice([-1.0, 1.0], size=(n_clusters, d))[labels]

    def categories(d):
        return np.where(rng.random((400, d)) < 0.7, labels[:, None], rng.integers(5, size=(400, d)))

    if name == "Product":
        X = np.hstack([rng.poisson(4 * 2 ** signs(4)), categories(5), rng.normal(signs(4))])
        groups = {range(4): mm.PoissonGamma(), range(4, 9): mm.CategoricalDirichlet()}
        return mm.Product(groups | {range(9, 13): mm.DiagonalNormal()}), X, labels
    family, X = {
        "Poisson": (mm.PoissonGamma(), rng.poisson(3 * 2 ** signs(12))),
        "Poisson, large": (mm.PoissonGamma(), rng.poisson(1e5 + 800 * signs(12))),
        "Bernoulli": (mm.BernoulliBeta(), rng.random((400, 40)) < 0.5 + 0.3 * signs(40)),
        "Categorical": (mm.CategoricalDirichlet(), categories(12)),
        "Exponential": (mm.ExponentialGamma(), rng.exponential(1e-4 * 4 ** signs(16))),
        "Exponential, rounded": (
            mm.ExponentialGamma(),
            rng.exponential(9 * 4 ** signs(16)).round(),
        ),
        "Diagonal": (mm.DiagonalNormal(), rng.normal(0.4 * signs(200), 1.2 ** signs(200))),
    }[name]
    return family, X, labels


PLANTED = "Poisson", "Poisson, large", "Bernoulli", "Categorical", "Exponential"


@pytest.mark.slow
@pytest.mark.parametrize("n_clusters", [1, 4])
@pytest.mark.parametrize("name", [*PLANTED, "Exponential, rounded", "Diagonal", "Product"])
def test_learned_defaults_find_planted_clusters_and_leave_a_single_one_whole(name, n_clusters):
    family, X, labels = planted(name, n_clusters, seed=0)
    # A CRP may set a stray row or two apart.
    best = mm.find_map(X, mm.Mixture(family, mm.MFM(mean_m=2)), seed=0)
    assert best.n_clusters == n_clusters
    assert adjusted_rand_score(labels, best.labels) > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("n_levels", "d", "common"), [(2, 50, 0.97), (5, 12, 0.2), (4, 3, 0.25)])
def test_one_population_of_categories_is_one_group_and_one_map_cluster(n_levels, d, common):
    shares = [common] + [(1 - common) / (n_levels - 1)] * (n_levels - 1)
    X = np.random.default_rng(0).choice(n_levels, size=(300, d), p=shares)
    found = mm.cluster(X, mm.CategoricalDirichlet(), draws=300, chains=2, seed=0, progress=False)
    assert found.n_clusters == found.best.n_clusters == 1
    if common != 1 / n_levels:  # Even shares are the prior's mean, which small clusters imitate.
        assert found.posterior.largest_share.mean() > 0.85


@pytest.mark.slow
def test_a_mixed_table_with_text_and_gaps_is_clustered_saved_and_predicted(tmp_path):
    rng, second = np.random.default_rng(0), np.arange(120) >= 60
    people = pd.DataFrame(
        {
            "height": rng.normal(np.where(second, 1.9, 1.5), 0.05),
            "eyes": np.where(second, "brown", rng.choice(["blue", "green"], 120)),
            "visits": rng.poisson(np.where(second, 15, 1)).astype(float),
            "size": pd.Categorical(np.where(second, "L", "S"), categories=["S", "M", "L"]),
        }
    )
    people.loc[3, "eyes"] = people.loc[70, "visits"] = people.loc[80, "size"] = np.nan
    family = mm.Product({columns: type(part)() for columns, part in MIXED.items()})
    mm.save(mm.sample(people, family, draws=100, seed=0, progress=False), tmp_path / "fit.nc")
    post = mm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(mm.point_estimate(post).labels, second)
    assert post.data.cells()[80, 3] == "L"
    new = pd.DataFrame({"size": ["L"], "visits": [np.nan], "eyes": ["brown"], "height": [np.nan]})
    assert mm.cluster_probabilities(post, new)[0, 1] > 0.9
