"""Prediction, simulation, cluster summaries and LOO, against enumeration and closed forms."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from enumeration import all_partitions, exact_posterior, log_joints
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import mapmix as mm
from mapmix.analysis.predictive import seating

EIGHT = np.array([-2.1, -1.7, -0.4, 0.1, 0.6, 1.9, 2.4, 4.0])[:, None]
WISHART = mm.NormalInverseWishart(mu0=0, kappa0=0.1, nu0=2, sigma0=0.5)
PRIORS = [
    mm.CRP(1.5),
    mm.CRP(mm.Gamma(2, 1)),
    mm.PitmanYor(0.5, 0.4),
    mm.FiniteDirichlet(3, 0.7),
    mm.MFM(mean_m=4),
]
OTHER_FAMILIES = [
    pytest.param(family, marks=pytest.mark.slow)
    for family in (
        mm.Normal(mu0=0, psi0=4, sigma0=0.5),
        mm.NormalInverseGamma(mu0=0, psi0=4, sigma0=0.5, beta0=2),
    )
]


def holding(X, model, draws):
    """A posterior whose draws are the given partitions."""
    post = mm.sample(X, model, draws=1, tune=0, chains=1, start=draws[0], seed=0, progress=False)
    labels = np.array(draws)[None]
    return replace(post, labels=labels, n_clusters=labels.max(axis=2) + 1, latent={})


def exactly_sampled(X, model, size):
    """Systematic sampling: each partition's count is within one of its expectation."""
    picks = np.searchsorted(np.cumsum(exact_posterior(X, model)), (np.arange(size) + 0.5) / size)
    return holding(X, model, all_partitions(len(X))[picks])


def log_evidence(X, model):
    return special.logsumexp(log_joints(X, model))


@cache
def two_groups():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal([0, 50], [1, 5], (60, 2)), rng.normal([9, 10], [1, 5], (40, 2))])
    frame = pd.DataFrame(rows, columns=["length", "<b>"])
    family = mm.NormalInverseWishart(mu0=[4, 30], kappa0=0.05, nu0=5, sigma0=[1, 25])
    return frame, mm.sample(frame, family, draws=100, chains=2, seed=1, progress=False)


@pytest.mark.slow
def test_sampled_summaries_agree_with_enumeration_at_eight_rows():
    model = mm.Mixture(WISHART)
    post = mm.sample(EIGHT, model, draws=10_000, seed=2, progress=False)
    partitions, exact = all_partitions(8), exact_posterior(EIGHT, model)
    pairs = (partitions[:, :, None] == partitions[:, None, :]).astype(float)
    # A probability from 20,000 effective draws has a standard error of at most 0.0035.
    np.testing.assert_allclose(mm.similarity(post), np.tensordot(exact, pairs, 1), atol=0.014)
    binder = np.abs(pairs - np.tensordot(exact, pairs, 1)).mean(axis=(1, 2))
    np.testing.assert_array_equal(
        mm.point_estimate(post, "binder").labels, partitions[binder.argmin()]
    )
    vi = np.log2(pairs.sum(axis=2)).sum(axis=1)
    for row in pairs.transpose(1, 0, 2):
        vi -= 2 * np.log2(row @ row.T) @ exact
    np.testing.assert_array_equal(mm.point_estimate(post).labels, partitions[vi.argmin()])
    for x in (-3.0, 0.3, 7.0):
        ratio = log_evidence(np.vstack([EIGHT, [x]]), model) - log_evidence(EIGHT, model)
        assert mm.predictive_density(post, [x]).log_density[0] == pytest.approx(ratio, abs=0.01)


