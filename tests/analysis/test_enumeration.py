"""The list of all partitions, and the exact posterior that other tests rely on."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import mapmix as mm

X = np.array([[0, 1], [1, 1], [5, 0], [7, 2], [3, 3]], dtype=float)
WISHART = mm.NormalInverseWishart(mu0=2, kappa0=0.1, nu0=2, sigma0=1)


@pytest.mark.parametrize(("n_rows", "bell"), [(1, 1), (2, 2), (5, 52), (8, 4140), (11, 678_570)])
def test_each_partition_is_listed_once(n_rows, bell):
    partitions = mm.all_partitions(n_rows)
    assert partitions.shape == (bell, n_rows)
    assert (np.diff(partitions @ n_rows ** np.arange(n_rows)[::-1]) > 0).all()
    assert (np.diff(np.maximum.accumulate(partitions, axis=1), prepend=-1) <= 1).all()


@pytest.mark.parametrize("prior", [mm.CRP(2), mm.PitmanYor(), mm.FiniteDirichlet(2), mm.MFM()])
@pytest.mark.parametrize("family", [WISHART, mm.PoissonGamma(shape=2, rate=0.5)])
def test_scores_are_those_of_the_model(family, prior):
    model = mm.Mixture(family, prior)
    exact = mm.exact_posterior(X, model)
    scores = [model.log_joint(X, labels) for labels in exact.partitions]
    np.testing.assert_allclose(exact.log_joint, scores, rtol=1e-12)
    assert exact.log_evidence == pytest.approx(special.logsumexp(scores))
    assert exact.best.log_joint == pytest.approx(max(scores))


def test_identical_clusters_leave_the_prior():
    exact = mm.exact_posterior(X, mm.Mixture(mm.Normal(mu0=0, psi0=1e-14, sigma0=1), mm.CRP(2)))
    np.testing.assert_allclose(exact.n_clusters_posterior(), mm.CRP(2).n_clusters_pmf(5)[1:])
    np.testing.assert_allclose(exact.similarity(), np.where(np.eye(5), 1, 1 / 3))


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.lists(st.integers(-3, 9), min_size=5, max_size=5), min_size=1, max_size=6))
def test_frequencies_ignore_the_names_of_clusters(draws):
    exact = mm.exact_posterior(X, WISHART)
    same = [
        [np.array_equal(np.equal.outer(a, a), np.equal.outer(b, b)) for b in draws]
        for a in exact.partitions
    ]
    np.testing.assert_allclose(exact.frequencies(draws), np.mean(same, axis=1))


def test_what_is_left_out_is_learned():
    assert mm.exact_posterior(X, seed=1).model == mm.learn(X, seed=1)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="up to 11 rows, not 272"):
        mm.exact_posterior(mm.datasets.load("faithful"))
    with pytest.raises(ValueError, match="n_rows"):
        mm.all_partitions(0)
    with pytest.raises(ValueError, match="the draws have 2 rows"):
        mm.exact_posterior(X, WISHART).frequencies([[0, 1]])
