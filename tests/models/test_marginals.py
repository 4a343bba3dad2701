"""The closed forms of the three Normal priors, against SciPy's joint densities."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import mapmix as mm

ROWS = np.array([[1.3, 0.2], [0.4, 1.9], [2.1, 1.1], [-0.6, 0.8]])
MU0, PSI0, SIGMA0 = [0.5, 1.5], [[2, -0.5], [-0.5, 1.5]], [[1, 0.3], [0.3, 0.8]]
seeded = settings(derandomize=True, max_examples=30, deadline=None)


def log_marginal(component, X):
    together = np.zeros(len(X), dtype=int)
    return mm.Mixture(component).log_joint(X, together) - mm.CRP().log_probability(together)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    k, d = rng.integers(1, 7), rng.integers(1, 5)
    psi0, sigma0 = (np.atleast_2d(stats.wishart(d + 2, np.eye(d)).rvs(1, rng)) for _ in range(2))
    return 2 * rng.normal(size=(k, d)), rng.normal(size=d), psi0, sigma0, rng.uniform(0.1, 5, 2)


@pytest.mark.parametrize(
    ("component", "expected"),
    [
        (mm.Normal(MU0, PSI0, SIGMA0), -12.44288116951646),
        (mm.NormalInverseGamma(MU0, PSI0, SIGMA0, beta0=2.5), -12.858185376361323),
        (mm.NormalInverseWishart(MU0, kappa0=0.6, nu0=3, sigma0=SIGMA0), -13.133383118018871),
    ],
)
def test_known_values(component, expected):
    assert log_marginal(component, ROWS) == pytest.approx(expected, abs=1e-9)


@seeded
@given(st.integers(0, 10**6))
def test_stacked_rows_are_normal_or_student(seed):
    X, mu0, psi0, sigma0, (beta0, _) = random_problem(seed)
    k = len(X)
    mean, joint = np.tile(mu0, k), np.kron(np.eye(k), sigma0) + np.kron(np.ones((k, k)), psi0)
    normal = stats.multivariate_normal(mean, joint).logpdf(X.ravel())
    student = stats.multivariate_t(mean, joint * beta0 / (beta0 + 1), 2 * beta0 + 2)
    assert log_marginal(mm.Normal(mu0, psi0, sigma0), X) == pytest.approx(normal, abs=1e-9)
    found = log_marginal(mm.NormalInverseGamma(mu0, psi0, sigma0, beta0), X)
    assert found == pytest.approx(student.logpdf(X.ravel()), abs=1e-9)


@seeded
@given(st.integers(0, 10**6))
def test_wishart_is_a_product_of_student_predictives(seed):
    X, mu0, _, sigma0, (kappa0, nu0) = random_problem(seed)
    mean, kappa, freedom, scale, expected = mu0, kappa0, nu0 + 2, nu0 * sigma0, 0
    for x in X:
        expected += stats.multivariate_t(mean, scale * (1 + 1 / kappa) / freedom, freedom).logpdf(x)
        scale = scale + kappa / (kappa + 1) * np.outer(x - mean, x - mean)
        mean, kappa, freedom = (kappa * mean + x) / (kappa + 1), kappa + 1, freedom + 1
    found = log_marginal(mm.NormalInverseWishart(mu0, kappa0, nu0, sigma0), X)
    assert found == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("strength", [1e3, 1e5, 1e7])
def test_both_richer_priors_tend_to_normal(strength):
    sigma0 = np.array(SIGMA0)
    limit = log_marginal(mm.Normal(MU0, sigma0 / 0.6, sigma0), ROWS)
    for component in (
        mm.NormalInverseGamma(MU0, sigma0 / 0.6, sigma0, beta0=strength),
        mm.NormalInverseWishart(MU0, 0.6, strength, sigma0),
    ):
        assert 0 < abs(log_marginal(component, ROWS) - limit) < 10 / strength


@pytest.mark.parametrize("family", [mm.Normal, mm.NormalInverseGamma, mm.NormalInverseWishart])
def test_a_change_of_units_costs_only_its_jacobian(family):
    def prior(shift, scales):
        squares = np.outer(scales, scales)
        values = {"mu0": MU0 * scales + shift, "psi0": PSI0 * squares, "sigma0": SIGMA0 * squares}
        values |= {"beta0": 2, "kappa0": 0.3, "nu0": 2}
        return family(**{name: values[name] for name in family().left_out})

    shift, scales = np.array([0, 1e15]), np.array([1e-9, 1e10])
    changed = log_marginal(prior(shift, scales), ROWS * scales + shift)
    assert changed + 4 * np.log(10) == pytest.approx(log_marginal(prior(0, np.ones(2)), ROWS))


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: mm.Normal(sigma0=-1), "sigma0"),
        (lambda: mm.Normal(psi0=[[1, 2], [2, 1]]), "psi0 must be positive definite"),
        (lambda: mm.Normal(psi0=[[1, 0.1], [0.2, 1]]), "psi0 must be symmetric"),
        (lambda: mm.Normal(mu0=[np.nan]), "mu0"),
        (lambda: mm.NormalInverseGamma(beta0=0), "beta0"),
        (lambda: mm.NormalInverseWishart(kappa0="wide"), "kappa0"),
        (lambda: mm.NormalInverseWishart(nu0=[1, 2]), "nu0"),
        (lambda: mm.BlockDiagonalNIW(blocks=[0, 1]), "blocks"),
        (lambda: log_marginal(mm.Normal([0, 0, 0], 1, 1), ROWS), "mu0 is for 3"),
        (lambda: log_marginal(mm.Normal(mu0=0), ROWS), "psi0, sigma0"),
        (lambda: log_marginal(mm.Normal(0, 1, 1), [[0, 1], [np.inf, 1]]), "row 1, column 'x0'"),
        (lambda: mm.Mixture(mm.Normal(0, 1, 1)).log_joint(ROWS, [0, 1]), "labels"),
        (lambda: mm.Mixture(mm.CRP()), "component"),
    ],
)
def test_errors_name_the_argument(make, named):
    with pytest.raises(ValueError, match=named):
        make()
