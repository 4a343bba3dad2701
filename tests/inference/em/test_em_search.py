"""The choice of K, of the columns' partition and of the models."""

import joblib
import numpy as np
import pytest
from hard_inputs import NO_SINGLE_ANSWER, SOLVABLE, hard_input
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.inference.em.problem import EMProblem
from mapmix.inference.em.search.block_scores import BlockScorer
from mapmix.inference.em.search.blocks import exact_partition
from mapmix.inference.em.search.starts import moments_from_labels
from mapmix.inference.em.steps.state import Floor
from mapmix.inference.em.steps.tiles import scratch_for

MCLUST_BEST = {
    "faithful": -2314.316,
    "galaxies": -1579.862,
    "acidity": -392.072,
    "iris": -561.728,
    "wine": -6849.387,
}
QUICK_KINDS = ("outlier", "likert", "cigars", "n2", "all_identical")


def block_table(seed, n_rows, sizes=(4, 3, 2, 1, 1)):
    """Three clusters with the given blocks of columns, shuffled, and the blocks."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=n_rows)
    blocks = np.split(rng.permutation(sum(sizes)), np.cumsum(sizes)[:-1])
    X = rng.standard_normal((n_rows, sum(sizes)))
    for k in range(3):
        for block in blocks:
            cells = np.ix_(labels == k, block)
            X[cells] += np.outer(
                rng.standard_normal(len(cells[0])), rng.choice([-1, 1], len(block))
            )
            X[cells] = X[cells] * rng.uniform(0.5, 1.5, len(block)) + rng.normal(0, 2, len(block))
    return X, labels, sorted(sorted(block.tolist()) for block in blocks)


def with_a_tenth_missing(X, seed):
    return X.mask(np.random.default_rng(seed).random(X.shape) < 0.1)


def partitions(items):
    if not items:
        yield []
    for rest in partitions(items[1:]) if items else ():
        yield [[items[0]], *rest]
        yield from ([*rest[:i], [items[0], *rest[i]], *rest[i + 1 :]] for i in range(len(rest)))


@pytest.mark.parametrize(
    "name",
    ["faithful", "galaxies", "acidity", "iris", pytest.param("wine", marks=pytest.mark.slow)],
)
def test_bic_is_no_worse_than_mclusts(name):
    fit = mm.fit_block_mixture(mm.datasets.load(name), standardize=False)
    assert fit.bic >= MCLUST_BEST[name] + (180 if name == "wine" else -0.1)
    assert fit.table().bic[0] == fit.bic


@pytest.mark.parametrize("seed", range(3))
def test_the_exact_partition_is_the_best_of_all(seed):
    X, labels, _ = block_table(seed, 45, sizes=(3, 2, 1))
    problem = EMProblem(X, np.ones(45), Floor(np.full(6, 1e-12), np.zeros(6, dtype=bool)))
    scorer = BlockScorer(problem, moments_from_labels(X, np.ones(45), labels), ["VVV"])

    def bic(blocks):
        total = 0.0
        for block in map(sorted, blocks):
            for k in range(3):
                rows = X[labels == k][:, block]
                log_determinant = np.linalg.slogdet(np.atleast_2d(np.cov(rows.T, bias=True)))[1]
                total -= len(rows) * log_determinant + len(block) * (len(block) + 1) / 2 * np.log(
                    45
                )
        return total

    best = max(map(bic, partitions(list(range(6)))))
    assert bic(exact_partition(scorer)) == pytest.approx(best)


@pytest.mark.parametrize(
    "sizes", [(3, 2, 1), pytest.param((6, 5, 4, 3, 2, 1, 1), marks=pytest.mark.slow)]
)
def test_shuffled_blocks_are_recovered(sizes):
    X, _, blocks = block_table(0, 1500, sizes)
    fit = mm.fit_block_mixture(X, 3)
    assert fit.blocks == blocks
    assert fit.merges.shape == (sum(sizes) - 1, 2)


@pytest.mark.slow
def test_theorem_2_recovery_rises_with_the_rows():
    def rate(n_rows):
        tables = [block_table(seed, n_rows) for seed in range(20)]
        return np.mean([mm.fit_block_mixture(X, 3).blocks == blocks for X, _, blocks in tables])

    assert rate(60) < 0.95 <= rate(3000)


def test_given_blocks_each_choose_their_own_model():
    rng = np.random.default_rng(0)
    X, labels = hard_input("cigars")
    X = np.column_stack([X, rng.standard_normal(300) * 4.0**labels])
    assert mm.fit_block_mixture(X, 3, blocks=[["x2"], [0, 1]]).structure == (
        ((0, 1), "EEE"),
        ((2,), "V"),
    )


@pytest.mark.parametrize("kind", QUICK_KINDS)
def test_hard_inputs(kind):
    table = hard_input(kind)
    assert table.is_solved_by(mm.fit_block_mixture(table.X).labels)


@pytest.mark.slow
def test_at_most_one_hard_input_in_twenty_is_wrong():
    tables = {(kind, seed): hard_input(kind, seed) for kind in SOLVABLE for seed in (1, 2, 3)}
    wrong = [
        key for key, t in tables.items() if not t.is_solved_by(mm.fit_block_mixture(t.X).labels)
    ]
    assert len(wrong) <= len(tables) / 20, wrong


@pytest.mark.slow
@pytest.mark.parametrize("kind", NO_SINGLE_ANSWER)
def test_clusters_that_are_not_gaussian_may_be_split_but_are_not_mixed(kind):
    case = hard_input(kind)
    assert case.is_split_but_not_mixed_by(mm.fit_block_mixture(case.X).labels)


def test_copied_rows_do_not_become_clusters():
    table = hard_input("dup_rows_x5")
    assert table.is_solved_by(mm.fit_block_mixture(table.X).labels)


def test_a_spike_of_tied_rows_does_not_collapse_a_component():
    X = hard_input("base").X
    fit = mm.fit_block_mixture(np.vstack([X, np.tile([5.0, 5.0], (15, 1))]))
    assert np.linalg.eigvalsh(fit.covariances).min() > 0.1


@pytest.mark.slow
def test_the_range_of_k_widens():
    assert mm.fit_block_mixture(hard_input("k30").X).n_clusters == 30


@pytest.mark.slow
@pytest.mark.parametrize("name", ["iris", "wine"])
def test_a_tenth_of_the_cells_missing_usually_costs_little(name):
    """Any one mask may tip a near tie in K, so the claim is about a dozen of them."""
    X, classes = mm.datasets.load(name), mm.datasets.classes(name)
    fits = [mm.fit_block_mixture(with_a_tenth_missing(X, seed)) for seed in range(12)]
    scores = [adjusted_rand_score(classes, fit.labels) for fit in fits]
    assert np.median(scores) >= adjusted_rand_score(classes, mm.fit_block_mixture(X).labels) - 0.1
    assert sum(fit.n_clusters == 3 for fit in fits) >= 8


@pytest.mark.slow
def test_units_row_order_and_seed_change_nothing():
    X = mm.datasets.load("iris").to_numpy()
    units, order = np.array([1e-6, 1, 1e6, 3]), np.random.default_rng(0).permutation(150)
    fit, other = (
        mm.fit_block_mixture(X, seed=1),
        mm.fit_block_mixture((X[order] + 9) * units, seed=2),
    )
    np.testing.assert_array_equal(other.labels, fit.labels[order])
    assert other.bic == pytest.approx(fit.bic - 2 * 150 * np.log(units).sum(), abs=1e-3)


def table_of_fits(**settings):
    return mm.fit_block_mixture(
        hard_input("cigars").X, range(2, 5), n_init=2, seed=0, **settings
    ).table()


@pytest.mark.slow
def test_workers_change_nothing():
    assert table_of_fits(n_jobs=2).equals(table_of_fits(n_jobs=1))


@pytest.mark.slow
def test_a_dask_cluster_changes_nothing():
    distributed = pytest.importorskip("distributed")
    expected = table_of_fits()
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(processes=True, **local), joblib.parallel_config(backend="dask"):
        assert table_of_fits().equals(expected)


@pytest.mark.slow
def test_missing_cells_do_not_hide_the_correlations_within_blocks():
    def is_recovered(rng):
        labels, X = rng.integers(3, size=200), rng.standard_normal((200, 11))
        blocks = np.split(rng.permutation(11), [4, 7, 9, 10])
        for k, block in ((k, block) for k in range(3) for block in blocks):
            cells, size = np.ix_(labels == k, block), len(block)
            X[cells] += rng.standard_normal((len(cells[0]), 1)) * rng.choice([-0.8, 0.8], size)
            X[cells] = X[cells] * rng.uniform(0.5, 1.5, size) + rng.normal(0, 1.5, size)
        X[rng.random(X.shape) < 0.15] = np.nan
        return mm.fit_block_mixture(X, 3).blocks == sorted(sorted(b.tolist()) for b in blocks)

    assert sum(is_recovered(np.random.default_rng(seed)) for seed in range(100, 112)) >= 6


def test_missing_cells_overturn_only_a_near_tie_and_the_fit_says_so():
    X = mm.datasets.load("iris")
    fits = [mm.fit_block_mixture(with_a_tenth_missing(X, seed), range(2, 5)) for seed in range(10)]
    overturned = [fit for fit in fits if fit.n_clusters != fit.table().n_components[0]]
    assert overturned
    assert overturned == [fit for fit in fits if "in doubt" in fit.notes[-1]]
    for fit in overturned:
        top = fit.table().iloc[0]
        assert (top.n_components, fit.n_clusters) == (2, 3)
        assert 0 < top.bic - fit.bic < 10
        assert fit.bic == pytest.approx(2 * fit.log_likelihood - fit.n_parameters * np.log(150))


def test_plain_bic_takes_the_largest_bic_where_the_default_departs_from_it():
    rng, iris = np.random.default_rng(0), mm.datasets.load("iris")
    kinds = {
        "copies": [np.repeat(rng.normal(size=(40, 2)), 5, axis=0) for _ in range(3)],
        "few rows": [rng.normal(size=(12, 2)) for _ in range(3)],
        "missing cells": [with_a_tenth_missing(iris, seed) for seed in range(5)],
    }
    for kind, tables in kinds.items():
        gains = []
        for X in tables:
            usual, plain = (
                mm.fit_block_mixture(X, range(1, 5), criterion=c) for c in ("bic", "plain-bic")
            )
            assert plain.bic == plain.table().bic.max()
            gains.append(plain.bic - usual.bic)
        assert max(gains) > 1, kind


def test_stale_working_memory_changes_nothing(monkeypatch):
    X = mm.datasets.load("iris")
    expected = mm.fit_block_mixture(X, 3, covariance=["EVE", "VVE"]).table()

    def stale(*arguments):
        scratch = scratch_for(*arguments)
        scratch.work[:] = np.nan
        return scratch

    monkeypatch.setattr("mapmix.inference.em.problem.scratch_for", stale)
    assert mm.fit_block_mixture(X, 3, covariance=["EVE", "VVE"]).table().equals(expected)


@pytest.mark.slow
def test_the_allowance_for_missing_cells_does_not_split_one_gaussian():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((100, 3)) @ rng.standard_normal((3, 3))
        X[rng.random(X.shape) < 0.3] = np.nan
        fit = mm.fit_block_mixture(X, range(1, 3))
        assert fit.n_clusters == fit.table().n_components[0]


@pytest.mark.parametrize("kind", ["near copy", "rounded total", "other units"])
def test_a_nearly_dependent_column_adds_no_clusters(kind):
    rng, labels = np.random.default_rng(7), np.arange(240) % 3
    X = rng.standard_normal((240, 3)) + 6 * np.eye(3)[labels]
    tables = {
        "near copy": np.column_stack([X, X[:, 0] + 1e-5 * rng.standard_normal(240)]),
        "rounded total": np.column_stack([X, X.sum(axis=1)]).round(2),
        "other units": np.column_stack([X, 1.8 * X[:, 0] + 32]).round(2),
    }
    fit = mm.fit_block_mixture(tables[kind], range(2, 6))
    assert adjusted_rand_score(labels, fit.labels) == 1
