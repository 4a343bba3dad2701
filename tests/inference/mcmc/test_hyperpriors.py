"""Sampled hyperparameters, against enumeration with quadrature and by simulation from the prior."""

import sys
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from enumeration import all_partitions, largest_error
from families import BITS, CODES, COUNTS, REALS, SIGMA0, WAITS
from scipy import special, stats

import mapmix as mm
from mapmix.inference.mcmc import chain, sampling
from mapmix.inference.mcmc.convergence import mixing
from mapmix.inference.mcmc.pilot import find_start, unfitted
from mapmix.inference.mcmc.starts import RECIPES
from mapmix.inference.mcmc.sweeps import Moves
from mapmix.models.families.gaussian import wishart_hyperpriors
from mapmix.models.hyperpriors import Hyperprior
from mapmix.models.mixture import table_and_model

TIED = np.array([[0, 0.3], [0, -1.1], [0, 0.8], [1, 2.2], [2, 2.9]])
MIXED = {0: mm.NormalInverseWishart(), 1: mm.PoissonGamma(rate=0.5)}
CASES = {
    "NIW": (mm.NormalInverseWishart(), REALS),
    "NIW, tied rows": (mm.NormalInverseWishart(), TIED),
    "NIW, sigma0 given": (mm.NormalInverseWishart(sigma0=SIGMA0), REALS),
    "Diagonal": (mm.DiagonalNormal(), REALS),
    "Blocks": (mm.BlockDiagonalNIW(), REALS),
    "Normal": (mm.Normal(), REALS),
    "NIG": (mm.NormalInverseGamma(), REALS),
    "Poisson": (mm.PoissonGamma(), COUNTS),
    "Exponential": (mm.ExponentialGamma(), WAITS),
    "Bernoulli": (mm.BernoulliBeta(), BITS),
    "Categorical": (mm.CategoricalDirichlet(), CODES),
    "Product": (mm.Product(MIXED), np.column_stack([REALS[:, 0], COUNTS[:, 0]])),
}
PARTITIONS = all_partitions(5)


def at_quantiles(hypermodel, uniforms):
    """The hypermodel's values at these quantiles of its priors, entry after entry."""
    values, remaining = {}, iter(stats.norm.ppf(uniforms))
    for name, prior in hypermodel.priors.items():
        shape = np.shape(prior.location)
        z = np.reshape([next(remaining) for _ in range(int(np.prod(shape)))], shape)
        values[name] = (np.exp if prior.positive else np.array)(prior.location + prior.scale * z)[
            ()
        ]
    return values


def entries(parts):
    return np.concatenate([np.ravel(parts[name]) for name in sorted(parts)])


@cache
def quadrature(name, n_points=2**13):
    """Sobol points of the hyperprior, and the joint posterior over (point, partition)."""
    table, model = table_and_model(CASES[name][1][:5], CASES[name][0])
    hypermodel, X = model.component.hypermodel(table.values), table.values
    subset, row = np.nonzero(np.arange(1, 32)[:, None] >> np.arange(5) & 1)
    subsets = np.stack([(k == PARTITIONS) @ 2 ** np.arange(5) for k in range(5)])
    log_prior = np.array([model.partition_prior.log_probability(each) for each in PARTITIONS])
    points, scores = [], []
    for uniforms in stats.qmc.Sobol(12, seed=0).random(n_points):
        values = at_quantiles(hypermodel, uniforms)
        if name == "Blocks":
            values["blocks"] = np.array([0, int(uniforms[-1] < 0.5)])
        fields = hypermodel.hyperparameters(values)
        marginals = model.component.with_values(fields).log_marginals(X[row], subset)
        points.append(entries(fields))
        scores.append(log_prior + np.append(0, marginals)[subsets].sum(axis=0))
    return np.array(points), special.softmax(scores)


def worst_error(name):
    """As a share of the tolerance, over partitions, hyperparameters and their products with K."""
    family, X = CASES[name]
    post = mm.sample(X[:5], family, draws=12_000, chains=1, seed=1, progress=False)
    points, joint = quadrature(name)
    drawn = np.array([entries(post_parts) for post_parts in parts_of(post)])
    weights, n_clusters = joint.sum(axis=1), PARTITIONS.max(axis=1) + 1
    varies = np.ptp(points, axis=0) > 0
    middle = np.quantile(points, 0.4, axis=0, weights=weights, method="inverted_cdf")
    low, seen = (points <= middle)[:, varies], (drawn <= middle)[:, varies]
    expected = np.append(weights @ low, joint @ n_clusters @ low)
    batches = np.hstack([seen, seen * post.n_clusters.T]).reshape(40, 300, -1).mean(axis=1)
    limit = stats.t.isf(1e-4 / 2 / len(expected), 39)
    errors = np.abs(batches.mean(axis=0) - expected) / stats.sem(batches) / limit
    return max(errors.max(), largest_error(post.labels, joint.sum(axis=0)))


