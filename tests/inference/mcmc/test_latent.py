"""Missing cells and sampled blocks, against enumeration."""

from dataclasses import replace

import numpy as np
import pytest
from enumeration import all_partitions, largest_error, log_joints
from hard_inputs import spheres
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.models.families.gaussian.gaussians import Gaussians

ROWS = np.array([[-2.1, -1.8, 1], [-1.2, -0.4, 0], [0.1, -0.3, -1], [1.6, 1.1, 2], [2.2, 2.9, 0]])


def test_gaussians_marginalise_and_condition():
    rng = np.random.default_rng(0)
    gaussians = Gaussians(rng.normal(size=(2, 4)), rng.normal(size=(2, 4, 4)))
    X = np.where(rng.random((30, 4)) < 0.4, np.nan, rng.normal(size=(30, 4)))
    mean, covariance = gaussians.means[1], gaussians.covariances[1]
    for x, found in zip(X, gaussians.log_density(X)[:, 1], strict=True):
        seen = ~np.isnan(x)
        marginal = (
            stats.multivariate_normal(mean[seen], covariance[seen][:, seen]) if seen.any() else None
        )
        assert found == pytest.approx(marginal.logpdf(x[seen]) if marginal else 0, abs=1e-8)
    given = np.tile([0.5, -1, np.nan, np.nan], (20_000, 1))
    drawn = gaussians.simulate(np.ones(20_000, dtype=int), rng, given)
    slopes = np.linalg.solve(covariance[:2, :2], covariance[:2, 2:])
    root = np.linalg.cholesky(covariance[2:, 2:] - covariance[2:, :2] @ slopes)
    z = np.linalg.solve(root, (drawn[:, 2:] - mean[2:] - (given[0, :2] - mean[:2]) @ slopes).T)
    assert_allclose(drawn[:, :2], given[:, :2])
    assert_allclose(z.mean(axis=1), 0, atol=4.5 / np.sqrt(20_000))
    assert_allclose(np.cov(z), np.eye(2), atol=4.5 * np.sqrt(2 / 20_000))


@pytest.mark.parametrize(
    ("component", "prior"),
    [
        (mm.NormalInverseWishart(0, 0.2, 4, [[1, 0.5], [0.5, 1]]), mm.CRP()),
        pytest.param(mm.Normal(0, 4, [[1, 0.5], [0.5, 1]]), mm.MFM(), marks=pytest.mark.slow),
        pytest.param(mm.NormalInverseGamma(0, 4, 1, 3), mm.PitmanYor(), marks=pytest.mark.slow),
    ],
)
def test_a_missing_cell_is_integrated_out(component, prior):
    X, model, scores = ROWS[:4, :2].copy(), mm.Mixture(component, prior), []
    nodes = np.linspace(-5, 5, 61)
    for u in nodes:  # the trapezoid rule, with the cell at sinh(u)
        X[1, 0] = np.sinh(u)
        scores.append(log_joints(X, model) + np.log(np.cosh(u)))
    X[1, 0] = np.nan
    post = mm.sample(X, model, draws=20_000, chains=1, seed=1, progress=False)
    weights = special.softmax(scores)
    assert largest_error(post.labels, weights.sum(axis=0)) < 1
    batches = np.arcsinh(post.latent["cells"]).reshape(20, -1).mean(axis=1)
    assert abs(batches.mean() - weights.sum(axis=1) @ nodes) < 4.5 * stats.sem(batches)
    state = post.state(0, 77)
    assert model.log_joint(state.X, post.labels[0, 77]) == pytest.approx(post.log_joint[0, 77])
    best = post.best_visited
    assert model.log_joint(post.data, best.labels) == pytest.approx(best.log_joint)


def test_an_incomplete_row_crosses_between_distant_clusters():
    X, _ = spheres(np.random.default_rng(0), [[0, 0], [0, 40]], 50)
    post = mm.sample(np.vstack([X, [0, np.nan]]), draws=1000, chains=1, seed=2, progress=False)
    assert np.mean(post.latent["cells"] > 20) == pytest.approx(0.5, abs=0.2)  # 5 standard errors


def test_blocks_and_rows_reach_their_joint_posterior():
    component = mm.BlockDiagonalNIW(0, 0.3, 2, [1, 1.5, 1])
    blocks = [[np.flatnonzero(b == k) for k in range(b.max() + 1)] for b in all_partitions(3)]
    joint = special.softmax(
        [log_joints(ROWS, mm.Mixture(replace(component, blocks=b))) for b in blocks]
    )
    post = mm.sample(ROWS, component, draws=30_000, chains=1, seed=3, progress=False)
    assert largest_error(post.labels, joint.sum(axis=0)) < 1
    assert largest_error(post.latent["blocks"], joint.sum(axis=1)) < 1
    # The two partitions depend on each other, so check the joint too.
    together = post.latent["blocks"][0, :, 0] == post.latent["blocks"][0, :, 1]
    batches = (together * post.n_clusters[0]).reshape(20, -1).mean(axis=1)
    expected = (all_partitions(3)[:, 1] == 0) @ joint @ (all_partitions(5).max(axis=1) + 1)
    assert abs(batches.mean() - expected) < 4.5 * stats.sem(batches)
    best = post.best_visited
    assert post.model.log_joint(ROWS, best.labels) == pytest.approx(best.log_joint)


def test_planted_blocks_are_recovered():
    rng = np.random.default_rng(4)
    block_of = rng.permutation(np.repeat(range(5), [4, 3, 2, 2, 1]))
    labels, X = rng.integers(3, size=1000), np.empty((1000, 12))
    for cluster in range(3):
        covariance = stats.wishart(14, np.eye(12) / 14).rvs(1, rng) * (
            block_of[:, None] == block_of
        )
        rows = labels == cluster
        X[rows] = rng.multivariate_normal(2 * rng.normal(size=12), covariance, rows.sum())
    post = mm.sample(X, mm.BlockDiagonalNIW(), draws=100, tune=20, chains=2, seed=4)
    assert adjusted_rand_score(labels, post.best_visited.labels) > 0.97
    shared = mm.block_probabilities(post).to_numpy()
    assert_allclose(shared, block_of[:, None] == block_of, atol=0.1)


def test_blocks_by_name():
    faithful = mm.datasets.load("faithful")
    model = mm.learn(faithful, mm.BlockDiagonalNIW(blocks=[["waiting"], [0]]), seed=0)
    assert model.component.blocks == ((1,), (0,))
    with pytest.raises(ValueError, match=r"leaves out .*'eruptions'"):
        mm.learn(faithful, mm.BlockDiagonalNIW(blocks=[["waiting"]]))
