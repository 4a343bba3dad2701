"""``to_pymc`` targets the posterior of ``mm.sample``, and ``from_pymc`` brings its draws back."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from families import BITS, CODES, COUNTS, REALS, WAITS
from normal_priors import ROWS
from scipy import special, stats

import mapmix as mm
import mapmix.pymc as mp
from mapmix.models.mixture import table_and_model
from mapmix.pymc.parameters import UNCOMPILED

slow = pytest.mark.slow
LEFT_OUT = {
    "NIW": (mm.NormalInverseWishart(), REALS),
    "Normal": (mm.Normal(), REALS),
    "NIG": (mm.NormalInverseGamma(), REALS),
    "Diagonal": (mm.DiagonalNormal(nu0=3), REALS),
    "Blocks": (mm.BlockDiagonalNIW(blocks=[[0], [1]]), REALS),
    "Poisson": (mm.PoissonGamma(), COUNTS),
    "Bernoulli": (mm.BernoulliBeta(), BITS),
    "Categorical": (mm.CategoricalDirichlet(), CODES),
    "Exponential": (mm.ExponentialGamma(), WAITS),
    "Product": (
        mm.Product({(2, 3): mm.PoissonGamma(shape=2), (0, 1): mm.NormalInverseWishart()}),
        np.hstack([REALS, COUNTS]),
    ),
}


def sample(model, draws=30, **options):
    usual = {"tune": 0, "chains": 2, "cores": 1, "compute_convergence_checks": False}
    return pm.sample(draws, model=model, random_seed=1, progressbar=False, **usual | options)


def cheap_steps(model, sweeps=1):
    with model:
        [labels] = [rv for rv in model.free_RVs if rv.dtype == "int64"]
        others = [rv for rv in model.free_RVs if rv is not labels]
        return [pm.Metropolis(others, blocked=True), mp.CollapsedGibbs([labels], sweeps=sweeps)]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in ("NIW", "NIG") else slow) for name in LEFT_OUT]
)
def test_the_logp_is_the_hyperprior_times_the_joint(name):
    family, X = LEFT_OUT[name]
    built, rng = mm.to_pymc(X, family, seed=1), np.random.default_rng(1)
    table, model = table_and_model(X, family)
    hypermodel, labels = model.component.hypermodel(table.values), np.array([0, 0, 1, 2, 1, 2])
    point, values, expected = {"labels": labels}, {}, 0.0
    for key, prior in hypermodel.priors.items():
        point[f"{key}_standard"] = standard = rng.normal(size=np.shape(prior.location))
        normal = prior.location + prior.scale * standard
        values[key] = np.exp(normal) if prior.positive else normal
        expected += stats.norm.logpdf(standard).sum()
    expected += model.filled_with(hypermodel.hyperparameters(values)).log_joint(X, labels)
    score = pytensor.function(built.value_vars, built.logp(), mode=UNCOMPILED)
    assert score(**point) == pytest.approx(expected, rel=1e-9)


@slow
@pytest.mark.parametrize("name", ["NIG", "Product"])
def test_both_samplers_reach_one_posterior(name):
    family, X = LEFT_OUT[name]
    built = mm.to_pymc(X, family, seed=1)
    trace = sample(built, 2000, tune=300, collapsed_gibbs={"sweeps": 3})
    assert "tree_depth" in trace.sample_stats  # so NUTS sampled the hyperparameters
    theirs = mm.from_pymc(trace, built).monitored
    ours = mm.sample(X, family, draws=20_000, chains=2, seed=1, n_jobs=1).monitored
    assert theirs.keys() == ours.keys()
    for key in ours:
        middle = np.median(ours[key]) + 1e-6  # clear of a value that recurs, up to rounding
        below = [1.0 * (draws[key] <= middle) for draws in (theirs, ours)]
        error = np.sqrt(sum(each.var() / az.ess(each, method="mean") for each in below))
        assert abs(below[0].mean() - below[1].mean()) < 4 * error, key


def test_a_ready_made_model_comes_back_with_its_names_levels_and_columns_set_aside():
    frame = pd.DataFrame({"a": REALS[:, 0], "same": 1.0, "b": REALS[:, 1]})
    built = mm.to_pymc(frame, mm.BlockDiagonalNIW(), seed=1)
    post = mm.from_pymc(trace := sample(built, 5, step=cheap_steps(built)), built)
    assert post.data.columns == ("a", "b")
    assert post.data.given.columns == ("a", "same", "b")
    assert post.latent.keys() == {"mu0", "kappa0", "nu0", "sigma0"}
    np.testing.assert_allclose(post.latent["sigma0"], trace.posterior["sigma0"])

    words = pd.DataFrame({"colour": list("rgbrgb"), "kept": list("yynnyn")})
    built = mm.to_pymc(words, mm.CategoricalDirichlet(), seed=1)
    post = mm.from_pymc(sample(built, 5, step=cheap_steps(built)), built)
    assert post.data.levels == (("b", "g", "r"), ("n", "y"))
    assert mm.cluster_probabilities(post, words).shape[0] == 6


@slow
def test_a_model_that_takes_logarithms_comes_back_in_the_users_units():
    rng = np.random.default_rng(1)
    X = np.exp(rng.normal(size=(80, 2)) + 4 * rng.integers(2, size=(80, 1)))
    model = mm.cluster(X, seed=1, n_jobs=1).model
    trace = sample(built := mm.to_pymc(X, model, seed=1), 3)
    post = mm.from_pymc(trace, built)
    assert post.data.rescaling
    assert post.model.log_joint(X, post.labels[0, 0]) == pytest.approx(post.log_joint[0, 0])
    pm.compute_log_likelihood(trace, model=built, progressbar=False)
    np.testing.assert_allclose(trace.log_likelihood["X"], mm.log_likelihood(post), atol=1e-7)


@pytest.fixture(scope="module")
def own():
    """A user's model: its own names, a random alpha, and a hyperparameter that is a function."""
    with pytensor.config.change_flags(mode="FAST_COMPILE"), pm.Model() as model:
        concentration, width = pm.Gamma("c", 2, 1), pm.HalfNormal("width", shape=2)
        z = mp.CRP("z", alpha=concentration, shape=6)
        mp.NormalInverseWishart("y", z, 0.2, 0.2, 1.5, width**2 + 0.1, observed=ROWS)
        trace = sample(model, 60, step=cheap_steps(model))
        return trace, model, mm.from_pymc(trace)


