"""The PyMC distributions: their logp, gradients, simulation and refusals."""

import itertools

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from enumeration import all_partitions, largest_error
from families import CASES, CODES
from hypothesis import given, settings
from hypothesis import strategies as st
from normal_priors import PRIORS, ROWS, components

import mapmix as mm
import mapmix.pymc as mp
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.pymc.parameters import UNCOMPILED
from mapmix.pymc.symbolic_algebra import SYMBOLIC, SymbolicAlgebra

# Rewrites and compiled code can change a result, so both are checked; but compiling is slow.
MODES = [
    pytest.param(UNCOMPILED, id="uncompiled"),
    pytest.param(None, id="compiled", marks=pytest.mark.slow),
]
LABELS = np.array([0, 0, 1, 2, 1, 2])


def logp_function(model, mode=UNCOMPILED):
    return pytensor.function(model.value_vars, model.logp(), mode=mode)


def test_the_symbolic_algebra_mirrors_every_operation():
    assert {name for name in vars(Algebra) if name[0] != "_"} <= set(vars(SymbolicAlgebra))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.floats(-3, 12), st.integers(0, 2000))
def test_log_rising_is_accurate_for_any_start(log_start, steps):
    value = SYMBOLIC.log_rising(10**log_start, steps).eval(mode=UNCOMPILED)
    assert value == pytest.approx(np.log(10**log_start + np.arange(steps)).sum(), abs=1e-9)
    assert value == pytest.approx(NUMPY.log_rising(10**log_start, steps), rel=1e-8, abs=1e-7)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("prior", [*PRIORS, mm.MFM(0.5, m_weights=(1, 0, 2))], ids=repr)
def test_a_partition_prior_sums_to_one_over_all_vectors(prior, mode):
    labels = pt.lvector()
    logp = pm.logp(mp.RandomPartition.dist(prior, shape=4), labels)
    score = pytensor.function([labels], logp, mode=mode)
    vectors = itertools.product([-1, 0], range(2), range(3), range(5))
    assert sum(np.exp(score(vector)) for vector in vectors) == pytest.approx(1, abs=1e-9)
    for vector in [*all_partitions(4), np.arange(300) % 3, np.arange(60) // 2]:
        assert score(vector) == pytest.approx(prior.log_probability(vector), rel=1e-9)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("family", ["Normal", "NIG", "NIW"])
def test_logp_of_a_vector_equals_log_joint(family, mode):
    X, model = ROWS[:, 0], mm.Mixture(components(1)[family], mm.PitmanYor(0.5, 0.3))
    with pm.Model() as built:
        labels = mp.PitmanYor("labels", 0.5, discount=0.3, shape=6)
        mp.Collapsed("X", labels, model.component, observed=X)
    score = logp_function(built, mode)
    for labels in all_partitions(6)[::101]:
        assert score(labels) == pytest.approx(model.log_joint(X, labels), rel=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "values"),
    [
        (mm.Normal, {"mu0": 0.3, "psi0": [3.0, 2.0], "sigma0": 0.7}),
        (mm.NormalInverseGamma, {"mu0": [0.3, 0.1], "psi0": 3.0, "sigma0": 0.7, "beta0": 1.5}),
        (mm.NormalInverseWishart, {"mu0": 0.3, "kappa0": 0.2, "nu0": 1.5, "sigma0": [1.0, 0.6]}),
        (mm.DiagonalNormal, {"mu0": 0.3, "kappa0": 0.2, "nu0": 1.5, "sigma0": 0.6}),
        (mm.PoissonGamma, {"shape": 1.5, "rate": [0.4, 0.2]}),
        (mm.CRP, {"alpha": 0.7}),
        (mm.PitmanYor, {"alpha": 0.5, "discount": 0.3}),
        (mm.MFM, {"gamma": 0.8, "mean_m": 3.0}),
    ],
)
def test_gradients_match_differences_of_the_numpy_score(kind, values):
    def score(**changed):
        made = kind(**values | changed)
        if isinstance(made, mm.Component):
            return mm.Mixture(made).log_joint(CODES, LABELS) - mm.CRP().log_probability(LABELS)
        return made.log_probability(LABELS)

    with pm.Model() as model:
        free = {
            name: pm.Flat(name, shape=np.shape(value), initval=np.array(value))
            for name, value in values.items()
        }
        if issubclass(kind, mm.Component):
            mp.distribution(kind)("X", LABELS, **free, observed=CODES)
        else:
            mp.distribution(kind)("labels", **free, observed=LABELS)
    both = pytensor.function(model.value_vars, [model.logp(), model.dlogp()], mode=UNCOMPILED)
    logp, gradient = both(*values.values())
    differences = [
        (score(**{name: value + step}) - score(**{name: value - step})) / 2e-6
        for name, value in values.items()
        for step in 1e-6 * np.eye(np.size(value)).reshape(-1, *np.shape(value))
    ]
    assert logp == pytest.approx(score())
    np.testing.assert_allclose(gradient, differences, rtol=1e-5, atol=1e-6)


FAMILIES = {name: (case.family, case.X) for name, case in CASES.items()}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_has_the_right_logp_and_can_be_simulated(name, mode):
    family, X = FAMILIES[name]
    with pm.Model() as built:
        labels = mp.CRP("labels", shape=6)
        rows = mp.distribution(type(family))("X", labels, **family.hyperparameters, observed=X)
    score, model = logp_function(built, mode), mm.Mixture(family)
    for labels in (LABELS, 0 * LABELS, np.arange(6)):
        assert score(labels) == pytest.approx(model.log_joint(X, labels), rel=1e-9)
    simulated = rows.eval(mode=UNCOMPILED)
    assert simulated.shape == X.shape
    assert np.isfinite(model.log_joint(simulated, LABELS))


