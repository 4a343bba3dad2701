import itertools
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from enumeration import all_partitions, log_joints
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from small_problems import small_problem

import mapmix as mm
from mapmix.analysis import plots
from mapmix.analysis.separability import separators

plt.switch_backend("agg")
NORMAL = mm.Normal(mu0=0, psi0=9, sigma0=1)
GAMMA = mm.NormalInverseGamma(mu0=0, psi0=9, sigma0=1, beta0=2)
WISHART = mm.NormalInverseWishart(mu0=0, kappa0=0.1, nu0=2, sigma0=1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def statistics(X):
    a, b = np.triu_indices(X.shape[1])
    return {
        "linear": X,
        "elliptic": np.column_stack([X, (X**2).sum(axis=1)]),
        "quadratic": np.column_stack([X, X[:, a] * X[:, b]]),
    }


def simplest_by_linear_programme(X, labels):
    for family, T in statistics(X).items():
        signed = np.column_stack([np.ones(len(T)), T]) * np.where(labels, 1, -1)[:, None]
        if linprog(0 * signed[0], signed, -np.ones(len(T)), bounds=(None, None)).success:
            return family
    return "not separable"


def two_clusters(seed):
    """Distinct rows on a binary grid, so that hulls can touch and rescaling is exact."""
    rng = np.random.default_rng(seed)
    fineness, shape = rng.choice([2, 1024]), (rng.choice([8, 30, 200]), rng.integers(1, 5))
    X = np.unique(np.round(fineness * rng.normal(size=shape)), axis=0) / fineness
    T = statistics(X)[rng.choice(["linear", "elliptic", "quadratic"])]
    scores = T @ rng.normal(size=T.shape[1]) + rng.choice([0, 0, 0.1, 2]) * rng.normal(size=len(X))
    return X, scores.argsort().argsort() < len(X) // 2


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(0, 10**6), st.integers(-200, 200), st.sampled_from([0, 2**30]))
def test_agrees_with_a_linear_programme_in_any_units(seed, exponent, offset):
    X, labels = two_clusters(seed)
    scales = 2.0 ** (exponent * (-1) ** np.arange(X.shape[1]))
    model = mm.NormalInverseWishart(mu0=offset * scales, kappa0=0.1, nu0=2, sigma0=scales**2)
    rescaled = (X + offset) * scales
    pair = mm.separability(rescaled, labels, model)[True, False]
    assert pair.verdict == simplest_by_linear_programme(X, labels)
    if pair.separable:
        inside, outside = pair.function(rescaled[labels]), pair.function(rescaled[~labels])
        assert (inside.min(), outside.max()) == pytest.approx((1, -1), abs=1e-3)
        assert pair.margin == pytest.approx(2 / (inside.mean() - outside.mean()), rel=1e-3)
    else:
        (first, second), weights, T = pair.witness.rows, pair.witness.weights, statistics(X)
        assert labels[first].all()
        assert not labels[second].any()
        assert np.concatenate(weights).min() > 0
        assert [each.sum() for each in weights] == pytest.approx([1, 1])
        means = weights[0] @ T["quadratic"][first], weights[1] @ T["quadratic"][second]
        np.testing.assert_allclose(*means, atol=1e-9)


@pytest.mark.parametrize("seed", range(21))
def test_every_enumerated_map_is_separable(seed):
    X, model = small_problem(seed, 7, 7)
    labels = all_partitions(7)[log_joints(X, model).argmax()]
    assert mm.separability(X, labels, model).separable is True


@pytest.mark.parametrize(
    ("X", "labels", "verdicts"),
    [
        ([0, 1, 2, 3], "aabb", ["linear"] * 3),
        ([0, 1, 2, 3], "abba", ["not separable", "elliptic", "elliptic"]),
        ([0, 1, 2, 3], "abab", ["not separable"] * 3),
        ([[0, 0], [1, 1], [0, 1], [1, 0]], "aabb", ["not separable"] * 2 + ["quadratic"]),
        ([0, 1, 1, 3], "aabb", ["tied"] * 3),
        ([-1, -0.0, 0.0, 3], "aabb", ["tied"] * 3),
        ([0, 0, 3, 3], "aabb", ["linear"] * 3),
    ],
)
def test_each_prior_allows_its_own_boundaries(X, labels, verdicts):
    for model, verdict in zip((NORMAL, GAMMA, WISHART), verdicts, strict=True):
        found = mm.separability(X, list(labels), model)
        assert found["a", "b"].verdict == verdict
        assert found.separable is (verdict not in ("tied", "not separable"))


@pytest.mark.parametrize("gap", [1e-3, 1e-7, 1e-11])
def test_tells_a_thin_gap_from_a_thin_overlap_beside_an_outlier(gap):
    rng, normal = np.random.default_rng(0), np.array([0.6, 0.8])
    X = np.vstack([rng.normal(size=(500, 2)), [1e9, 1e9]])
    labels = X @ normal > 0
    X[:40] -= np.outer(X[:40] @ normal - np.where(labels[:40], gap, -gap), normal)
    assert mm.separability(X, labels, NORMAL).separable is True
    labels[np.abs(X[:40]).sum(axis=1).argmin()] ^= True
    assert mm.separability(X, labels, NORMAL).separable is False


