"""The exact methods against enumeration, against each other, and at their limits."""

import dataclasses
import itertools
import pickle
from itertools import product

import numpy as np
import pytest
from enumeration import all_partitions, log_joints
from hypothesis import given, settings
from hypothesis import strategies as st
from random_problems import FAMILIES, PARTITION_PRIORS, PLANAR, random_problem

import mapmix as mm
from mapmix.data.reading import as_table
from mapmix.inference.map.exact import certify, column_generation, relaxation
from mapmix.inference.map.exact.branching import Branch
from mapmix.inference.map.exact.deadline import Deadline, OutOfTime
from mapmix.inference.map.exact.pool import Pool, number_ties
from mapmix.inference.map.exact.pricing import Pricer, in_general_position
from mapmix.inference.map.exact.problem import MapProblem
from mapmix.inference.map.exact.statistic import lift

NORMAL = mm.Normal(mu0=0, psi0=9, sigma0=1)
WISHART = mm.NormalInverseWishart(mu0=0, kappa0=0.1, nu0=2, sigma0=1)
EVERY_KIND = tuple(product(FAMILIES, (1, 2, 4)))
COLUMNS = "column generation"


@pytest.fixture
def no_search(monkeypatch):
    """Start from one cluster, so that each method must find the optimum as well as prove it."""

    def one_cluster(table, model, **_):
        return mm.Estimate(np.zeros(len(table.values), dtype=np.int64), -np.inf, model)

    monkeypatch.setattr(certify, "find_map", one_cluster)


def assert_proves(result, X, optimum):
    assert result.certified
    assert result.log_joint == pytest.approx(optimum, abs=result.tolerance)
    assert result.log_joint == result.model.log_joint(X, result.labels)
    assert result.upper_bound >= optimum - 1e-9 * max(1, abs(optimum))


def assert_agrees_with_subsets(X, model, method):
    optimum = mm.certify_map(X, model, method="subsets")
    assert optimum.certified
    assert_proves(mm.certify_map(X, model, None, method=method, seed=0), X, optimum.log_joint)


def problem_of(X, model):
    table = as_table(X)
    together = np.zeros(len(table.values), dtype=np.int64)
    return MapProblem(table, model.for_table(table), together, Deadline(np.inf))


@pytest.mark.parametrize("seed", range(63))
def test_subsets_agree_with_enumeration(seed):
    X, model = random_problem(seed, 1, 7, EVERY_KIND)
    assert_proves(mm.certify_map(X, model, method="subsets"), X, log_joints(X, model).max())


@pytest.mark.parametrize("seed", range(42))
def test_intervals_agree_with_subsets(seed):
    assert_agrees_with_subsets(*random_problem(seed, 1, 14, [("Normal", 1)]), "intervals")


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("seed", range(28))
def test_column_generation_agrees_with_subsets(seed):
    assert_agrees_with_subsets(*random_problem(seed, 1, 14), COLUMNS)


@pytest.mark.slow
@pytest.mark.usefixtures("no_search")
def test_column_generation_agrees_with_subsets_at_length():
    for seed in range(1000, 1560):
        assert_agrees_with_subsets(*random_problem(seed, 8, 16), COLUMNS)


@pytest.mark.usefixtures("no_search")
@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    cells=st.lists(st.tuples(st.integers(-2, 2), st.integers(-2, 2)), min_size=1, max_size=11),
    prior=st.sampled_from(PARTITION_PRIORS),
    sigma0=st.sampled_from([0.1, 0.5, 2]),
)
def test_rows_on_a_grid(cells, prior, sigma0):
    model = mm.Mixture(mm.Normal(mu0=0, psi0=4, sigma0=sigma0), prior)
    assert_agrees_with_subsets(np.array(cells), model, COLUMNS)


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("method", ["intervals", COLUMNS])
@pytest.mark.parametrize(
    ("prior", "sizes"),
    [(mm.CRP(), [6]), (mm.CRP(40), [1] * 6), (mm.FiniteDirichlet(5, 100), [1, 1, 1, 3])],
)
def test_tied_rows_are_parted_where_that_is_best(method, prior, sizes):
    X, model = np.zeros(6), mm.Mixture(mm.Normal(mu0=0, psi0=0.001, sigma0=1), prior)
    assert_agrees_with_subsets(X, model, method)
    assert sorted(mm.certify_map(X, model, method=method, seed=0).sizes) == sizes


