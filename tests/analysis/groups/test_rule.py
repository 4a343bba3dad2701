"""The parts of the grouping rule, each against something independent."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

from mapmix.analysis.groups.agreement import adjusted_rand
from mapmix.analysis.groups.geometry import log_odds_of_one_hump
from mapmix.analysis.groups.pieces import Overlaps
from mapmix.analysis.groups.tree import LEAK_LIMIT, GroupTree, best_pruning, join_pieces


@pytest.mark.parametrize("seed", range(3))
def test_shared_rows_are_a_sum_over_pairs(seed):
    rng = np.random.default_rng(seed)
    pieces, draws = rng.integers(-1, 3, 40), rng.integers(0, 4, (5, 40))
    together = draws[:, :, None] == draws[:, None]
    swaps = together / together.sum(axis=2, keepdims=True)
    expected = swaps[:, pieces == 0][:, :, pieces == 2].sum(axis=(1, 2))
    overlaps = Overlaps.of(pieces, draws)
    np.testing.assert_allclose(overlaps.shared(overlaps.counts[0], overlaps.counts[2]), expected)
    assert overlaps.mean_shared[0, 2] == pytest.approx(expected.mean())


def test_the_limit_is_the_leak_of_the_distance_that_the_manual_gives():
    astray = stats.norm.sf(2.55 / 2)
    assert 2 * astray * (1 - astray) == pytest.approx(LEAK_LIMIT, abs=0.003)


@pytest.mark.parametrize("seed", range(5))
def test_pruning_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    contact = rng.random((7, 7))
    children, scores = join_pieces(contact + contact.T, rng.integers(5, 9, 7)), rng.normal(size=6)
    assert sorted(children.ravel()) == list(range(12))
    nested = [
        np.array(holds)
        for holds in product([False, True], repeat=6)
        if all(holds[s] >= holds[c - 7] for s in range(6) for c in children[s] if c >= 7)
    ]
    best = max(nested, key=lambda holds: scores @ holds)
    assert best_pruning(children, scores[None])[0].tolist() == best.tolist()


@pytest.mark.parametrize("kind", ["uniform", "exponential", "two"])
def test_the_odds_of_one_hump_match_scipys_densities(kind):
    rng = np.random.default_rng(0)
    two = np.append(rng.normal(size=100), rng.normal(3.5, size=100))
    x = np.sort(two if kind == "two" else getattr(rng, kind)(size=200))
    halves = x[:100], x[100:]
    normals = np.log(sum(stats.norm(h.mean(), h.std()).pdf(x) / 2 for h in halves)).sum()
    fits = [stats.uniform(x[0], np.ptp(x) + 1e-12).logpdf(x).sum()]
    for peak in x:
        a, b = (np.maximum(sign * (peak - x), 1e-30).mean() for sign in (1, -1))
        shape, scale = (a / b) ** 0.25, (a * b) ** 0.25 * (a**0.5 + b**0.5)
        fits.append(stats.laplace_asymmetric(shape, peak, scale).logpdf(x).sum())
    odds = log_odds_of_one_hump(*halves)
    assert odds == pytest.approx(max(fits) - normals, abs=1e-3)
    assert (odds < 0) == (kind == "two")


@pytest.mark.parametrize("widths", [(1, 1), (1, 3), (4, 2), (9, 9)])
def test_the_rand_index_is_scikit_learns(widths):
    first, second = (np.random.default_rng(width).integers(width, size=50) for width in widths)
    assert adjusted_rand(first, second) == pytest.approx(adjusted_rand_score(first, second))


@pytest.mark.parametrize("node", range(12))
def test_a_tree_without_a_branch_groups_the_other_rows_as_before(node):
    rng = np.random.default_rng(1)
    contact, pieces = rng.random((7, 7)), np.arange(-1, 7).repeat(2)
    children = join_pieces(contact + contact.T, rng.integers(5, 9, 7))
    holds = best_pruning(children, rng.normal(0.5, size=(30, 6)))
    tree = GroupTree(pieces, pieces < 0, children, rng.random(6), holds)
    rest, kept = tree.without(node), np.flatnonzero(~tree.members[node])
    assert (rest.pieces >= 0).tolist() == np.isin(pieces, kept).tolist()
    np.testing.assert_array_equal(
        rest.together(list(range(rest.n_pieces))), tree.together(kept.tolist())
    )