def parts_of(post):
    draws = range(post.labels.shape[1])
    return [{name: values[0, draw] for name, values in post.latent.items()} for draw in draws]


@pytest.fixture
def redraw_often(monkeypatch):
    monkeypatch.setattr(chain.Chain, "period", 2)


@pytest.mark.usefixtures("redraw_often")
@pytest.mark.parametrize(
    "name", [n if n == "NIW" else pytest.param(n, marks=pytest.mark.slow) for n in CASES]
)
def test_partitions_and_hyperparameters_reach_their_joint_posterior(name):
    assert worst_error(name) < 1


@pytest.mark.slow
@pytest.mark.usefixtures("redraw_often")
def test_the_check_catches_a_step_that_forgets_the_jacobian(monkeypatch):
    right = Hyperprior.log_density
    monkeypatch.setattr(Hyperprior, "log_density", lambda self, x: right(self, x) - np.log(x))
    assert worst_error("Poisson") > 1


@pytest.mark.slow
@pytest.mark.usefixtures("redraw_often")
def test_the_check_catches_a_step_that_counts_a_row_too_many_in_each_cluster(monkeypatch):
    right = wishart_hyperpriors.summarise

    def wrong(*arguments):
        summary = right(*arguments)
        return summary._replace(sizes=summary.sizes + 1)

    monkeypatch.setattr(wishart_hyperpriors, "summarise", wrong)
    assert worst_error("NIW") > 1


@pytest.mark.parametrize("prior", [mm.CRP(0.7), mm.MFM(1.0, 3), mm.FiniteDirichlet(3)], ids=repr)
def test_evenly_picked_splits_and_merges_reach_the_exact_posterior(monkeypatch, prior):
    monkeypatch.setitem(sampling.MOVES, "gibbs", Moves(gibbs=False, evenly_picked=4))
    model = mm.Mixture(mm.NormalInverseWishart(0.2, 0.2, 1.5, SIGMA0), prior)
    post = mm.sample(REALS, model, draws=60_000, chains=1, seed=1, moves="gibbs", progress=False)
    assert largest_error(post.labels, mm.exact_posterior(REALS, model).probabilities) < 1


@pytest.mark.slow
def test_simulation_based_calibration_at_three_hundred_rows():
    """The hyperprior is placed by one fixed table, so that tables can be drawn from it."""
    rng, n_draws = np.random.default_rng(0), 19
    table, model = table_and_model(
        rng.normal(size=(300, 2)), mm.Mixture(partition_prior=mm.MFM(1, 3))
    )
    blank, ranks = unfitted(table.values, model), []

    def summary(latent, labels):
        prior = latent.model.component
        return [labels.max(), prior.kappa0, prior.nu0, prior.sigma0[0, 0], prior.mu0[1]]

    for _ in range(200):
        truth = blank.resumed(at_quantiles(blank.hypermodel, rng.random(6)))
        labels = model.partition_prior.simulate(300, rng)
        clusters = truth.model.component.draw_parameters(table.values[:0], labels[:0], 300, rng)
        start = find_start(replace(blank, X=clusters.simulate(labels, rng)), RECIPES[:2], rng)
        running, drawn = chain.Chain.at(start.latent, start.labels, rng), []
        for _ in range(n_draws + 3):
            running.advance(Moves(split_merges=2), 1, 48, np.arange(0))
            drawn.append(summary(running.latent, running.partition.labels))
        gaps = np.array(drawn[3:]) - summary(truth, labels)
        ranks.append((gaps < 0).sum(axis=0) + rng.integers((gaps == 0).sum(axis=0) + 1))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column // 4, minlength=5)).pvalue > 1e-3 / 5


def overlapping_pair(seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(200, 4)) + [3.5, 0, 0, 0] * (np.arange(200) < 100)[:, None]


def chance_of_one_cluster(X):
    """Under an MFM, since a CRP gives one cluster little chance whatever the rows are."""
    model = mm.Mixture(mm.NormalInverseWishart(), mm.MFM(mean_m=2))
    return np.mean(mm.sample(X, model, draws=600, chains=2, seed=0, progress=False).n_clusters == 1)


@pytest.mark.parametrize("seed", range(3))
def test_two_overlapping_gaussians_are_not_taken_for_one(seed):
    assert chance_of_one_cluster(overlapping_pair(seed)) < 0.5