@pytest.mark.parametrize("family", [WISHART, *OTHER_FAMILIES])
@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_terms_are_ratios_of_joint_densities(family, prior):
    model, labels = mm.Mixture(family, prior), np.array([0, 0, 1, 1, 1, 1, 1, 2])
    post = holding(EIGHT, model, [labels])

    def log_terms(rows, others, x):
        joined = [model.log_joint([*rows, x], [*others, k]) for k in [*np.unique(others), 9]]
        return np.array(joined) - model.log_joint(rows, others)

    terms = log_terms(EIGHT, labels, [3.0])
    found = mm.predictive_density(post, [3.0], level=None)
    assert found.log_density[0] == pytest.approx(special.logsumexp(terms))
    assert mm.cluster_probabilities(post, [3.0], labels)[0] == pytest.approx(special.softmax(terms))
    left_out = [log_terms(np.delete(EIGHT, i, 0), np.delete(labels, i), EIGHT[i]) for i in range(8)]
    assert mm.log_likelihood(post)[0, 0] == pytest.approx([special.logsumexp(t) for t in left_out])


def test_a_new_row_is_evidence_about_the_partition():
    model, X = mm.Mixture(WISHART), EIGHT[:5]
    post, extended = exactly_sampled(X, model, 2000), np.vstack([X, [2.0]])
    ratio = log_evidence(extended, model) - log_evidence(X, model)
    found = mm.predictive_density(post, [2.0], level=None)
    assert found.log_density[0] == pytest.approx(ratio, abs=0.005)
    partitions = all_partitions(6)
    alone = exact_posterior(extended, model) @ (partitions[:, 5] > partitions[:, :5].max(axis=1))
    assert mm.cluster_probabilities(post, [2.0])[0, -1] == pytest.approx(alone, abs=0.003)


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_density_integrates_to_one(prior):
    post = holding(EIGHT, mm.Mixture(WISHART, prior), [[0] * 8, [0, 0, 1, 1, 1, 1, 1, 2]])
    u = np.linspace(-8, 8, 801)
    density = mm.predictive_density(post, np.sinh(u), level=None).density
    assert integrate.trapezoid(density * np.cosh(u), u) == pytest.approx(1, abs=1e-8)


@pytest.mark.slow
def test_band_of_one_cluster_is_that_of_a_normal_density():
    post = holding(EIGHT, mm.Mixture(WISHART, mm.FiniteDirichlet(1)), [[0] * 8])
    found = mm.predictive_density(post, [2.5], level=0.8, draws=1000)
    means, variances = conjugate_draws(EIGHT[:, 0])
    heights = stats.norm.pdf(2.5, means, np.sqrt(variances))
    shares = [np.mean(heights < end[0]) for end in (found.lower, found.upper)]
    assert shares == pytest.approx([0.1, 0.9], abs=4 * np.sqrt(0.09 / 1000))


def conjugate_draws(x):
    """The normal-inverse-gamma posterior that WISHART is in one dimension."""
    kappa, rng = 0.1 + len(x), np.random.default_rng(0)
    scale = 1 + len(x) * x.var() + 0.1 * len(x) / kappa * x.mean() ** 2
    variances = scale / rng.chisquare(4 + len(x), 200_000)
    return rng.normal(x.sum() / kappa, np.sqrt(variances / kappa)), variances


@pytest.mark.slow
def test_missing_cells_are_integrated_out():
    frame, post = two_groups()
    y = np.linspace(-200, 260, 461)
    line = mm.predictive_density(post, np.column_stack([np.full_like(y, 0.5), y]), level=None)
    found = mm.predictive_density(post, [[0.5, np.nan], [np.nan, np.nan]])
    error = (found.upper[0] - found.lower[0]) / 4 / np.sqrt(500)
    assert found.density[0] == pytest.approx(integrate.trapezoid(line.density, y), abs=4 * error)
    assert found.density[1] == pytest.approx(1)
    rows = [[0, np.nan], [np.nan, 10], [9, 10], [1e4, 1e4], [np.nan, np.nan]]
    expected = [[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 0, 1], [0.6, 0.4, 0]]
    found = mm.cluster_probabilities(post, rows, frame["length"] > 4.5, draws=200)
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_new_rows_are_read_by_column_name():
    frame, post = two_groups()
    expected = mm.predictive_density(post, frame.to_numpy(), level=None).log_density
    shuffled = frame.assign(note="text")[["note", "<b>", "length"]][:7]
    found = mm.predictive_density(post, shuffled, level=None).log_density
    np.testing.assert_allclose(found, expected[:7])


