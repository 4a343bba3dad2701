import itertools

import numpy as np
import pandas as pd
import pytest
from hard_inputs import hard_input
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from small_problems import exact_optimum, small_problem

import mapmix as mm
from mapmix.data.reading import as_table
from mapmix.data.table import Table
from mapmix.inference.map.exchange import exchange
from mapmix.inference.state.cuts import cut_scores
from mapmix.inference.state.partition import Partition

ACIDITY = mm.Mixture(mm.NormalInverseWishart(mu0=5, kappa0=0.05, nu0=2, sigma0=0.1))
GALAXIES = mm.Mixture(mm.NormalInverseWishart(mu0=20, kappa0=0.05, nu0=2, sigma0=1))


def wishart_problem(seed, fewest_rows, most_rows):
    """One family and so one compilation, under each partition prior."""
    return small_problem(3 * seed + 2, fewest_rows, most_rows)


def shortfall(X, model, seed):
    return exact_optimum(X, model) - mm.find_map(X, model, seed=seed).log_joint


@pytest.mark.parametrize("seed", range(7))
def test_finds_the_exact_optimum(seed):
    assert shortfall(*wishart_problem(seed, 9, 12), seed) == pytest.approx(0, abs=1e-8)


@pytest.mark.slow
def test_finds_the_exact_optimum_of_99_percent_of_500_problems():
    shortfalls = np.array([shortfall(*small_problem(seed), seed) for seed in range(500)])
    assert shortfalls.min() > -1e-8
    assert (shortfalls < 1e-8).mean() >= 0.99


@pytest.mark.parametrize(
    ("name", "unit", "model", "sizes", "optimum"),
    [
        ("acidity", 1, ACIDITY, [1, 63, 91], -205.442668),
        ("galaxies", 1000, GALAXIES, [3, 7, 72], -230.155690),
    ],
)
def test_reaches_proved_optima(name, unit, model, sizes, optimum):
    best = mm.find_map(mm.datasets.load(name) / unit, model, seed=0)
    assert sorted(best.sizes) == sizes
    assert best.log_joint == pytest.approx(optimum, abs=1e-6)


@settings(derandomize=True, deadline=None, max_examples=8)
@given(st.integers(0, 10**6))
def test_no_row_move_or_merge_improves_the_result_and_it_is_separable(seed):
    X, model = wishart_problem(seed, 1, 25)
    start = np.random.default_rng(seed).integers(3, size=len(X))
    best = mm.find_map(X, model, start, seed, effort=1e-6)
    labels, clusters = best.labels, range(best.n_clusters + 1)
    assert best.log_joint == pytest.approx(model.log_joint(X, labels))
    assert best.gain == pytest.approx(best.log_joint - model.log_joint(X, start))
    assert best.gain >= 0
    moves = itertools.product(np.eye(len(X), dtype=bool), clusters)
    merges = ((labels == a, b) for a, b in itertools.combinations(clusters, 2))
    for rows, cluster in itertools.chain(moves, merges):
        assert model.log_joint(X, np.where(rows, cluster, labels)) <= best.log_joint + 1e-8
    assert mm.separability(X, best).separable