def test_wide_tables_with_many_clusters():
    rng = np.random.default_rng(0)
    labels = np.arange(4000) % 40
    X = rng.normal(size=(40, 100))[labels] + rng.normal(size=(4000, 100))
    found = mm.separability(X, labels, WISHART)
    assert [pair.clusters for pair in found.pairs] == list(itertools.combinations(range(40), 2))
    for pair in found.pairs:
        first, second = (pair.function(X[labels == name]) for name in pair.clusters)
        assert (first.min(), second.max()) == pytest.approx((1, -1))
    assert len(found.to_frame()) == 780
    assert len(repr(found).splitlines()) < 30


def test_an_unsolved_pair_is_undecided(monkeypatch):
    monkeypatch.setattr(separators, "_MOST_WORK", 0)
    found = mm.separability([0, 1, 2, 3], list("abab"), WISHART)
    assert found.separable is None
    assert found.verdict.startswith("Undecided")
    nested = mm.separability([-9, -0.1, 0.1, 9], list("abba"), WISHART)
    assert nested.pairs[0].verdict == "quadratic or simpler"


@pytest.mark.parametrize("offset", [0, 1e9])
def test_the_written_function_separates_too(offset):
    n_checked = 0
    for seed in range(40):
        X, labels = two_clusters(seed)
        X = X * 10.0 ** -np.arange(X.shape[1]) + offset
        model = mm.NormalInverseWishart(mu0=offset, kappa0=0.1, nu0=2, sigma0=X.var(axis=0))
        pair = mm.separability(X, labels, model)[True, False]
        if pair.separable:
            code = re.sub(r"(?<=[\d)]) (?=[x(])", "*", pair.describe()).replace("^", "**")
            scores = eval(code, dict(zip(pair.features, X.T, strict=True)))
            np.testing.assert_array_equal(scores > 0, labels)
            n_checked += 1
    assert n_checked > 20


def test_results_use_the_users_names_as_text():
    frame, labels = pd.DataFrame({"<i>$a$": [0.0, 1, 5, 6]}), ["<b>", "<b>", "$^$", "$^$"]
    found = mm.separability(frame, labels)
    assert found["$^$", "<b>"].describe() == "(<i>$a$) - 3"
    assert found["<b>", "$^$"].describe() == "-(<i>$a$) + 3"
    assert found["<b>", "$^$"].margin == pytest.approx(4 / 5)
    assert not re.search("<[bi]>", found._repr_html_())
    plots.clusters(found).figure.canvas.draw()


def test_one_cluster_is_separable():
    found = mm.separability([1.0, 2.0], ["a", "a"])
    assert (found.separable, found.pairs, len(found.to_frame())) == (True, (), 0)
    assert "one cluster" in repr(found)


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        ([1.0, 2.0], [0], "one entry a row"),
        ([1.0, np.nan], [0, 1], "missing"),
        ([1.0, 2.0], ["a", None], "no value for row 1"),
        (np.arange(1001.0), np.arange(1001), "the limit is 1,000"),
    ],
)
def test_bad_input(X, labels, message):
    with pytest.raises(ValueError, match=message):
        mm.separability(X, labels)


def test_cuts_are_drawn_in_the_gaps():
    ax = plots.clusters([-5, -1, 0, 1, 5, 20, 21], list("abbbacc"), WISHART)
    cuts = sorted(line.get_xdata()[0] for line in ax.lines)
    assert np.searchsorted([-5, -1, 1, 5, 20], cuts).tolist() == [1, 3, 4]


@pytest.mark.parametrize("simplest", [True, False])
def test_curves_part_the_clusters(simplest):
    angles, labels = np.linspace(0, 6.2, 60), np.arange(60) % 2
    X = np.column_stack([np.cos(angles), np.sin(angles)]) * (0.3 + 3 * labels[:, None])
    ax = plots.clusters(X, labels, WISHART, simplest=simplest)
    (curve,) = ax.collections[-1].get_paths()
    np.testing.assert_array_equal(curve.contains_points(X), labels == 0)


def test_scores_are_drawn_on_their_own_sides():
    labels = np.arange(90) % 3
    X = np.random.default_rng(0).normal(size=(90, 4)) + 6 * labels[:, None]
    ax = plots.clusters(X, labels, WISHART, max_pairs=1)
    left, right = (each.get_offsets()[:, 0] for each in ax.collections[:2])
    assert left.max() < 0 < right.min()
    assert right.mean() - left.mean() == pytest.approx(1)


@pytest.mark.parametrize(
    ("n_columns", "n_clusters"), list(itertools.product([1, 2, 3], [1, 2, 12]))
)
def test_any_partition_can_be_drawn(n_columns, n_clusters):
    X = np.random.default_rng(0).normal(size=(120, n_columns))
    ax = plots.clusters(X, np.arange(120) % n_clusters, NORMAL)
    assert ("one cluster" if n_clusters == 1 else "not separable") in ax.get_title("left")


def test_the_three_kinds_are_what_their_titles_say():
    for ax, expected in zip(plots.separability_kinds(), ("linear", "elliptic", None), strict=True):
        groups = [each.get_offsets() for each in ax.collections[:3]]
        found = mm.separability(np.vstack(groups), np.repeat(range(3), 70), WISHART)
        assert min(pair.family or "" for pair in found.pairs) == (expected or "")


@pytest.mark.parametrize(("cells", "verdict"), [("xxyy", "linear"), ("xxxx", "tied")])
def test_categories(cells, verdict):
    found = mm.separability(list(cells), list("aabb"), mm.CategoricalDirichlet(alpha=1))
    assert found["a", "b"].verdict == verdict
    assert "score" in plots.clusters(found).get_xlabel()