@pytest.mark.parametrize("prior", PRIORS, ids=repr)
def test_further_rows_follow_the_partition_prior(prior):
    rng, size = np.random.default_rng(3), 2000
    continuations = all_partitions(6)[(all_partitions(6)[:, :3] == [0, 0, 1]).all(axis=1)]
    exact = special.softmax([prior.log_probability(each) for each in continuations])
    seated = np.array([seating.seat_more(prior, np.array([2, 1]), 3, rng) for _ in range(size)])
    counts = (seated[:, None] == continuations[:, 3:]).all(axis=2).sum(axis=0)
    assert counts[exact > 0].sum() == size
    assert stats.chisquare(counts[exact > 0], size * exact[exact > 0]).pvalue > 1e-4
    weights = np.array([seating.draw_weights(prior, np.array([2, 1]), rng) for _ in range(size)])
    next_row = np.bincount(continuations[:, 3], exact)[:2]
    assert weights[:, :2].mean(axis=0) == pytest.approx(next_row, abs=4 * 0.25 / np.sqrt(size))


@pytest.mark.slow
def test_simulated_rows_follow_the_predictive_densities():
    post = holding(EIGHT, mm.Mixture(WISHART, mm.CRP(3)), [[0] * 8, [0, 0, 1, 1, 1, 1, 1, 2]])
    grid = np.sinh(np.linspace(-6, 6, 2001))
    density = mm.predictive_density(post, grid, level=None).density
    cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
    rows = mm.posterior_predictive(post, 4, tables=800, seed=4).X[:, -1, 0]
    assert stats.kstest(rows, lambda x: np.interp(x, grid, cdf)).pvalue > 1e-3
    simulated = mm.prior_predictive(post.model, 2, tables=800, seed=5)
    student = stats.t(df=4, scale=np.sqrt(11 / 4))
    assert stats.kstest(simulated.X[:, 1, 0], student.cdf).pvalue > 1e-3
    assert stats.binomtest(int(simulated.labels.sum()), 800, 3 / 4).pvalue > 1e-3


def test_cluster_intervals_are_the_conjugate_ones():
    labels = np.array([0, 0, 0, 0, 0, 1, 1, 1])
    summary = mm.cluster_summary(
        holding(EIGHT, WISHART, [labels]), 7 - labels, level=0.8, draws=900
    )
    assert summary.clusters == (6, 7)
    np.testing.assert_array_equal([summary.n_rows, summary.size.lower], [[3, 5], [3, 5]])
    for cluster, rows in enumerate([EIGHT[5:, 0], EIGHT[:5, 0]]):
        intervals = (summary.mean, summary.covariance)
        for found, exact in zip(intervals, conjugate_draws(rows), strict=True):
            shares = [np.mean(exact < end[cluster].item()) for end in (found.lower, found.upper)]
            assert shares == pytest.approx([0.1, 0.9], abs=4 * np.sqrt(0.09 / 900))
            assert found.mean[cluster].item() == pytest.approx(
                exact.mean(), abs=exact.std() * 4 / 30
            )


def test_clusters_that_a_draw_splits_or_absorbs():
    frame, post = two_groups()
    split = holding(frame, post.model, [np.repeat([0, 1], [60, 40])])
    whole = mm.cluster_summary(split, np.zeros(100), draws=100)
    np.testing.assert_allclose(whole.mean.mean[0], frame.mean(), rtol=0.02)
    np.testing.assert_allclose(whole.covariance.mean[0], frame.cov(), rtol=0.04)
    finer = mm.cluster_summary(split, np.repeat([0, 1, 2], [60, 35, 5]), draws=100)
    np.testing.assert_array_equal([finer.presence, finer.size.mean], [[1, 1, 0], [60, 40, 0]])
    assert (finer.mean.lower[2] < frame[95:].mean()).all()
    assert (finer.mean.upper[2] > frame[95:].mean()).all()


