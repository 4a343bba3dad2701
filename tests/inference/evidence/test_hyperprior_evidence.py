"""The evidence with values left out, against enumeration integrated over the hyperpriors."""

import numpy as np
import pytest
from families import COUNTS, REALS
from scipy import special, stats

import mapmix as mm
from mapmix.inference.evidence import bridge
from mapmix.models.mixture import table_and_model

slow = pytest.mark.slow


def enumerated(X, family, log2_points):
    """Every partition, at quasi-random points of the hyperprior."""
    table, model = table_and_model(X, family)
    hypermodel = model.component.hypermodel(table.values)
    sizes = [np.size(prior.location) for prior in hypermodel.priors.values()]
    points = stats.norm.ppf(stats.qmc.Sobol(sum(sizes), seed=1).random_base2(log2_points))
    terms = []
    for point in points:
        values, by_name = {}, np.split(point, np.cumsum(sizes)[:-1])
        for (name, prior), u in zip(hypermodel.priors.items(), by_name, strict=True):
            normal = prior.location + prior.scale * u.reshape(np.shape(prior.location))
            values[name] = np.exp(normal) if prior.positive else normal
        fixed = model.filled_with(hypermodel.hyperparameters(values))
        terms.append(mm.exact_posterior(table, fixed).log_evidence)
    return special.logsumexp(terms) - np.log(len(terms))


def error_of(X, family, expected):
    found = mm.log_evidence(X, family, seed=1, n_jobs=1)
    assert found.standard_error < 0.06
    return abs(found.estimate - expected)


@pytest.mark.parametrize(
    ("family", "X", "log2_points"),
    [
        (mm.NormalInverseWishart(mu0=0, nu0=3), REALS[:, :1], 7),
        pytest.param(mm.NormalInverseWishart(), REALS, 11, marks=slow),
        pytest.param(mm.Normal(), REALS, 12, marks=slow),
        pytest.param(mm.NormalInverseGamma(), REALS[:, :1], 11, marks=slow),
        pytest.param(
            mm.Product({0: mm.DiagonalNormal(mu0=0, nu0=3), 1: mm.PoissonGamma()}),
            np.column_stack([REALS[:, 0], COUNTS[:, 0]]),
            10,
            marks=slow,
        ),
    ],
    ids=["NIW in part", "NIW", "Normal", "NIG", "Product"],
)
def test_hyperpriors_are_integrated_over(family, X, log2_points):
    assert error_of(X, family, enumerated(X, family, log2_points)) < 0.1


@slow
def test_blocks_that_are_left_out_are_averaged_over():
    X, prior = np.column_stack([REALS, REALS[::-1, 0] ** 2]), (0.2, 0.2, 1.5, 1.0)
    by_blocks = []
    for labels in mm.all_partitions(3):
        blocks = [np.flatnonzero(labels == k).tolist() for k in set(labels)]
        by_blocks.append(mm.exact_posterior(X, mm.BlockDiagonalNIW(*prior, blocks)).log_evidence)
    assert error_of(X, mm.BlockDiagonalNIW(*prior), special.logsumexp(by_blocks) - np.log(5)) < 0.1


@pytest.mark.parametrize("distance", [1.0, 4.0, 12.0])
def test_the_bridge_between_two_normals_knows_its_own_error(distance):
    """One is N(0, 1), and the other exp(3) N(distance, 1). Far apart, they hardly overlap."""
    x = np.random.default_rng(1).normal([[distance], [0]], size=(40, 8, 2, 100))
    found = [bridge._bridge(3 + distance * each - distance**2 / 2) for each in x]
    errors = np.array([(estimate - 3) / np.sqrt(variance) for estimate, variance in found])
    assert np.sqrt(np.mean(errors**2)) < 1.3
    assert distance > 10 or errors.std() > 0.7
