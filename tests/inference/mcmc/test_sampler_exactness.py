"""Every move, family and partition prior against the posterior found by enumeration."""

import numpy as np
import pytest
from enumeration import all_partitions, assert_reaches_posterior, exact_posterior, largest_error
from normal_priors import PRIORS, ROWS, components

import mapmix as mm
from mapmix.data.reading import as_table
from mapmix.inference.mcmc.sweeps import Moves, run_sweeps
from mapmix.inference.state import partition


@pytest.mark.parametrize("moves", ["gibbs", "split-merge", "auto"])
@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("family", ["Normal", "NIG", "NIW"])
@pytest.mark.parametrize("d", [1, 2])
def test_draws_reach_the_exact_posterior(d, family, prior, moves):
    X, model = ROWS[:, :d], mm.Mixture(components(d)[family], prior)
    post = mm.sample(X, model, draws=40_000, chains=1, seed=1, moves=moves, start=[0] * 6)
    assert_reaches_posterior(post.labels, X, model)
    assert post.best_visited.log_joint == pytest.approx(model.log_joint(X, post.best_visited))
    best = all_partitions(6)[exact_posterior(X, model).argmax()]
    np.testing.assert_array_equal(post.best_visited.labels, best)


@pytest.mark.parametrize("split_merges", [0, 1])
def test_focused_sweeps_are_exact_however_uneven_the_attention(split_merges):
    model = mm.Mixture(components(2)["NIW"]).for_table(as_table(ROWS))
    state = partition.Partition(ROWS, model, np.zeros(6, dtype=int))
    state.clusters.attention[:] = attention = [1, 0.125, 0.5, 0.3, 0.125, 0.77]
    moves, rng = Moves(split_merges=split_merges, focused=True), np.random.default_rng(1)
    labels = run_sweeps(state, moves, 100_000, rng, stored=np.arange(100_000)).labels
    assert_reaches_posterior(labels, ROWS, model)
    assert state.clusters.attention.tolist() == attention


def test_attention_is_learned_in_tuning_alone(monkeypatch):
    rng, seen = np.random.default_rng(0), []
    X = np.r_[rng.normal(size=(40, 8)), rng.normal(30, size=(40, 8))]

    def watched(state, moves, *rest, **named):
        record = run_sweeps(state, moves, *rest, **named)
        seen.append((moves.learning > 0, state.clusters.attention.copy()))
        return record

    monkeypatch.setattr("mapmix.inference.mcmc.chain.run_sweeps", watched)
    mm.sample(X, draws=100, tune=50, chains=1, moves="focused", seed=0, progress=False)
    last_tuned = max(turn for turn, (is_learning, _) in enumerate(seen) if is_learning)
    frozen, later = seen[last_tuned][1], seen[last_tuned + 1 :]
    assert np.median(frozen) == pytest.approx(1 / 8, abs=0.02)
    assert len(later) >= 100 // 8
    assert all(np.array_equal(attention, frozen) for _, attention in later)


@pytest.mark.parametrize("moves", ["gibbs", "split-merge"])
def test_the_check_catches_a_sampler_that_opens_clusters_a_tenth_too_readily(monkeypatch, moves):
    right = partition._table_by_count

    def wrong(prior, n_rows, most):
        return right(prior, n_rows, most) + np.log(1.1) * np.arange(most + 1)

    monkeypatch.setattr(partition, "_table_by_count", wrong)
    model = mm.Mixture(components(2)["NIW"])
    post = mm.sample(ROWS, model, draws=40_000, chains=1, seed=1, moves=moves)
    assert largest_error(post.labels, exact_posterior(ROWS, model)) > 1


@pytest.mark.parametrize("moves", ["gibbs", "split-merge"])
def test_many_clusters_follow_the_prior_when_the_rows_say_nothing(moves):
    """With psi0 near 0 every partition has one likelihood. K then spans several groups of slots."""
    model = mm.Mixture(mm.Normal(0, 1e-12, 1), mm.PitmanYor(10, 0.5))
    X = np.random.default_rng(0).normal(size=60)
    post = mm.sample(X, model, draws=20_000, tune=3000, chains=1, seed=2, moves=moves)
    batches = post.n_clusters.reshape(20, -1).mean(axis=1)
    expected = model.partition_prior.expected_n_clusters(60)
    assert abs(batches.mean() - expected) < 5 * batches.std(ddof=1) / np.sqrt(20)


@pytest.mark.parametrize("family", ["Normal", "NIG", "NIW"])
def test_a_gross_outlier_leaves_the_other_rows_exact(family):
    X, model = np.vstack([ROWS[:5], [3e9, -1e9]]), mm.Mixture(components(2)[family])
    post = mm.sample(X, model, draws=40_000, chains=1, seed=3, start=[0] * 6, moves="gibbs")
    assert (post.labels[..., :5] != post.labels[..., 5:]).all()
    # Under a CRP, the other rows' partition is then distributed as if they were alone.
    assert_reaches_posterior(post.labels[..., :5], X[:5], model)