def test_cluster_summary_keeps_the_columns_names():
    summary = mm.cluster_summary(two_groups()[1], draws=20)
    table = summary.to_frame()
    assert (
        table.loc[(1, "covariance", "length", "<b>"), "upper"] == summary.covariance.upper[1, 0, 1]
    )
    assert "mean of <b>" in repr(summary)
    assert "mean of &lt;b&gt;" in summary._repr_html_()


@given(scale=st.floats(1e-6, 1e6), shift=st.floats(-1e3, 1e3))
@settings(derandomize=True, deadline=None, max_examples=15)
@pytest.mark.slow
def test_densities_are_in_the_units_of_the_data(scale, shift):
    draws, x = [[0, 0, 1, 1, 1, 1, 1, 2]], np.array([-1.0, 5.0])
    family = replace(WISHART, mu0=shift * scale, sigma0=0.5 * scale**2)
    moved = holding((EIGHT + shift) * scale, family, draws)
    found = mm.predictive_density(moved, (x + shift) * scale, draws=5)
    expected = mm.predictive_density(holding(EIGHT, WISHART, draws), x, draws=5)
    np.testing.assert_allclose(found.density * scale, expected.density, rtol=1e-8)
    np.testing.assert_allclose(found.upper * scale, expected.upper, rtol=1e-8)


def pointwise_loo(post):
    import arviz as az

    result = az.loo(mm.to_arviz(post), pointwise=True)
    return np.asarray(result.loo_i if hasattr(result, "loo_i") else result.elpd_i)


@pytest.mark.parametrize("prior", [PRIORS[0], PRIORS[4]], ids=repr)
def test_loo_agrees_with_exact_refits(prior):
    model, X = mm.Mixture(WISHART, prior), EIGHT[1:]
    refits = [log_evidence(X, model) - log_evidence(np.delete(X, i, 0), model) for i in range(7)]
    post = mm.sample(X, model, draws=1000, seed=6, progress=False)
    # Each term is the log of a mean of 4,000 ratios, nearly independent, with a CV below 0.6.
    np.testing.assert_allclose(pointwise_loo(post), refits, atol=4 * 0.6 / np.sqrt(3000))