@pytest.mark.parametrize("seed", range(6))
def test_the_learned_variance_is_that_within_the_overlapping_gaussians(seed):
    model = mm.learn(overlapping_pair(seed), mm.Mixture(partition_prior=mm.MFM(mean_m=2)), seed=1)
    assert model.component.sigma0[0, 0] < 2  # 1 within each, and 4 over both


@pytest.mark.parametrize("shape", [(200, 4), (200, 10), (100, 20)])
def test_one_gaussian_is_not_taken_for_several(shape):
    assert chance_of_one_cluster(np.random.default_rng(0).normal(size=shape)) > 0.5


def test_everything_that_is_compared_is_scored_under_one_prior():
    X = mm.datasets.load("faithful")
    post = mm.sample(X, draws=64, chains=2, seed=0, progress=False)
    assert post.model.component.left_out == ()
    assert post.latent["kappa0"].min() < post.model.component.kappa0 < post.latent["kappa0"].max()
    scores = [post.model.log_joint(X, labels) for labels in post.labels.reshape(-1, len(X))]
    assert post.best_visited.log_joint == pytest.approx(post.model.log_joint(X, post.best_visited))
    assert post.best_visited.log_joint >= max(scores) - 1e-9
    own = post.state(1, 40).model.log_joint(X, post.labels[1, 40])
    assert post.log_joint[1, 40] == pytest.approx(own)
    assert mm.to_arviz(post, log_likelihood=False).posterior["sigma0"].shape == (2, 64, 2)
    assert {"kappa0", "nu0", "sigma0[1]", "mu0[0]"} <= set(mm.diagnose(post).table.index)
    assert "Not converged" in repr(post)
    assert mm.sample(X, mm.learn(X, seed=0), draws=8, seed=0).latent == {}


def test_a_run_goes_on_until_it_converges_and_a_seed_repeats_it():
    X = mm.datasets.load("galaxies")
    first, again = (mm.sample(X, seed=2, n_jobs=n_jobs, progress=False) for n_jobs in (1, 2))
    brief = mm.sample(X, seed=2, budget=0, progress=False)
    assert mm.diagnose(first).converged
    assert not mm.diagnose(brief).converged
    assert first.stride > brief.stride
    assert first.notes == ()
    np.testing.assert_array_equal(first.labels, again.labels)
    np.testing.assert_array_equal(first.labels.max(axis=2) + 1, first.n_clusters)


def test_copies_of_rows_do_not_become_clusters():
    X = overlapping_pair(0)[::2] * [2, 1, 1, 1]
    once, copied = (mm.sample(np.repeat(X, k, axis=0), draws=40, seed=0) for k in (1, 5))
    np.testing.assert_array_equal(copied.labels[..., ::5].max(axis=2) + 1, copied.n_clusters)
    assert abs(copied.n_clusters.mean() - once.n_clusters.mean()) < 1
    assert "Copies of other rows (400)" in repr(copied)
    assert mm.sample_more(copied, 5, seed=0).labels.shape == (4, 45, 500)


@pytest.mark.parametrize("label_budget", [2**28, 20_000])
def test_ctrl_c_as_a_run_is_doubled_keeps_the_finished_draws(monkeypatch, label_budget):
    def interrupt(runner, *_):
        runner.interrupted = True
        return True

    X = mm.datasets.load("galaxies")
    options = {"chains": 2, "seed": 0, "label_budget": label_budget, "progress": False}
    finished = mm.sample(X, budget=0, **options)
    monkeypatch.setattr(sampling.run_length, "should_double", interrupt)
    stopped = mm.sample(X, **options)
    assert stopped.interrupted
    assert (stopped.stride, stopped.tune) == (finished.stride, finished.tune)
    np.testing.assert_array_equal(stopped.labels, finished.labels)


def test_a_posterior_names_the_columns_set_aside():
    post = mm.sample(mm.datasets.load("faithful").assign(year=1990), draws=4, tune=0, seed=0)
    assert "'year' was set aside" in repr(post)


def test_judging_the_chains_does_not_pass_on_arvizs_daily_notice(tmp_path, monkeypatch):
    notice = "import warnings; warnings.warn('a major refactor', FutureWarning)"
    (tmp_path / "arviz.py").write_text(f"{notice}\nrhat = ess = lambda *_, **__: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "arviz", None)  # so that the real one is put back
    del sys.modules["arviz"]
    with warnings.catch_warnings(action="error"):
        assert mixing(np.arange(40.0).reshape(2, 20)).r_hat == 1
