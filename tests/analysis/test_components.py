"""The posterior of an MFM's number of components, against Bayes' rule over finite mixtures."""

import numpy as np
import pytest
from normal_priors import ROWS, components
from scipy import special, stats

import mapmix as mm

FAMILY = components(2)["NIW"]


def by_bayes_rule(prior_pmf, gamma):
    finite = (mm.Mixture(FAMILY, mm.FiniteDirichlet(m + 1, gamma)) for m in range(len(prior_pmf)))
    joint = prior_pmf * special.softmax([mm.exact_posterior(ROWS, f).log_evidence for f in finite])
    return joint / joint.sum()


@pytest.mark.parametrize(
    ("prior", "prior_pmf"),
    [
        (mm.MFM(0.7, mean_m=2), stats.geom(0.5).pmf(np.arange(1, 45))),
        (mm.MFM(2.0, m_weights=(1, 0, 2, 1)), np.array([1, 0, 2, 1])),
    ],
)
def test_components_match_enumeration(prior, prior_pmf):
    model, expected = mm.Mixture(FAMILY, prior), by_bayes_rule(prior_pmf, prior.gamma)
    drawn = mm.sample(ROWS, model, draws=10_000, seed=1, n_jobs=1)
    for result, tolerance in ((mm.exact_posterior(ROWS, model), 1e-9), (drawn, 0.015)):
        found = mm.n_components_posterior(result).reindex(range(1, len(expected) + 1), fill_value=0)
        np.testing.assert_allclose(found, expected, atol=tolerance)


def test_other_priors_are_refused():
    with pytest.raises(ValueError, match=r"only mm\.MFM"):
        mm.n_components_posterior(mm.exact_posterior(ROWS, mm.Mixture(FAMILY, mm.CRP())))