def test_every_family_and_prior_is_listed_and_tested():
    tested = {type(family) for family, _ in FAMILIES.values()} | set(map(type, PRIORS))
    named = {name for name in dir(mp) if name[0].isupper() and hasattr(mm, name)}
    assert named == {kind.__name__ for kind in tested} - {"Geometric"}
    assert mp.PoissonGamma is mp.distribution(mm.PoissonGamma)


def test_text_categories_with_a_random_alpha():
    frame = pd.DataFrame({"colour": list("rgbrgb"), "kept": list("yynnyn")})
    with pm.Model() as model:
        mp.CategoricalDirichlet("X", LABELS, pm.Flat("alpha", initval=1.0), observed=frame)
    codes = frame.apply(lambda column: pd.factorize(column)[0])
    expected = mm.Mixture(mm.CategoricalDirichlet(0.4)).log_joint(codes, LABELS)
    assert logp_function(model)(0.4) == pytest.approx(expected - mm.CRP().log_probability(LABELS))


def test_labels_from_a_categorical_may_leave_components_empty():
    component = components(2)["NIW"]
    with pm.Model() as model:
        labels = pm.Categorical("labels", np.full(9, 1 / 9), shape=6)
        mp.Collapsed("X", labels, component, observed=ROWS)
    expected = mm.Mixture(component).log_joint(ROWS, LABELS) - mm.CRP().log_probability(LABELS)
    assert logp_function(model)(np.array([7, 7, 2, 4, 2, 4])) == pytest.approx(
        expected - 6 * np.log(9)
    )


@pytest.mark.parametrize("mode", ["FAST_COMPILE", pytest.param(None, marks=pytest.mark.slow)])
def test_prior_draws_ignore_the_data_and_posterior_draws_follow_it(mode):
    x, draws, compiling = np.array([9.0, 10.0, 11.0, -20.0]), 1000, {"mode": mode}
    with pm.Model():
        labels = mp.CRP("labels", shape=4)
        mp.Normal("x", labels, mu0=1, psi0=4, sigma0=1, observed=x)
        prior = pm.sample_prior_predictive(draws, random_seed=1, compile_kwargs=compiling)
        trace = [{"labels": np.array([0, 0, 0, 1])}] * draws
        posterior = pm.sample_posterior_predictive(
            trace,
            random_seed=1,
            compile_kwargs=compiling,
            progressbar=False,
            return_inferencedata=False,
        )
    exact = np.exp([mm.CRP().log_probability(labels) for labels in all_partitions(4)])
    assert largest_error(prior.prior["labels"].values, exact, n_batches=10) < 1
    # Given k rows with sum t, a cluster's mean is N((1/4 + t) / (1/4 + k), 1 / (1/4 + k)).
    for rows, k, total in (
        (prior.prior_predictive["x"].values[0], np.zeros(4), np.zeros(4)),
        (posterior["x"].reshape(draws, 4), np.array([3, 3, 3, 1]), np.array([30, 30, 30, -20])),
    ):
        z = (rows - (0.25 + total) / (0.25 + k)) / np.sqrt(1 + 1 / (0.25 + k))
        assert np.abs(z.mean(axis=0)).max() < 4 / np.sqrt(draws)
        assert np.abs(z.var(axis=0) - 1).max() < 4 * np.sqrt(2 / draws)


def test_a_table_can_be_simulated_with_nothing_observed():
    labels = mp.CRP.dist(alpha=2, shape=7)
    rows = mp.NormalInverseWishart.dist(labels, 0, 0.1, 2, 1, n_columns=3)
    assert pm.draw(rows, draws=2, random_seed=1, mode="FAST_COMPILE").shape == (2, 7, 3)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda z: mp.CRP("w", alpha=-1, shape=6), "alpha must be positive"),
        (lambda z: mp.CRP("w", alpha=pm.HalfNormal("a", shape=2), shape=6), "must be a number"),
        (lambda z: mp.CRP("w"), "shape="),
        (lambda z: mp.CRP("w", shape=(2, 6)), "labels are a vector"),
        (lambda z: mp.FiniteDirichlet("w", pm.Poisson("m", 3), shape=6), "m must be a fixed"),
        (lambda z: mp.Normal("x", z, mu0=0, observed=ROWS), "no value for psi0, sigma0"),
        (lambda z: mp.Normal("x", z, [0, 0, 0], 1, 1, observed=ROWS), "mu0 is for 3"),
        (lambda z: mp.Normal("x", z, 0, 1, 1, observed=ROWS[:4]), "6 labels for 4 rows"),
        (lambda z: mp.Normal("x", z, 0, 1, 1, observed=[np.nan] * 6), "missing value"),
        (lambda z: mp.Normal("x", z, 0, 1, 1), "n_columns"),
        (lambda z: mp.Normal("x", observed=ROWS), "needs labels"),
        (lambda z: mp.Collapsed("x", z, mm.CRP(), observed=ROWS), "component must be"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pm.Model(), pytest.raises(ValueError, match=message):
        build(mp.CRP("labels", shape=6))
