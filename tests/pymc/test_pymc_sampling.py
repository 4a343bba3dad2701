"""Plain ``pm.sample`` against exact posteriors, and what the collapsed step refuses."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytest
from enumeration import (
    all_partitions,
    assert_reaches_posterior,
    exact_posterior,
    largest_error,
    log_joints,
)
from families import CASES, COUNTS, Geometric
from normal_priors import PRIORS, ROWS, components
from scipy import special, stats

import mapmix as mm
import mapmix.pymc as mp
from mapmix.inference.state import partition
from mapmix.pymc.conditional import Conditional

slow = pytest.mark.slow
NIW = mm.Mixture(components(2)["NIW"])


def sample(model, draws=5000, **options):
    usual = {"tune": 20, "chains": 1, "cores": 1, "compute_convergence_checks": False}
    return pm.sample(draws, model=model, random_seed=1, progressbar=False, **usual | options)


def labels_of(result):
    return result.posterior["labels"].values


@pytest.mark.parametrize(
    ("d", "family", "prior"),
    [
        pytest.param(d, family, prior, marks=() if (d, family, i) == (2, "NIW", 0) else slow)
        for d in (1, 2)
        for family in ("Normal", "NIG", "NIW")
        for i, prior in enumerate(PRIORS)
    ],
    ids=repr,
)
def test_plain_sampling_reaches_the_exact_posterior(d, family, prior):
    X, model = ROWS[:, :d], mm.Mixture(components(d)[family], prior)
    result = sample(mm.to_pymc(X, model, seed=1), 4000)
    assert_reaches_posterior(labels_of(result), X, model)
    last = labels_of(result)[0, -1]
    assert result.sample_stats["log_joint"][0, -1] == pytest.approx(model.log_joint(X, last))
    for name in ("n_clusters", "entropy", "largest_share"):
        np.testing.assert_allclose(result.posterior[name], result.sample_stats[name], atol=1e-9)


@slow
def test_the_check_catches_a_step_that_opens_clusters_too_readily(monkeypatch):
    right = partition._table_by_count

    def wrong(prior, n_rows, most):
        return right(prior, n_rows, most) + np.log(1.25) * np.arange(most + 1)

    monkeypatch.setattr(partition, "_table_by_count", wrong)
    result = sample(mm.to_pymc(ROWS, NIW, seed=1), 4000)
    assert largest_error(labels_of(result), exact_posterior(ROWS, NIW)) > 1


# For each: the hyperprior in PyMC and in SciPy, and the arguments of the prior and the family.
FIXED = {"mu0": 0.2, "kappa0": 0.2, "nu0": 1.5, "sigma0": 0.8}
GAMMA = (lambda: pm.Gamma("h", 2, 2), stats.gamma(2, scale=0.5))
HYPERPRIORS = {
    "alpha": (*GAMMA, mm.CRP, lambda h: ({"alpha": h}, FIXED)),
    "discount": (
        lambda: pm.Beta("h", 2, 3),
        stats.beta(2, 3),
        mm.PitmanYor,
        lambda h: ({"discount": h}, FIXED),
    ),
    "finite gamma": (*GAMMA, mm.FiniteDirichlet, lambda h: ({"m": 3, "gamma": h}, FIXED)),
    "MFM gamma": (*GAMMA, mm.MFM, lambda h: ({"gamma": h, "mean_m": 3}, FIXED)),
    "sigma0": (*GAMMA, mm.CRP, lambda h: ({"alpha": mm.Gamma(2, 1)}, FIXED | {"sigma0": h})),
}


def hyperprior_errors(case):
    """Errors of the labels and of the hyperparameter's mean, as shares of their tolerances."""
    hyperprior, reference, prior, arguments = HYPERPRIORS[case]
    X = ROWS[:5]
    with pm.Model() as model:
        of_prior, of_family = arguments(hyperprior())
        labels = mp.distribution(prior)("labels", **of_prior, shape=5)
        mp.NormalInverseWishart("X", labels, **of_family, observed=X)
    result = sample(model, 4000, tune=300)
    assert "tree_depth" in result.sample_stats  # so NUTS sampled the hyperparameter

    # Gauss-Legendre quadrature over the hyperprior's quantiles, for every partition.
    nodes, weights = np.polynomial.legendre.leggauss(40)
    grid = reference.ppf((nodes + 1) / 2)
    mixtures = [
        mm.Mixture(mm.NormalInverseWishart(**of_family), prior(**of_prior))
        for of_prior, of_family in map(arguments, grid)
    ]
    joint = special.softmax([log_joints(X, one) for one in mixtures] + np.log(weights)[:, None])
    batches = result.posterior["h"].values.reshape(40, -1).mean(axis=1)
    error = abs(batches.mean() - joint.sum(axis=1) @ grid) / stats.sem(batches)
    return largest_error(labels_of(result), joint.sum(axis=0)), error / stats.t.isf(5e-5, 39)


@slow
@pytest.mark.parametrize("case", HYPERPRIORS)
def test_a_hyperprior_under_nuts_matches_enumeration_with_quadrature(case):
    assert max(hyperprior_errors(case)) < 1


@slow
def test_the_check_catches_a_step_that_keeps_stale_hyperparameters(monkeypatch):
    at, first = Conditional.at, []

    def only_once(self, values):
        first.append(values)
        return at(self, first[0])

    monkeypatch.setattr(Conditional, "at", only_once)
    assert max(hyperprior_errors("alpha")) > 1


