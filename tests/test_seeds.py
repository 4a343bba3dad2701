"""Seeds in the same state give the same draws, wherever a seed is taken."""

import numpy as np
import pytest

import mapmix as mm

X = np.random.default_rng(0).normal(size=(25, 2))
MODEL = mm.Mixture(mm.NormalInverseWishart(0, 0.5, 3, 0.3))
RUN = {"draws": 15, "tune": 5, "chains": 2}
pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")

CALLS = {
    "sample": lambda seed: mm.sample(X, MODEL, seed=seed, **RUN).log_joint,
    "cluster": lambda seed: mm.cluster(X, MODEL, seed=seed, **RUN).posterior.log_joint,
    "sample_more": lambda seed: mm.sample_more(posterior(), 9, seed=seed).log_joint,
    "simulate": lambda seed: mm.CRP(3).simulate(40, seed),
    "prior_predictive": lambda seed: mm.prior_predictive(MODEL, 5, seed=seed).X,
    "posterior_predictive": lambda seed: mm.posterior_predictive(posterior(), seed=seed).X,
    "summary": lambda seed: mm.cluster_summary(posterior(), draws=5, seed=seed).mean.mean,
    "estimator": lambda seed: (
        mm.BayesianClustering(MODEL, random_state=seed, **RUN).fit(X).posterior_.log_joint
    ),
    "em": lambda seed: mm.fit_block_mixture(X, 1, n_init=1, seed=seed).sample(3, seed)[0],
}


def posterior():
    return mm.sample(X, MODEL, seed=0, **RUN)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_seed_used_twice_repeats_the_draws(call):
    sequence = np.random.SeedSequence(5)
    for _ in range(2):
        np.testing.assert_array_equal(call(sequence), call(5))
    np.testing.assert_array_equal(call(np.random.RandomState(5)), call(np.random.RandomState(5)))
    rng, other = np.random.default_rng(5), np.random.default_rng(6)
    saved = rng.bit_generator.state
    first, second = call(rng), call(rng)
    assert not np.array_equal(first, second)
    for restored in (rng, other):
        restored.bit_generator.state = saved
        np.testing.assert_array_equal(call(restored), first)


@pytest.mark.parametrize("seed", [-1, 0.5, "one"])
def test_a_bad_seed_is_named(seed):
    with pytest.raises(ValueError, match="seed must be"):
        mm.sample(X, MODEL, seed=seed)