@pytest.mark.usefixtures("no_search")
def test_a_fractional_relaxation_is_branched_on(monkeypatch):
    # Five rows in a ring pair off, and half of each of the five pairs beats any partition.
    angles = 2 * np.pi * np.arange(5) / 5
    X = np.column_stack([np.cos(angles), np.sin(angles)])
    model = mm.Mixture(mm.Normal(mu0=0, psi0=9, sigma0=0.15))
    optimum = log_joints(X, model).max()
    assert_proves(mm.certify_map(X, model, method=COLUMNS, seed=0), X, optimum)
    monkeypatch.setattr(Branch, "split", lambda *_: [])
    unbranched = mm.certify_map(X, model, method=COLUMNS, seed=0)
    assert not unbranched.certified
    assert unbranched.upper_bound > optimum + 0.01
    assert "could not close the gap" in repr(unbranched)


@pytest.mark.parametrize(("seed", "prices"), list(product(range(28), ["random", "on a plane"])))
def test_pricing_agrees_with_brute_force(seed, prices):
    X, model = random_problem(seed, 6, 10)
    rng, problem = np.random.default_rng(seed), problem_of(X, model)
    pool = Pool(problem, number_ties(problem.model.component, X))
    lifted = lift(problem.model.component, X, problem.labels)
    subsets = np.array(list(product([False, True], repeat=len(X))))[1:]
    which, rows = np.nonzero(subsets)
    scores = problem.model.component.log_marginals(X[rows], which)
    scores += model.partition_prior.log_cohesion(subsets.sum(axis=1)) - subsets @ problem.log_base
    if prices == "random":
        by_tie = pool.sizes * rng.normal(0, 1.5, len(pool.sizes))
    else:  # Every lifted row then lies in one plane, and rows in a line stay in one.
        by_tie = np.bincount(pool.tie_of, lifted.log_h + lifted.statistic @ rng.normal(size=2))
    by_tie = in_general_position(by_tie, pool.sizes, rng)
    best = pool.best_by_size(pool.columns, by_tie)
    Pricer(problem, lifted, pool.tie_of).price_all(pool.by_row(by_tie), best)
    reduced, sizes = scores - subsets @ pool.by_row(by_tie), subsets.sum(axis=1)
    # Shifting every price alike favours each size in turn, and one pricing serves them all.
    for shift in np.linspace(-6, 6, 25):
        found = (best + shift * np.arange(len(best))).max()
        assert found == pytest.approx((reduced + shift * sizes).max(), abs=1e-8)


@pytest.mark.parametrize("seed", range(14))
def test_any_prices_bound_every_partition(seed):
    X, model = random_problem(seed, 3, 7)
    problem, rng = problem_of(X, model), np.random.default_rng(seed)
    prices, best = rng.normal(size=len(X)), np.full(len(X) + 1, -np.inf)
    for labels in all_partitions(len(X)):
        reduced = problem.cluster_scores(labels) - np.bincount(labels, prices)
        np.maximum.at(best, np.bincount(labels), reduced)
    bounds = relaxation.upper_bounds(problem.offsets, prices.sum(), best)
    assert (log_joints(X, model) <= bounds[all_partitions(len(X)).max(axis=1) + 1] + 1e-9).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "unit", "mu0", "sigma0", "sizes", "log_joint"),
    [
        ("galaxies", 1000, 20, 1, [7, 72, 3], -230.155690),
        ("acidity", 1, 5, 0.1, [1, 91, 63], -205.442668),
    ],
)
def test_known_optima(name, unit, mu0, sigma0, sizes, log_joint):
    x = np.sort(np.ravel(mm.datasets.load(name))) / unit
    model = mm.NormalInverseWishart(mu0=mu0, kappa0=0.05, nu0=2, sigma0=sigma0)
    result = mm.certify_map(x, model, seed=0)
    assert (result.certified, result.method, result.sizes.tolist()) == (True, COLUMNS, sizes)
    assert result.log_joint == pytest.approx(log_joint, abs=1e-6)


