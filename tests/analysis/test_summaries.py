"""Summaries of label draws, against enumeration and the textbook definitions."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from enumeration import all_partitions
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

import mapmix as mm

LOSSES = ["vi", "binder"]
quick = settings(derandomize=True, deadline=None, max_examples=40)
small_draws = arrays(
    np.int64, st.tuples(st.integers(1, 12), st.integers(1, 7)), elements=st.integers(-1, 2)
)


def together(labels):
    return labels[..., :, None] == labels[..., None, :]


def distances(candidates, draws, loss):
    """(candidate, draw), written over pairs of rows as in Wade & Ghahramani (2018)."""
    a, b = together(np.asarray(candidates)), together(np.asarray(draws))
    if loss == "binder":
        return (a[:, None] != b).mean(axis=(2, 3))
    both = np.einsum("cij,sij->csi", 1.0 * a, 1.0 * b, optimize=True)
    return np.log2(a.sum(2)[:, None] * b.sum(2) / both**2).mean(axis=2)


def noisy_draws(seed, n_draws, n_rows, n_clusters, noise):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_clusters, size=n_rows)
    lost = rng.random((n_draws, n_rows)) < noise * rng.random(n_rows)
    draws = np.where(lost, rng.integers(n_clusters + 1, size=lost.shape), truth)
    return truth, np.array([rng.permutation(n_clusters + 1)[draw] for draw in draws])


@pytest.fixture(params=["recursion", "search"], scope="module")
def either_method(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "search":
            patch.setattr("mapmix.analysis.partitions.point_estimates.MOST_ROWS_EXACT", 0)
        yield


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("loss", LOSSES)
@given(draws=small_draws)
@quick
def test_point_estimate_is_the_least_of_all_partitions(draws, loss):
    estimate = mm.point_estimate(draws, loss)
    least = distances(all_partitions(draws.shape[1]), draws, loss).mean(axis=1).min()
    assert estimate.expected_loss == pytest.approx(least, abs=1e-12)
    assert distances([estimate.labels], draws, loss).mean() == pytest.approx(least, abs=1e-12)


@pytest.mark.usefixtures("either_method")
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("max_clusters", [1, 2, 3, 8])
def test_point_estimate_under_a_cap(loss, max_clusters):
    allowed = all_partitions(8)[all_partitions(8).max(axis=1) < max_clusters]
    for seed in range(5):
        _, draws = noisy_draws(seed, 15, 8, 4, 0.9)
        estimate = mm.point_estimate(draws, loss, max_clusters=max_clusters)
        assert estimate.n_clusters <= max_clusters
        assert estimate.expected_loss == pytest.approx(
            distances(allowed, draws, loss).mean(1).min()
        )


@pytest.mark.parametrize("loss", LOSSES)
def test_no_single_row_can_improve_an_estimate(loss):
    _, draws = noisy_draws(1, 20, 40, 10, 1.0)
    estimate = mm.point_estimate(draws, loss)
    for row in range(40):
        moved = np.tile(estimate.labels, (estimate.n_clusters + 1, 1))
        moved[:, row] = np.arange(len(moved))
        assert distances(moved, draws, loss).mean(axis=1).min() > estimate.expected_loss - 1e-12


@pytest.mark.parametrize(
    ("n_rows", "n_clusters"), [(3000, 12), pytest.param(1500, 300, marks=pytest.mark.slow)]
)
def test_planted_partition_is_recovered(n_rows, n_clusters):
    truth, draws = noisy_draws(2, 30, n_rows, n_clusters, 0.1)
    assert mm.partition_distance(mm.point_estimate(draws), truth) == 0


def test_every_form_of_draws_gives_the_same_answer():
    _, draws = noisy_draws(3, 80, 30, 3, 0.8)
    by_chain = draws.reshape(2, 40, 30)
    group = xr.Dataset({"labels": (("chain", "draw", "row"), by_chain)})
    forms = [
        by_chain.astype(np.uint8),
        draws.tolist(),
        np.asfortranarray(draws.astype(float)),
        draws * 10**15 - 7,
        (draws * 80 - 120).astype(np.int8),
        draws.astype(np.uint64) + np.uint64(2**63),
        SimpleNamespace(labels=by_chain),
        xr.DataTree.from_dict({"posterior": group}),
        group.stack(sample=("chain", "draw")),
    ]
    expected = mm.point_estimate(draws)
    for form in forms:
        estimate = mm.point_estimate(form)
        assert estimate.expected_loss == expected.expected_loss
        np.testing.assert_array_equal(estimate.labels, expected.labels)


def test_distance_is_the_variation_of_information():
    a, b = np.random.default_rng(0).integers(5, size=(2, 200))
    nats = entropy(np.bincount(a)) + entropy(np.bincount(b)) - 2 * mutual_info_score(a, b)
    assert mm.partition_distance(a, b) == pytest.approx(nats / np.log(2))


@pytest.mark.parametrize("loss", LOSSES)
@given(draws=small_draws, level=st.sampled_from([0.1, 0.5, 0.75, 0.95, 1.0]))
@quick
def test_credible_ball_and_its_bounds(draws, level, loss):
    ball = mm.credible_ball(draws, draws[0], level=level, loss=loss)
    apart = distances(draws[:1], draws, loss)[0]
    np.testing.assert_allclose(ball.distances, apart, atol=1e-12)
    assert mm.expected_loss(draws, draws[0], loss) == pytest.approx(apart.mean())
    inside = apart <= ball.radius + 1e-10
    assert inside.mean() >= level > (apart < ball.radius - 1e-10).mean()
    assert [ball.contains(draw) for draw in draws] == list(inside)
    sizes = np.array([len(set(draw)) for draw in draws])
    for bound, size in ((ball.upper, sizes[inside].min()), (ball.lower, sizes[inside].max())):
        assert bound.n_clusters == len(set(bound.labels)) == size
        assert bound.distance == pytest.approx(apart[inside & (sizes == size)].max())
    assert mm.partition_distance(ball.horizontal, draws[0], loss) == pytest.approx(ball.radius)


def test_ball_takes_its_loss_from_the_estimate():
    _, draws = noisy_draws(4, 20, 10, 2, 0.5)
    assert mm.credible_ball(draws, mm.point_estimate(draws, "binder")).loss == "binder"


def test_similarity_counts_pairs():
    _, draws = noisy_draws(5, 700, 25, 3, 0.8)
    expected = together(draws).mean(axis=0)
    np.testing.assert_array_equal(mm.similarity(draws), expected)
    np.testing.assert_array_equal(mm.similarity(draws, [9, 2]), expected[np.ix_([9, 2], [9, 2])])


def test_membership_undoes_label_switching():
    rng = np.random.default_rng(6)
    truth = np.repeat(np.arange(11), 30)
    draws = np.where(rng.random((50, 330)) < 0.2, rng.integers(11, size=(50, 330)), truth)
    switched = [rng.permutation(11)[draw] for draw in draws]
    expected = (draws[:, :, None] == np.arange(11)).mean(axis=0)
    np.testing.assert_allclose(mm.membership(switched, truth), expected)
    np.testing.assert_allclose(mm.membership(switched, 10 - truth), expected[:, ::-1])


@given(draws=small_draws)
@quick
def test_membership_is_a_distribution_whatever_the_order_of_rows(draws):
    probabilities = mm.membership(draws, draws[0])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(mm.membership(draws[:, ::-1], draws[0, ::-1]), probabilities[::-1])


def test_posterior_of_the_number_of_clusters():
    draws = [[0, 0, 0, 0], [4, 4, 2, 1], [0, 0, 1, 2], [0, 1, 2, 3]]
    assert mm.n_clusters_posterior(draws).to_dict() == {1: 0.25, 2: 0, 3: 0.5, 4: 0.25}
    assert mm.n_clusters_posterior(draws, min_size=2).to_dict() == {0: 0.25, 1: 0.75}
    post = mm.sample([0.0, 1, 2, 3], mm.Normal(0, 9, 1), draws=2, chains=1, seed=0)
    thinned = replace(post, labels=np.array([draws[:1]]), n_clusters=np.array([[1, 2]]))
    assert mm.n_clusters_posterior(thinned).to_dict() == {1: 0.5, 2: 0.5}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mm.point_estimate([0, 1, 1]), "shape"),
        (lambda: mm.point_estimate(np.zeros((0, 3), int)), "shape"),
        (lambda: mm.point_estimate([[0.5, 1]]), "whole numbers"),
        (lambda: mm.point_estimate([[np.nan, 1]]), "whole numbers"),
        (lambda: mm.point_estimate([["a", "b"]]), "whole numbers"),
        (lambda: mm.point_estimate(xr.Dataset({"z": 1})), 'no variable "labels"'),
        (lambda: mm.point_estimate([[0, 1]], "ari"), "loss must be"),
        (lambda: mm.point_estimate([[0, 1]], max_clusters=0), "max_clusters"),
        (lambda: mm.similarity(np.zeros((1, 10_001), int)), "rows="),
        (lambda: mm.similarity([[0, 1]], rows=[2]), "rows must pick"),
        (lambda: mm.credible_ball([[0, 1]], level=95), "level"),
        (lambda: mm.membership([[0, 1]], [0, 1, 1]), "one entry a row"),
        (lambda: mm.partition_distance([0, 1], [0]), "one entry a row"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_search_thins_draws_that_its_table_cannot_hold(monkeypatch):
    rng, truth = np.random.default_rng(0), np.arange(200) % 20
    draws = np.where(rng.random((400, 200)) < 0.05, rng.integers(0, 20, (400, 200)), truth)
    monkeypatch.setattr("mapmix.analysis.partitions.point_estimates.LARGEST_TABLE", 64 * 20 * 30)
    estimate = mm.point_estimate(draws)
    assert estimate.labels.tolist() == truth.tolist()
    assert estimate.expected_loss == pytest.approx(mm.expected_loss(draws, truth))
    assert mm.point_estimate([np.arange(20_000)]).n_clusters == 20_000
