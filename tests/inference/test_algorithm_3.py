"""The plain sampler against enumeration, and the compiled one against the plain."""

import numpy as np
import pytest
from enumeration import assert_reaches_posterior
from families import CASES, REALS
from normal_priors import PRIORS
from scipy import stats
from scipy.special import softmax

import mapmix as mm
from mapmix.inference.algorithm_3 import seating_chances


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
@pytest.mark.parametrize("family", CASES)
def test_a_row_is_seated_by_its_exact_conditional(family, prior):
    X, model = CASES[family].X, mm.Mixture(CASES[family].family, prior)
    for others in ([0, 0, 0, 0, 0], [0, 1, 1, 0, 1], [0, 1, 2, 1, 1]):
        joints = [model.log_joint(X, [*others, seat]) for seat in range(max(others) + 2)]
        chances = seating_chances(X[-1], X[:-1], np.array(others), model)
        np.testing.assert_allclose(chances, softmax(joints), atol=1e-10)


def test_draws_reach_the_exact_posterior():
    model = mm.Mixture(CASES["Normal"].family, mm.PitmanYor(1, 0.3))
    assert_reaches_posterior(mm.algorithm_3(REALS[:4], model, 2000, seed=0), REALS[:4], model)


@pytest.mark.parametrize(
    ("family", "prior"),
    [
        ("Poisson", mm.PitmanYor(4, 0.3)),
        pytest.param("NIW", mm.CRP(mm.Gamma(4, 1)), marks=pytest.mark.slow),
        pytest.param("Product", mm.MFM(), marks=pytest.mark.slow),
    ],
    ids=repr,
)
def test_the_compiled_sampler_agrees_on_too_many_rows_to_enumerate(family, prior):
    X, model = np.tile(CASES[family].X, (3, 1)), mm.Mixture(CASES[family].family, prior)
    plain = mm.algorithm_3(X, model, 650, seed=0)[50:]
    compiled = mm.sample(X, model, draws=6000, chains=1, seed=0).labels[0]

    def batch_means(draws):
        """Of K, the number of rows in the first row's cluster, and the number of pairs together."""
        mates = (draws[:, :, None] == draws[:, None]).sum(axis=2)
        summaries = np.column_stack([draws.max(axis=1), mates[:, 0], mates.sum(axis=1)])
        return summaries.reshape(20, -1, 3).mean(axis=1)

    test = stats.ttest_ind(batch_means(plain), batch_means(compiled), equal_var=False)
    assert test.pvalue.min() > 1e-4


def test_one_row_has_one_partition():
    assert mm.algorithm_3([1.0], mm.Normal(0, 1, 1), 2).tolist() == [[0], [0]]


def test_what_it_cannot_do_is_refused():
    with pytest.raises(ValueError, match="no value for"):
        mm.algorithm_3(REALS, mm.Normal())
    with pytest.raises(ValueError, match="missing value"):
        mm.algorithm_3([1, np.nan], mm.Normal(0, 1, 1))