@pytest.mark.slow
def test_eruption_times_with_learned_hyperparameters():
    eruptions = mm.datasets.load("faithful").iloc[:, 0]
    result = mm.certify_map(eruptions, seed=0)
    assert result.certified
    assert not result.model.component.left_out
    assert result.data.columns == (eruptions.name,)
    assert mm.find_map(eruptions, result.model, seed=0).log_joint >= result.log_joint - 1e-6


@pytest.mark.slow
@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("seed", range(7))
def test_column_generation_agrees_with_intervals(seed):
    X, model = random_problem(seed, 30, 40, [("Normal", 1)])
    optimum = mm.certify_map(X, model, method="intervals").log_joint
    assert_proves(mm.certify_map(X, model, None, method=COLUMNS, seed=0), X, optimum)


@pytest.mark.slow
@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e-8), (0, 1e8)])
@pytest.mark.parametrize(("family", "n_columns"), PLANAR)
def test_units_do_not_matter(family, n_columns, offset, unit):
    X, model = random_problem(0, 12, 12, [(family, n_columns)])
    scaled = {"mu0": offset, "sigma0": model.component.sigma0 * unit**2}
    scaled |= {"psi0": 9 * unit**2} if family != "NormalInverseWishart" else {}
    component = dataclasses.replace(model.component, **scaled)
    assert_agrees_with_subsets(offset + unit * X, component, COLUMNS)


