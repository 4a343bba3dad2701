"""A user's own family, and the checker that tells its author what is wrong."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pytest
from enumeration import log_joints
from families import CASES, COUNTS, REALS, WAITS, Geometric
from scipy import special

import mapmix as mm
from mapmix.inference.state.partition import Partition

LABELS = np.array([0, 1, 0, 2, 0, 1])
SHIFT = 0.0


class Poisson(mm.ExponentialFamily):
    def statistic(self, X):
        return X

    def log_h(self, X):
        return -special.gammaln(X + 1)

    @staticmethod
    def log_normaliser(chi, tau):
        return math.lgamma(chi[0]) - chi[0] * math.log(tau)

    def support(self, X):
        return (X >= 0) & (X % 1 == 0)


class Gaussian(mm.ExponentialFamily):
    """Normal-inverse-gamma: chi = (kappa mu, -(S + kappa mu^2) / 2) and tau = (kappa, v / 2)."""

    a = (1, 0.5)

    def statistic(self, X):
        return np.hstack([X, -(X**2) / 2])

    def log_h(self, X):
        return -np.log(2 * np.pi) / 2

    @staticmethod
    def log_normaliser(chi, tau):
        rate = -chi[1] - chi[0] ** 2 / (2 * tau[0])
        return math.lgamma(tau[1]) - tau[1] * np.log(rate) - np.log(tau[0]) / 2


class Waiting(mm.ExponentialFamily):
    def statistic(self, X):
        return X

    def log_h(self, X):
        return 0

    @staticmethod
    def log_normaliser(chi, tau):
        return len(chi) * math.lgamma(tau) - tau * np.log(chi).sum()

    def support(self, X):
        return X >= 0


def variant(base, log_normaliser=None, **methods):
    if log_normaliser:
        methods["log_normaliser"] = staticmethod(log_normaliser)
    return type("Variant", (base,), methods)


def test_own_families_score_as_the_built_in_ones():
    pairs = [
        (Poisson(chi=1.5, tau=0.4), mm.PoissonGamma(1.5, 0.4), COUNTS[:, 0]),
        (Gaussian([0, -0.75], [0.2, 1.75]), mm.NormalInverseWishart(0, 0.2, 1.5, 1), REALS[:, 0]),
    ]
    for own, built_in, x in pairs:
        expected = mm.Mixture(built_in).log_joint(x, LABELS)
        assert mm.Mixture(own).log_joint(x, LABELS) == pytest.approx(expected)


def helper(value):
    return math.lgamma(value) + SHIFT * value**2


def test_an_edit_to_a_function_a_helper_or_a_constant_takes_effect(monkeypatch):
    family = variant(Poisson, lambda chi, tau: helper(chi[0]) - chi[0] * math.log(tau))(1.5, 0.4)
    x, seen = COUNTS[:, :1].copy(), set()

    def assert_fresh():
        A = type(family).log_normaliser
        expected = A([1.5 + x.sum()], 6.4) - A([1.5], 0.4) - special.gammaln(x + 1).sum()
        assert family.log_marginals(x, 0 * LABELS)[0] == pytest.approx(expected)
        compiled = Partition(x, mm.Mixture(family), 0 * LABELS).log_joint
        assert compiled == pytest.approx(expected - np.log(6))
        seen.add(expected)

    assert_fresh()
    monkeypatch.setitem(globals(), "SHIFT", 0.01)
    assert_fresh()
    monkeypatch.setitem(globals(), "helper", lambda value: value**2)
    assert_fresh()
    type(family).log_normaliser = staticmethod(lambda chi, tau: chi[0] ** 2 / tau)
    assert_fresh()
    assert len(seen) == 4


@pytest.mark.slow
def test_a_partition_can_move_to_another_process():
    partition = Partition(COUNTS, mm.Mixture(CASES["Own"].family), LABELS)
    code = (
        "import pickle, sys; sys.path[:] = sys.argv[1:];"
        "print(pickle.load(sys.stdin.buffer).log_weights()[0, 1])"
    )
    command = [sys.executable, "-c", code, *sys.path]
    printed = subprocess.check_output(command, input=pickle.dumps(partition))
    assert float(printed) == pytest.approx(partition.log_weights()[0, 1])


@pytest.mark.slow
def test_a_gross_outlier_can_be_left_out_of_its_cluster():
    X, family = np.vstack([[3e17], WAITS[:, :1]]), Waiting(chi=1, tau=2)
    weights = Partition(X, mm.Mixture(family), np.zeros(7, dtype=np.int64)).log_weights()
    expected = mm.Mixture(mm.ExponentialGamma([2], [1]))
    np.testing.assert_allclose(weights, Partition(X, expected, np.zeros(7, int)).log_weights())


@pytest.mark.slow
def test_the_map_of_an_own_family_is_certified():
    x, model = [0, 1, 1, 3, 9, 14, 15, 40], mm.Mixture(Poisson(chi=1.5, tau=0.1))
    best = mm.certify_map(x, model)
    assert best.certified
    assert best.log_joint == pytest.approx(log_joints(x, model).max())


@pytest.mark.slow
def test_the_map_of_an_own_family_is_certified_beyond_enumeration():
    x = np.random.default_rng(0).poisson(np.repeat([2, 12, 40], 15))
    own, built_in = (mm.certify_map(x, f(1.5, 0.1)) for f in (Poisson, mm.PoissonGamma))
    assert own.certified
    assert own.log_joint == pytest.approx(built_in.log_joint)


@pytest.mark.parametrize(
    ("family", "X"),
    [
        (Poisson(1.5, 0.4), COUNTS[:, 0]),
        (Poisson(2, 0.001), 1000 + 9 * COUNTS[:, 0]),
        (Geometric([2, 3], 1.5), COUNTS),
        (Gaussian([0, -0.75], [0.2, 1.75]), REALS[:, 0]),
        (Waiting(1, 2), WAITS[:, 0]),
        (Waiting(1, 2), [1, 2, 2, 5]),
    ],
)
def test_the_checker_passes_sound_families(family, X):
    check = mm.check_family(family, X)
    assert all(finding.passed for finding in check.findings), check
    assert "is consistent." in str(check)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"log_h": lambda self, X: 0}, "total probability is not 1"),
        ({"log_h": lambda self, X: 0.5 - special.gammaln(X + 1)}, "log h should be -0.5 more"),
        ({"support": lambda self, X: X != 2}, "total probability is not 1"),
        ({"support": lambda self, X: X > 0}, "row 0, column 'x0' holds 0.0: outside the support"),
        ({"statistic": lambda self, X: np.hstack([X, X])}, "statistic returned shape (6, 2)"),
        ({"statistic": lambda self, X: np.log(X)}, "T or log h of Variant is not finite"),
        ({"a": -1.0}, "A is not finite at the posterior"),
        ({"log_normaliser": lambda chi, tau: chi[0] * math.log(tau)}, "A is not convex"),
        ({"log_normaliser": lambda chi, tau: chi[1]}, "fails at the prior"),
        ({"log_normaliser": lambda chi, tau: special.betaln(chi[0], tau)}, "math.lgamma in place"),
    ],
)
def test_the_checker_names_the_fault(changes, words):
    check = mm.check_family(variant(Poisson, **changes)(1.5, 0.4), COUNTS[:, 0])
    assert not check
    assert words in str(check)


def test_simulation_asks_for_a_draw_method():
    with pytest.raises(ValueError, match=r"define Poisson\.draw"):
        mm.prior_predictive(Poisson(1, 1), 5)