def mixture_of(trace, chain, draw):
    c, width = (trace.posterior[name].values[chain, draw] for name in ("c", "width"))
    return mm.Mixture(mm.NormalInverseWishart(0.2, 0.2, 1.5, width**2 + 0.1), mm.CRP(c))


def test_each_draw_has_its_own_hyperparameters(own):
    trace, _, post = own
    np.testing.assert_array_equal(post.labels, trace.posterior["z"])
    assert np.ptp(post.latent["partition_prior_alpha"]) > 1
    for place in ((0, 7), (1, 59)):
        expected = mixture_of(trace, *place).log_joint(ROWS, post.labels[place])
        assert post.log_joint[place] == pytest.approx(expected)
        assert post.state(*place).model.log_joint(ROWS, post.labels[place]) == pytest.approx(
            expected
        )


def test_predictions_average_over_each_draws_own_prior(own):
    trace, _, post = own
    new, terms = np.array([[4.0, -3.0]]), []
    for place in np.ndindex(2, 60):
        model, z = mixture_of(trace, *place), post.labels[place]
        seated = [model.log_joint(np.vstack([ROWS, new]), [*z, k]) for k in range(z.max() + 2)]
        terms.append(special.logsumexp(seated) - model.log_joint(ROWS, z))
    found = mm.predictive_density(post, new, draws=120).density
    assert found == pytest.approx(np.exp(terms).mean())


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_summaries_diagnosis_search_and_files_all_take_it(own, tmp_path):
    *_, post = own
    assert {"partition_prior_alpha", "sigma0[1]"} <= set(mm.diagnose(post).table.index)
    assert az.loo(mm.to_arviz(post), pointwise=True).pareto_k.size == 6
    assert len(mm.point_estimate(post).labels) == 6
    assert mm.posterior_predictive(post, tables=3, seed=1).X.shape == (3, 6, 2)
    assert not mm.plots.n_clusters(post).lines  # no prior, as alpha's is not known here
    best = mm.find_map(ROWS, start=post, seed=1)
    assert best.model == post.model
    assert best.log_joint >= post.best_visited.log_joint - 1e-9
    mm.save(post, tmp_path / "post.nc")
    np.testing.assert_array_equal(
        mm.log_likelihood(mm.load(tmp_path / "post.nc")), mm.log_likelihood(post)
    )
    with pytest.raises(ValueError, match="another sampler"):
        mm.sample_more(post)