def test_cuts_are_scored_as_the_closed_form_scores_them():
    X, model = wishart_problem(0, 12, 12)
    model = model.for_table(as_table(X))
    order = np.random.default_rng(0).permutation(12)
    scores = cut_scores(Partition(X, model, np.zeros(12, dtype=int)), order)[1:-1]
    exact = np.array([model.log_joint(X[order], np.arange(12) < cut) for cut in range(1, 12)])
    np.testing.assert_allclose(scores - scores[0], exact - exact[0], atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_exchanges_alone_climb_to_a_separable_partition(seed):
    X, model = wishart_problem(seed, 150, 150)
    model, rng = model.for_table(as_table(X)), np.random.default_rng(seed)
    partition = Partition(X, model, rng.integers(3, size=len(X)))
    assert mm.separability(X, partition.labels, model).separable is False
    scores = [partition.log_joint]
    while exchange(partition, X, X, rng):
        scores.append(model.log_joint(X, partition.labels))
    assert (np.diff(scores) > 0).all()
    assert mm.separability(X, partition.labels, model).separable


@pytest.fixture(scope="module")
def post():
    return mm.sample(mm.datasets.load("acidity"), draws=20, chains=1, seed=0, progress=False)


def test_improves_on_a_posterior_under_its_own_model(post):
    for start, model in itertools.product((post, post.best_visited), (None, mm.Mixture())):
        best = mm.find_map(post.data, model, start, seed=0, effort=0.2)
        assert best.model == post.model
        assert best.gain == best.log_joint - post.best_visited.log_joint >= 0
    again = mm.find_map(post.data, start=best, seed=0, effort=1e-6)
    assert (again.gain, again.log_joint) == (0, best.log_joint)


def test_rescores_a_posterior_under_another_model(post):
    best = mm.find_map(post.data, mm.NormalInverseWishart(nu0=50), post, seed=0, effort=0.2)
    assert best.model.component.nu0 == 50
    assert best.model.component.kappa0 == post.model.component.kappa0
    start_score = best.model.log_joint(post.data, post.best_visited.labels)
    assert best.gain == pytest.approx(best.log_joint - start_score)


def test_a_start_in_other_units_lends_only_its_labels(post):
    for start in (post, post.best_visited):
        best = mm.find_map(post.data.values * 1e6, start=start, seed=0, effort=0.1)
        assert best.model.component.sigma0[0, 0] > 1e9


def test_missing_cells_are_taken_from_the_posterior(post):
    values = post.data.values.copy()
    values[3] = np.nan
    best = mm.find_map(Table(values, post.data.columns), start=post, seed=0, effort=0.1)
    np.testing.assert_array_equal(best.data.values, post.data.values)
    assert best.model == post.model


def test_a_seed_repeats_the_search():
    X, model = wishart_problem(1, 200, 200)
    first, second = (mm.find_map(X, model, seed=5, effort=0.3) for _ in range(2))
    np.testing.assert_array_equal(first.labels, second.labels)


def test_a_large_table_keeps_a_cluster_too_rare_for_its_subsample():
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(range(4), [9000, 6000, 5000, 5]))
    X = 20 * np.array([[0, 0], [1, 0], [0, 1], [1, 1]])[truth] + rng.normal(size=(len(truth), 2))
    model = mm.NormalInverseWishart(mu0=10, kappa0=0.01, nu0=3, sigma0=1)
    best = mm.find_map(X, model, start=np.zeros(len(X)), seed=0, effort=0.1)
    assert adjusted_rand_score(truth, best.labels) == 1


@pytest.mark.parametrize("kind", ["n1", "all_identical", "scale_mixed", "offset_1e9"])
def test_hard_inputs(kind):
    hard = hard_input(kind)
    best = mm.find_map(hard.X, seed=0, effort=0.2)
    assert hard.is_solved_by(best.labels)
    assert mm.separability(hard.X, best).separable


@pytest.mark.slow
def test_a_mixed_table_with_text():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], 40)
    frame = pd.DataFrame(
        {
            "length": rng.normal(12 * truth),
            "visits": rng.poisson(2 + 20 * truth),
            "kind": np.array(["a", "b", "c"])[truth + rng.integers(2, size=80)],
        }
    )
    families = mm.NormalInverseWishart(), mm.PoissonGamma(), mm.CategoricalDirichlet()
    model = mm.Product(dict(zip(frame, families, strict=True)))
    best = mm.find_map(frame, model, seed=0)
    assert adjusted_rand_score(truth, best.labels) > 0.9
    assert mm.find_map(frame, model, best, seed=1).model == best.model
    assert "kind=b" in mm.separability(frame, best).pairs[0].features


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": [0, 1]}, "one entry a row"),
        ({"effort": 0}, "effort"),
        ({"model": "normal"}, "model must be"),
        (
            {"model": mm.Mixture(ACIDITY.component, mm.FiniteDirichlet(2)), "start": [0, 1, 2]},
            "more than the prior allows",
        ),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        mm.find_map([1.0, 2.0, 4.0], **arguments)
