import numpy as np
import pytest
from enumeration import all_partitions, largest_error
from scipy import integrate, special

import mapmix as mm

PRIORS = [
    mm.CRP(0.7),
    mm.CRP(mm.Gamma(2, 1)),
    mm.CRP(mm.Gamma(0.05, 0.01)),
    mm.PitmanYor(0.5, 0.3),
    mm.PitmanYor(-0.2, 0.6),
    mm.FiniteDirichlet(3, 0.8),
    mm.MFM(),
    mm.MFM(0.5, m_weights=[0, 1, 1, 2]),
]


def probabilities(prior, n_rows):
    return np.exp([prior.log_probability(labels) for labels in all_partitions(n_rows)])


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("n_rows", [1, 2, 5])
def test_probabilities_sum_to_one_and_give_the_prior_on_k(prior, n_rows):
    each = probabilities(prior, n_rows)
    assert each.sum() == pytest.approx(1, abs=1e-10)
    by_k = np.bincount(all_partitions(n_rows).max(axis=1) + 1, each)
    np.testing.assert_allclose(prior.n_clusters_pmf(n_rows), by_k, atol=1e-12)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_simulation_follows_the_probabilities(prior):
    rng = np.random.default_rng(0)
    draws = np.array([prior.simulate(5, rng) for _ in range(6000)])
    assert largest_error(draws, probabilities(prior, 5)) < 1


def test_expected_k_for_many_rows():
    n = 20_000
    assert mm.CRP(3).expected_n_clusters(n) == pytest.approx((3 / (3 + np.arange(n))).sum())
    # Pitman (2006), exercise 3.2.3.
    growth = np.exp(special.gammaln([2.3 + n, 3]).sum() - special.gammaln([2 + n, 2.3]).sum())
    assert mm.PitmanYor(2, 0.3).expected_n_clusters(n) == pytest.approx((growth - 2) / 0.3)
    assert mm.FiniteDirichlet(5).expected_n_clusters(n) == pytest.approx(5 * n / (n + 4))
    assert mm.MFM().n_clusters_pmf(n).sum() == pytest.approx(1)


@pytest.mark.parametrize(("n_rows", "k"), [(50, 1), (5000, 12), (100_000, 300)])
def test_alpha_is_integrated_out(n_rows, k):
    found = mm.CRP(mm.Gamma(2, 0.5)).log_v(n_rows, np.array([k]))[0]

    def integrand(alpha):
        log_v = k * np.log(alpha) + special.gammaln(alpha) - special.gammaln(alpha + n_rows)
        return np.exp(log_v - found) * 0.25 * alpha * np.exp(-alpha / 2)

    assert integrate.quad(integrand, 0, 200, points=[0.5, 2, 35])[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: mm.CRP(0), "alpha"),
        (lambda: mm.CRP(None), "alpha"),
        (lambda: mm.Gamma(1, -1), "rate"),
        (lambda: mm.PitmanYor(1, 1), "discount"),
        (lambda: mm.PitmanYor(-0.5, 0.2), "alpha"),
        (lambda: mm.FiniteDirichlet(2.5), "m must"),
        (lambda: mm.MFM(mean_m=1), "mean_m"),
        (lambda: mm.MFM(m_weights=[0, 0]), "m_weights"),
    ],
)
def test_errors_name_the_argument(make, named):
    with pytest.raises(ValueError, match=named):
        make()