def test_shared_labels_give_a_product_and_several_partitions_need_a_name():
    with pm.Model() as model:
        mp.Normal("other", mp.CRP("w", shape=6), 0, 4, 1, observed=ROWS)
        z, rate = mp.MFM("z", shape=6), pm.Gamma("rate", 2, 2)
        mp.Normal("height", z, 0, 4, 1, observed=ROWS[:, 0])
        mp.PoissonGamma("visits", z, shape=2, rate=rate, observed=COUNTS[:, 0])
        trace = sample(model, 4, step=pm.Metropolis([rate]), collapsed_gibbs={"sweeps": 1})
    with pytest.raises(ValueError, match="partitions: w, z"):
        mm.from_pymc(trace, model)
    post = mm.from_pymc(trace, model, labels="z")
    assert post.data.columns == ("height", "visits")
    assert post.state(1, 3).model.component.parts[1].rate == trace.posterior["rate"].values[1, 3]


def test_a_trace_of_other_data_or_without_a_variable_is_refused():
    with pm.Model() as model:
        rows, alpha = pm.Data("rows", ROWS), pm.Gamma("alpha", 2, 2)
        mp.Normal("X", mp.CRP("labels", alpha, shape=6), 0, 4, 1, observed=rows)
    trace = sample(model, 2, step=cheap_steps(model), var_names=["labels"])
    with pytest.raises(ValueError, match="no draws of alpha"):
        mm.from_pymc(trace, model)
    pm.set_data({"rows": 2 * ROWS}, model=model)
    with pytest.raises(ValueError, match="not what it was"):
        mm.from_pymc(trace, model)
    with pytest.raises(ValueError, match=r"give the pm\.Model"):
        mm.from_pymc(trace)


@slow
def test_richardson_and_greens_components_of_the_galaxies():
    """Their Table 1, under the nearest conjugate form of their prior."""
    x = mm.datasets.load("galaxies")["velocity"].to_numpy() / 1000
    middle, width = (x.min() + x.max()) / 2, np.ptp(x)
    with pm.Model() as model:
        beta = pm.Gamma("beta", 0.2, 10 / width**2, initval=1.0)
        labels = mp.MFM("labels", m_weights=[1] * 30, shape=len(x))
        # A precision is Gamma(2, beta), and on average a mean's prior is as dense at the middle
        # as their Normal(middle, width^2).
        kappa0 = beta / (special.gamma(2.5) * width) ** 2
        mp.NormalInverseWishart("x", labels, middle, kappa0, nu0=2, sigma0=beta, observed=x)
        trace = sample(
            model, 10_000, tune=500, step=pm.Slice([beta]), collapsed_gibbs={"sweeps": 10}
        )
    found = mm.n_components_posterior(mm.from_pymc(trace, model))
    published = [0.061, 0.128, 0.182, 0.199, 0.160, 0.109, 0.071]
    np.testing.assert_allclose(found.loc[3:9], published, atol=0.015)