@pytest.mark.slow
@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e20])
@pytest.mark.parametrize(("family", "n_columns"), PLANAR)
def test_an_outlier_never_leads_to_a_false_proof(family, n_columns, outlier):
    X, model = random_problem(0, 12, 12, [(family, n_columns)])
    X[0] = outlier
    optimum = mm.certify_map(X, model, method="subsets")
    result = mm.certify_map(X, model, 5, method=COLUMNS, seed=0)
    assert optimum.certified
    assert result.upper_bound >= optimum.log_joint - optimum.tolerance
    assert result.certified or (family == "Normal" and outlier > 1e3)


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("method", ["subsets", COLUMNS])
@pytest.mark.parametrize("seed", [3, 21])
def test_stopping_at_any_moment_is_honest(monkeypatch, method, seed):
    X, model = random_problem(seed, 15, 15)
    optimum, checks = mm.certify_map(X, model, method="subsets").log_joint, itertools.count()
    monkeypatch.setattr(Deadline, "check", lambda _: next(checks))
    mm.certify_map(X, model, None, method=method, seed=0)
    for allowed in np.linspace(0, next(checks) // 2, 5, dtype=int):
        left = itertools.count(allowed, -1)

        def check(_, left=left):
            if next(left) <= 0:
                raise OutOfTime

        monkeypatch.setattr(Deadline, "check", check)
        result = mm.certify_map(X, model, None, method=method, seed=0)
        assert result.timed_out
        assert result.log_joint - 1e-9 <= optimum <= result.upper_bound + 1e-9
        assert result.certified or "ran out of time" in repr(result)


@pytest.mark.usefixtures("no_search")
def test_a_last_pricing_leaves_a_finite_gap(monkeypatch):
    X, model = random_problem(21, 40, 40)
    optimum = mm.certify_map(X, model, seed=0).log_joint
    price_fully = column_generation._Bounding._price_fully

    def price_and_stop(self, prices):
        price_fully(self, prices)
        raise OutOfTime

    monkeypatch.setattr(column_generation._Bounding, "_is_last_chance", lambda *_: True)
    monkeypatch.setattr(column_generation._Bounding, "_price_fully", price_and_stop)
    result = mm.certify_map(X, model, seed=0)
    assert not result.certified
    assert optimum < result.upper_bound < np.inf
    assert f"{result.gap:.3g}" in repr(result)


@pytest.mark.usefixtures("no_search")
@pytest.mark.parametrize("shape", [(5000, 1), (300, 2), (22, 3)])
def test_no_time_proves_nothing(shape):
    result = mm.certify_map(np.random.default_rng(0).normal(size=shape), NORMAL, 1e-9)
    assert (result.certified, result.timed_out, result.gap) == (False, True, np.inf)


@pytest.mark.usefixtures("no_search")
def test_a_failing_solver_proves_nothing(monkeypatch):
    monkeypatch.setattr(relaxation, "_minimise", lambda *_: None)
    assert not mm.certify_map(*random_problem(21, 30, 30)).certified


@pytest.mark.usefixtures("no_search")
def test_the_method_follows_the_dimension_of_the_statistic():
    X = np.random.default_rng(0).integers(-9, 9, size=(30, 3)).astype(float)
    assert mm.certify_map(X[:10], WISHART).method == "subsets"
    assert mm.certify_map(X[:, 0], NORMAL).method == "intervals"
    assert mm.certify_map(X[:, [0]] * [1, 2, -3] + 5, NORMAL).method == "intervals"
    assert mm.certify_map(X[:, 0] > 0, WISHART).method == "intervals"
    assert mm.certify_map(X[:, 0], WISHART).method == COLUMNS
    flat = np.column_stack([X[:, :2], X[:, 0] - X[:, 1]])
    assert mm.certify_map(flat, NORMAL).method == COLUMNS
    assert_agrees_with_subsets(flat[:13], NORMAL, COLUMNS)
    flat[-1, 2] += 1e-9
    with pytest.raises(ValueError, match="more than two dimensions"):
        mm.certify_map(flat, NORMAL)


@pytest.mark.parametrize(
    ("shape", "model", "options", "message"),
    [
        ((23, 3), NORMAL, {}, "more than two dimensions"),
        ((23, 2), WISHART, {}, "more than two dimensions"),
        ((2000, 40), None, {}, "find_map"),
        ((1500, 1), WISHART, {}, "1,500 distinct rows"),
        ((200_001, 1), NORMAL, {}, "200,001 rows"),
        ((23, 1), NORMAL, {"method": "subsets"}, "beyond the subsets method"),
        ((9, 1), WISHART, {"method": "intervals"}, "two dimensions"),
        ((9, 1), NORMAL, {"method": "magic"}, "method must be"),
        ((9, 1), NORMAL, {"time_limit": -1}, "time_limit"),
        ((9, 1), NORMAL, {"time_limit": np.nan}, "time_limit"),
    ],
)
def test_refusals(shape, model, options, message):
    with pytest.raises(ValueError, match=message):
        mm.certify_map(np.random.default_rng(0).normal(size=shape), model, **options)


def test_missing_cells_are_refused():
    with pytest.raises(ValueError, match="missing"):
        mm.certify_map([0, 1, np.nan], NORMAL)


def test_the_result():
    result = pickle.loads(pickle.dumps(mm.certify_map([3.0, -3.1, -2.7], NORMAL)))
    assert isinstance(result, mm.Estimate)
    assert result.labels.tolist() == [0, 1, 1]
    assert result.data.values.shape == (3, 1)
    assert 0 <= result.gap <= result.tolerance
    assert "Proved to be the MAP, by intervals" in repr(result)
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.upper_bound = 0


def search_misses(seeds, fewest, most, kinds):
    """The seeds at which ``find_map`` falls short of a proved optimum."""
    misses = []
    for seed in seeds:
        X, model = random_problem(seed, fewest, most, kinds)
        proved = mm.certify_map(X, model, None, seed=seed + 1)
        assert proved.certified
        if mm.find_map(X, model, seed=seed).log_joint < proved.log_joint - 1e-6:
            misses.append(seed)
    return misses


@pytest.mark.slow
def test_the_search_finds_the_optimum_of_small_problems():
    assert len(search_misses(range(500), 10, 16, EVERY_KIND)) <= 5


@pytest.mark.slow
def test_the_search_finds_what_column_generation_proves():
    assert search_misses(range(42), 25, 80, PLANAR[1:]) == []
