"""PyMC's other tools on a collapsed model: each gives the right answer, or refuses."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from normal_priors import ROWS, components
from scipy import special

import mapmix as mm
import mapmix.pymc as mp

NIW = mm.Mixture(components(2)["NIW"])
QUIET = {"random_seed": 1, "progressbar": False}
# Compiling rewrites the graphs, so each test that depends on a rewrite has a slow twin.
both_modes = pytest.mark.parametrize(
    "mode", ["uncompiled", pytest.param("compiled", marks=pytest.mark.slow)]
)


def sample(model, draws=5, **options):
    usual = {"tune": 0, "chains": 1, "cores": 1, "compute_convergence_checks": False}
    return pm.sample(draws, model=model, **QUIET, **usual | options)


def fixed_labels_model(how, x, z):
    with pm.Model() as model:
        pm.Normal("other")
        labels = z if how == "constant" else mp.CRP("labels", shape=4)
        if how == "observe":
            mp.Normal("x", labels, mu0=1, psi0=4, sigma0=1, shape=4)
        else:
            mp.Normal("x", labels, mu0=1, psi0=4, sigma0=1, observed=x)
    model = pm.observe(model, {"x": x}) if how == "observe" else model
    return model if how == "constant" else pm.do(model, {"labels": z})


@both_modes
@pytest.mark.parametrize("how", ["do", "constant", "observe"])
def test_with_fixed_labels_only_posterior_draws_follow_the_rows(how, mode):
    x, draws = np.array([9.0, 10.0, 11.0, -20.0]), 300
    with fixed_labels_model(how, x, np.array([1, 1, 1, 0])):
        prior = pm.sample_prior_predictive(draws, random_seed=1, return_inferencedata=False)
        trace = [{"other": np.array(0.0)}] * draws
        posterior = pm.sample_posterior_predictive(trace, return_inferencedata=False, **QUIET)
    # Given k rows with sum t, a cluster's mean is N((1/4 + t) / (1/4 + k), 1 / (1/4 + k)).
    for rows, k, total in (
        (prior["x"], 0, 0),
        (posterior["x"], np.array([3, 3, 3, 1]), np.array([30, 30, 30, -20])),
    ):
        z = (rows.reshape(draws, 4) - (0.25 + total) / (0.25 + k)) / np.sqrt(1 + 1 / (0.25 + k))
        assert np.abs(z.mean(axis=0)).max() < 4 / np.sqrt(draws)


@both_modes
def test_a_step_used_again_sees_new_data(mode):
    with pm.Model() as model:
        X = pm.Data("rows", ROWS)
        labels = mp.CRP("labels", shape=X.shape[0])
        mp.Collapsed("X", labels, NIW.component, observed=X)
        step = mp.CollapsedGibbs([labels])
    for rows in (ROWS, 3 * ROWS[::-1], ROWS[:4]):
        pm.set_data({"rows": rows}, model=model)
        trace = sample(model, step=step)
        expected = NIW.log_joint(rows, trace.posterior["labels"].values[0, -1])
        assert trace.sample_stats["log_joint"][0, -1] == pytest.approx(expected)


@both_modes
@pytest.mark.parametrize("other_step", [pm.NUTS, pm.Slice])
def test_initial_labels_may_have_any_numbering_beside_a_hyperprior(other_step, mode):
    with pm.Model() as model:
        alpha = pm.Gamma("alpha", 2, 2)
        mp.Collapsed("X", mp.CRP("labels", alpha, shape=6), NIW.component, observed=ROWS)
        step = other_step([alpha])
    starts = {"labels": np.array([7, 7, -1, 2, -1, 2])}
    given = sample(model, step=step, initvals=starts)
    with model:
        step = other_step([alpha])
    tidy = sample(model, step=step, initvals={"labels": np.array([0, 0, 1, 2, 1, 2])})
    for name in ("labels", "alpha"):
        np.testing.assert_allclose(given.posterior[name], tidy.posterior[name])
    assert model.compile_logp()(model.initial_point() | starts) == -np.inf


@pytest.mark.parametrize("other_disagrees", [False, True])
def test_a_partition_that_never_moves_hides_no_other_warning(other_disagrees, caplog):
    x = np.repeat([-50.0, 50.0], 20)
    with pm.Model() as model:
        mp.Normal("x", mp.FiniteDirichlet("labels", 2, shape=40), 0, 1e4, 1, observed=x)
        other = pm.Normal("other")
        steps = [pm.Metropolis([other], scaling=1e-3) if other_disagrees else pm.Slice([other])]
        steps.append(mp.CollapsedGibbs([model["labels"]], sweeps=1))
    starts = [{"other": -2.0}, {"other": 2.0}]
    with caplog.at_level("INFO", "pymc"):
        options = {"chains": 2, "initvals": starts, "compute_convergence_checks": True}
        trace = sample(model, 400, step=steps, **options)
    assert np.ptp(trace.posterior["labels"].values, axis=(0, 1)).max() == 0
    assert ("The rhat statistic is larger" in caplog.text) == other_disagrees


def test_sequential_monte_carlo_on_labels_is_refused():
    with pytest.raises(ValueError, match=r"mm\.log_evidence"):
        pm.sample_smc(50, model=mm.to_pymc(ROWS, NIW), chains=1, cores=1, **QUIET)


@both_modes
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_the_log_likelihood_has_a_term_for_each_row(mode):
    with pm.Model() as model:
        labels = mp.CRP("labels", pm.Gamma("alpha", 2, 2), shape=6)
        mp.NormalInverseWishart("X", labels, 0.2, 0.2, 1.5, pm.Gamma("s", 2, 2), observed=ROWS)
        trace = sample(model, 60, step=pm.Metropolis([model["alpha"], model["s"]]))
        pm.compute_log_likelihood(trace, progressbar=False)
    z, alpha, s = (trace.posterior[name].values[0, -1] for name in ("labels", "alpha", "s"))
    mixture = mm.Mixture(mm.NormalInverseWishart(0.2, 0.2, 1.5, s), mm.CRP(alpha))
    for row in range(6):
        others = np.arange(6) != row
        seated = [np.where(others, z, k) for k in [*set(z[others]), 99]]
        joint = special.logsumexp([mixture.log_joint(ROWS, each) for each in seated])
        expected = joint - mixture.log_joint(ROWS[others], z[others])
        assert trace.log_likelihood["X"][0, -1, row] == pytest.approx(expected)
    assert az.loo(trace, pointwise=True).pareto_k.size == 6


def test_the_log_likelihood_of_shared_labels_is_refused_and_other_variables_keep_theirs():
    with pm.Model() as model:
        labels = mp.CRP("labels", shape=6)
        mp.Normal("a", labels, 0, 4, 1, observed=ROWS[:, 0])
        mp.Normal("b", labels, 0, 4, 1, observed=ROWS[:, 1])
        pm.Normal("y", observed=[0.5, 1.0])
        trace = sample(model)
        with pytest.raises(ValueError, match="from_pymc"):
            pm.compute_log_likelihood(trace, progressbar=False)
        pm.compute_log_likelihood(trace, var_names=["y"], progressbar=False)
    assert trace.log_likelihood["y"].shape == (1, 5, 2)