@pytest.mark.slow
def test_compare_puts_the_right_prior_first():
    import arviz as az

    frame, post = two_groups()
    rivals = {
        "tight": mm.Mixture(replace(post.model.component, nu0=500, sigma0=[0.05, 1])),
        "single": replace(post.model, partition_prior=mm.FiniteDirichlet(1)),
        "right": post.model,
    }
    fits = {
        name: mm.to_arviz(mm.sample(frame, model, draws=300, chains=1, seed=7, progress=False))
        for name, model in rivals.items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a wrong model has influential rows, and ArviZ says so
        assert az.compare(fits).index[0] == "right"


@pytest.mark.filterwarnings("error:.*Pareto")
@pytest.mark.parametrize("n_rows", [1, 8])
def test_loo_of_a_posterior_that_never_moves(n_rows):
    model = mm.Mixture(WISHART, mm.FiniteDirichlet(1))
    post = mm.sample(EIGHT[:n_rows], model, draws=100, seed=8, progress=False)
    np.testing.assert_allclose(pointwise_loo(post), mm.log_likelihood(post)[0, 0], rtol=1e-8)


def test_thinned_labels_keep_their_draw_numbers():
    post = mm.sample(EIGHT, WISHART, draws=800, label_budget=8 * 800, seed=9, progress=False)
    values = mm.to_arviz(post).log_likelihood["X"]
    assert post.thin > 1
    np.testing.assert_array_equal(values.draw, np.arange(0, 800, post.thin))
    assert np.isfinite(pointwise_loo(post)).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda post: mm.predictive_density(post.labels, [[0, 0]]), "result of mm.sample"),
        (lambda post: mm.predictive_density(post, [0, 0]), "single row"),
        (lambda post: mm.predictive_density(post, [[0, np.inf]]), "infinity"),
        (lambda post: mm.predictive_density(post, [[0, 0]], level=0), "level"),
        (lambda post: mm.cluster_probabilities(post, pd.DataFrame({"a": [0], "b": 0})), "lacks"),
        (lambda post: mm.cluster_summary(post, draws=0), "draws"),
        (lambda post: mm.posterior_predictive(post, 0), "n_rows"),
        (lambda post: mm.prior_predictive(mm.Mixture(), 5), "no value for"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(two_groups()[1])


COUNTS = pd.DataFrame(
    {
        "visits": [0, 1, 0, 2, 9, 12, 7, 8],
        "colour": ["red", "red", "blue", "red", "green", "green", "blue", "green"],
    }
)
MIXED = mm.Product(
    {"visits": mm.PoissonGamma(shape=2, rate=0.5), "colour": mm.CategoricalDirichlet(alpha=1)}
)


@pytest.mark.slow
def test_counts_and_categories_need_no_special_case():
    import matplotlib.pyplot as plt

    from mapmix.analysis import plots

    labels = np.repeat([0, 1], 4)
    post = holding(COUNTS, MIXED, [labels])
    support = pd.MultiIndex.from_product([["blue", "green", "red"], range(120)])
    rows = support.to_frame(name=["colour", "visits"])
    joint = mm.predictive_density(post, rows, level=None).density.reshape(3, -1)
    assert joint.sum() == pytest.approx(1)
    red = mm.predictive_density(post, [[np.nan, "red"]])
    assert red.density[0] == pytest.approx(joint[2].sum(), abs=4 * 0.15 / np.sqrt(500))
    summary = mm.cluster_summary(post, labels)
    table = summary.to_frame()["mean"].sort_index()
    assert table[0, "share", "colour", "red"] == pytest.approx(4 / 7, abs=4 * 0.18 / np.sqrt(500))
    assert table[1, "mean", "visits", ""] == pytest.approx(38 / 4.5, abs=4 * 1.4 / np.sqrt(500))
    assert "green: 0.5" in repr(summary)
    for made in (
        mm.posterior_predictive(post, 99, seed=1),
        mm.prior_predictive(post.model, 99, seed=1),
    ):
        assert set(made.to_frame().iloc[:, 1]) == {"blue", "green", "red"}
    ax = plots.density(post, "colour", ax=plt.Figure().subplots())
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["blue", "green", "red"]
    assert ax.lines[0].get_ydata().sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="row 0, column 'visits'"):
        mm.predictive_density(post, [[0.5, "red"]])


@pytest.mark.slow
def test_missing_training_cells_are_averaged_over():
    model = mm.Mixture(mm.PoissonGamma(shape=2, rate=0.5))
    X = np.array([[0, 1], [1, 0], [9, 8], [7, 12], [4, np.nan]])

    def evidence(rows):
        if not np.isnan(rows).any():
            return log_evidence(rows, model)
        return special.logsumexp(
            [log_evidence(np.nan_to_num(rows, nan=v), model) for v in range(50)]
        )

    post = mm.sample(X, model, draws=1500, seed=10, progress=False)
    found = mm.predictive_density(post, [[4, 1], [4, 10]], level=None).log_density
    exact = [evidence(np.vstack([X, row])) - evidence(X) for row in ([4, 1], [4, 10])]
    # Each is the log of a mean of ratios with a CV of about 1, from some 3,000 effective draws.
    np.testing.assert_allclose(found, exact, atol=4 / np.sqrt(3000))
    refits = [evidence(X) - evidence(np.delete(X, i, 0)) for i in range(5)]
    np.testing.assert_allclose(pointwise_loo(post), refits, atol=4 / np.sqrt(3000))