@slow
def test_several_distributions_may_share_their_labels():
    counts = mm.PoissonGamma(shape=1.5, rate=0.4)
    with pm.Model() as model:
        labels = mp.CRP("labels", shape=6)
        mp.Collapsed("X", labels, NIW.component, observed=ROWS)
        mp.PoissonGamma("counts", labels, shape=1.5, rate=0.4, observed=COUNTS[:, 0])
    prior = np.array([mm.CRP().log_probability(each) for each in all_partitions(6)])
    scores = log_joints(ROWS, NIW) + log_joints(COUNTS[:, 0], mm.Mixture(counts)) - prior
    assert largest_error(labels_of(sample(model, 4000)), special.softmax(scores)) < 1


@slow
@pytest.mark.parametrize("name", ["Categorical", "Own"])
def test_other_families_reach_the_exact_posterior(name):
    X, model = CASES[name].X, mm.Mixture(CASES[name].family)
    assert_reaches_posterior(labels_of(sample(mm.to_pymc(X, model, seed=1), 4000)), X, model)


def test_a_family_with_no_gradient_leaves_its_hyperprior_to_a_step_that_needs_none():
    with pm.Model() as model:
        labels = mp.CRP("labels", alpha=pm.Gamma("alpha", 2, 2), shape=6)
        mp.distribution(Geometric)("X", labels, [2, 3], pm.Gamma("tau", 2, 1), observed=COUNTS)
    _, chosen = pm.sampling.mcmc.assign_step_methods(model)
    names = {step: [var.name for var in variables] for step, variables in chosen.items()}
    assert names == {
        pm.NUTS: ["alpha_log__"],
        pm.Slice: ["tau_log__"],
        mp.CollapsedGibbs: ["labels"],
    }


def test_the_step_follows_a_hyperparameter_and_new_data():
    with pm.Model() as model:
        X = pm.Data("rows", ROWS[::-1] * 2)
        labels = mp.CRP("labels", alpha=pm.Exponential("alpha", 1), shape=X.shape[0])
        sigma0 = pm.HalfNormal("sigma0", shape=2)
        mp.NormalInverseWishart("X", labels, 0.2, 0.2, 1.5, sigma0, observed=X)
        pm.set_data({"rows": ROWS[:5]})
        step = mp.CollapsedGibbs([labels], rng=1)
    point = model.initial_point()
    for alpha, sigma0 in ((0.3, [1.0, 2.0]), (4.0, [0.5, 0.1])):
        point |= {"alpha_log__": np.array(np.log(alpha)), "sigma0_log__": np.log(sigma0)}
        point, [record] = step.step(point)
        mixture = mm.Mixture(mm.NormalInverseWishart(0.2, 0.2, 1.5, sigma0), mm.CRP(alpha))
        assert record["log_joint"] == pytest.approx(mixture.log_joint(ROWS[:5], point["labels"]))


@pytest.mark.parametrize("context", [None, pytest.param("spawn", marks=slow)])
def test_a_seed_gives_the_same_draws_in_one_process_or_several(context):
    model = mm.to_pymc(ROWS, NIW, seed=1)
    one = labels_of(sample(model, 100, chains=2))
    several = labels_of(sample(model, 100, chains=2, cores=2, mp_ctx=context))
    np.testing.assert_array_equal(one, several)
    assert (one[0] != one[1]).any()


@slow
@pytest.mark.parametrize("module", ["pymc.partitions", "pymc.step", "pymc"])
def test_every_way_of_importing_registers_the_step_once(module):
    code = (
        f"import mapmix.{module}, pymc\n"
        "assert [m.name for m in pymc.step_methods.STEP_METHODS].count('collapsed_gibbs') == 1"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@slow
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("certain", [False, True])
def test_convergence_checks_are_quiet_when_chains_agree(certain, caplog):
    X = np.repeat([-50.0, 50.0], 20) if certain else mm.datasets.load("faithful")
    model = mm.Mixture(mm.Normal(0, 1e4, 1), mm.FiniteDirichlet(2)) if certain else None
    result = sample(mm.to_pymc(X, model, seed=1), 500, chains=4, compute_convergence_checks=True)
    assert labels_of(result).shape == (4, 500, len(X))
    assert "rhat" not in caplog.text


@slow
def test_convergence_checks_still_catch_chains_that_disagree(caplog):
    """Single-row moves cannot split these two groups, which the posterior keeps apart."""
    X = np.repeat([-2.0, 2.0], 50)
    built = mm.to_pymc(X, mm.Normal(0, 1e30, 1), seed=1)
    starts = [{"labels": np.repeat([0, 1], 50)}, {"labels": np.zeros(100, int)}]
    with built:
        step = mp.CollapsedGibbs([built["labels"]], moves="gibbs", sweeps=1)
        step._start = lambda point: point["labels"]
    with caplog.at_level("INFO", "pymc"):
        sample(built, 200, chains=2, step=step, initvals=starts, compute_convergence_checks=True)
    assert "The rhat statistic is larger" in caplog.text


@pytest.mark.parametrize(
    "use",
    [
        lambda z: pm.Potential("other", -1.0 * z.max()),
        lambda z: pm.Normal("other", pm.Deterministic("k", z.max()), observed=1.0),
        lambda z: pm.Normal("other", pm.Normal("means", shape=6)[z]),
        lambda z: mp.Normal("other", z[::-1], 0, 1, 1, observed=ROWS),
        lambda z: mp.Normal("other", z, z.mean(), 1, 1, observed=ROWS),
        lambda z: mp.Normal("other", z, 0, 1, 1, observed=ROWS, total_size=(60, 2)),
    ],
)
def test_labels_that_another_density_uses_are_refused(use):
    with pm.Model():
        labels = mp.CRP("labels", shape=6)
        mp.Collapsed("X", labels, NIW.component, observed=ROWS)
        use(labels)
        with pytest.raises(ValueError, match="'other' depends on 'labels'"):
            mp.CollapsedGibbs([labels])
