"""The exact methods on the other families, which they know only through ``Component``."""

import math

import numpy as np
import pytest
from enumeration import log_joints
from families import CASES
from random_problems import PARTITION_PRIORS

import mapmix as mm
from mapmix.inference.map.exact import certify

# Each kernel takes seconds to compile.
pytestmark = pytest.mark.slow


class Poisson(mm.ExponentialFamily):
    """With an h that is not constant, and no ``draw``."""

    def statistic(self, X):
        return X

    def log_h(self, X):
        return -np.vectorize(math.lgamma)(X + 1)

    @staticmethod
    def log_normaliser(chi, tau):
        return sum([math.lgamma(c) - c * math.log(tau) for c in chi])


def counts(rng, n_columns):
    return rng.poisson(rng.gamma(1, 8, size=(4, n_columns))[rng.integers(4, size=13)])


def beside_reals(rng):
    return np.column_stack([rng.normal(0, 2, 13), counts(rng, 1)])


NORMAL = mm.Normal(mu0=0, psi0=4, sigma0=0.5)
# A family, rows for it, and the dimension of T.
LOW_DIMENSIONAL = {
    "Poisson": (mm.PoissonGamma(1, 0.2), lambda rng: counts(rng, 1), 1),
    "Poisson pair": (mm.PoissonGamma(1, 0.2), lambda rng: counts(rng, 2), 2),
    "Exponential": (mm.ExponentialGamma(1, 1), lambda rng: rng.lognormal(0, 3, 13), 1),
    "Exponential pair": (mm.ExponentialGamma(1, 1), lambda rng: rng.lognormal(0, 3, (13, 2)), 2),
    "Bernoulli pair": (mm.BernoulliBeta(0.1, 0.1), lambda rng: rng.random((13, 2)) < 0.5, 2),
    "Three levels": (mm.CategoricalDirichlet(0.1), lambda rng: rng.integers(3, size=13), 2),
    "Diagonal": (mm.DiagonalNormal(0, 0.1, 2, 0.3), lambda rng: rng.normal(0, 2, 13), 2),
    "Own": (Poisson(chi=[1, 1], tau=0.2), lambda rng: counts(rng, 2), 2),
    "Product": (mm.Product({0: NORMAL, 1: Poisson(chi=[1], tau=0.2)}), beside_reals, 2),
}


@pytest.mark.parametrize("name", CASES)
def test_subsets_agree_with_enumeration(name):
    X, model = CASES[name].X, mm.Mixture(CASES[name].family, mm.PitmanYor(2, 0.3))
    result = mm.certify_map(X, model)
    assert result.certified
    assert result.log_joint == pytest.approx(log_joints(X, model).max(), abs=1e-9)


@pytest.mark.parametrize("name", LOW_DIMENSIONAL)
def test_the_geometric_methods_agree_with_subsets(name, monkeypatch):
    def one_cluster(table, model, **_):
        return mm.Estimate(np.zeros(len(table.values), dtype=np.int64), -np.inf, model)

    monkeypatch.setattr(certify, "find_map", one_cluster)
    family, draw_rows, dimension = LOW_DIMENSIONAL[name]
    for seed, prior in enumerate(2 * PARTITION_PRIORS):
        X, model = draw_rows(np.random.default_rng(seed)), mm.Mixture(family, prior)
        optimum = mm.certify_map(X, model, method="subsets").log_joint
        for method in ("intervals", "column generation")[dimension - 1 :]:
            result = mm.certify_map(X, model, method=method, seed=0)
            assert result.certified
            assert result.log_joint == pytest.approx(optimum, abs=1e-6)
