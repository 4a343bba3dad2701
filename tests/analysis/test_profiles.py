"""Profiles against pandas and SciPy, and their intervals against the truth."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

import mapmix as mm
from mapmix.analysis.profiles.memberships import Memberships
from mapmix.analysis.profiles.variables import Variable

RNG = np.random.default_rng(0)
TRUTH = (np.arange(150) >= 90).astype(int)
X = pd.DataFrame(RNG.normal(size=(150, 2)) + 14 * TRUTH[:, None] * [1, 0], columns=["a", "b"])
OTHER = pd.DataFrame(
    {
        "money": np.exp(RNG.normal(3 + TRUTH, 1.2)),
        "debt": np.where(RNG.random(150) < 0.6, 0, RNG.lognormal(5, 1.5, 150)),
        "town": np.where(RNG.random(150) < 0.15 + 0.7 * TRUTH, "north", "south"),
        "name": [f"person {i}" for i in range(150)],
        "nothing": np.nan,
    }
)
OTHER.loc[::7, ["money", "town"]] = None
pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")


@pytest.fixture(scope="module")
def bayes():
    return mm.cluster(X, draws=40, chains=2, seed=1, progress=False, n_jobs=1)


@pytest.fixture(scope="module")
def em():
    return mm.fit_block_mixture(X, 2, covariance="EII")


@pytest.mark.parametrize("engine", ["bayes", "em"])
def test_sure_groups_have_their_own_means_medians_and_shares(engine, request):
    found = request.getfixturevalue(engine).profile(pd.concat([X, OTHER], axis=1), outliers=True)
    wide, by_group = found.wide(), pd.concat([X, OTHER], axis=1).groupby(TRUTH)
    np.testing.assert_allclose(wide.loc["a", ""], by_group.a.mean())
    np.testing.assert_allclose(wide.loc["money", ""], by_group.money.median())
    np.testing.assert_allclose(wide.loc["debt", "0"], (OTHER.debt == 0).groupby(TRUTH).mean())
    np.testing.assert_allclose(wide.loc["town"].T, by_group.town.value_counts(True).unstack())
    own, rest = (OTHER.money[k == TRUTH].dropna() for k in (1, 0))
    delta = 2 * stats.mannwhitneyu(own, rest).statistic / (len(own) * len(rest)) - 1
    np.testing.assert_allclose(found.wide("contrast").loc["money", ""], [-delta, delta])
    width = (found.wide("upper") - found.wide("lower")).loc["b", ""]
    np.testing.assert_allclose(width, 2 * 1.96 * by_group.b.sem(), rtol=0.2)
    assert found.left_out == ("name", "nothing")
    assert found.sizes.rows.tolist() == [90, 60]
    assert [trait.split(" (")[0] for trait in found.traits(1)] == ["higher a"]
    assert found.traits(1, used=False)[0].startswith("more often town = north")
    assert "money (median)" in repr(found)


def test_another_columns_difference_is_not_diluted_by_overlap():
    """Dealing rows by their probabilities alone would find under 60% of it."""
    rng = np.random.default_rng(1)
    truth = np.arange(3000) % 2
    fit = mm.fit_block_mixture(rng.normal(2.0 * truth), 2, covariance="EII")
    found = fit.profile({"y": rng.normal(1.0 * truth)})
    assert np.ptp(found.wide().loc["y", ""]) == pytest.approx(1, abs=0.13)
    width = (found.wide("upper") - found.wide("lower")).loc["y", ""]
    assert width.mean() > 1.1 * 2 * 1.96 / 1500**0.5  # the width if the labels were known


@pytest.mark.slow
def test_intervals_cover_where_groups_overlap():
    rng, hits = np.random.default_rng(2), []
    for _ in range(40):
        truth = (rng.random(300) < 0.35).astype(int)
        result = mm.cluster(
            rng.normal(3.5 * truth), n_clusters=2, draws=100, chains=2, seed=rng, progress=False
        )
        found = result.profile({"y": rng.normal(1.0 * truth)})
        lower, upper = (found.wide(end).to_numpy() for end in ("lower", "upper"))
        means = np.array([[0, 3.5], [0, 1]])
        hits.append((lower <= means) & (means <= upper))
    assert np.mean(hits) > 0.95 - 3 * (0.05 * 0.95 / 160) ** 0.5


def test_doubt_about_where_groups_meet_reaches_another_column():
    rng = np.random.default_rng(3)
    truth = (rng.random(300) < 0.35).astype(int)
    run = {"draws": 200, "chains": 2, "seed": 1, "progress": False}
    members = Memberships.of(mm.cluster(rng.normal(2.8 * truth), n_clusters=2, **run))
    unrelated = Variable.of("coin", pd.Series(rng.random(300) < 0.5), used=False)
    blind, heeding = members.draws(200, rng), members.draws_given(unrelated, 200, rng)
    assert np.sum(list(heeding), 1).std() == pytest.approx(np.sum(list(blind), 1).std(), rel=0.4)


def test_empty_rows_and_every_kind_of_other_column():
    rows = X.copy()
    rows.iloc[3] = np.nan
    fit = mm.BlockGaussianMixture(2, covariance="EII").fit(rows)
    other = pd.DataFrame(
        {
            "when": pd.to_datetime(np.where(TRUTH, "2020-01-01", "2010-01-01"))
            + pd.to_timedelta(np.arange(150), "D"),
            "flag": TRUTH == 1,
            "grade": pd.Categorical(np.where(TRUTH, "high", "low"), ["low", "high"]),
            "count": pd.array([None, *range(149)], "Int64"),
            "shop": [f"s{i % 30}" for i in range(150)],
            "only": np.where(TRUTH, np.arange(150), np.nan),
        }
    )
    found = fit.profile(other)
    wide = found.wide()
    assert found.sizes.rows.sum() == 149
    assert wide.loc["when", ""].astype(int).tolist() == [2010, 2020]
    assert wide.loc["flag", "True"].tolist() == [0, 1]
    assert wide.loc["grade"].index.tolist() == ["low", "high"]
    np.testing.assert_allclose(wide.loc["shop"].sum(), 1)
    assert wide.loc["only", ""].isna().tolist() == [True, False]
    with pytest.raises(ValueError, match="149 rows, but 150 were fitted"):
        fit.profile(other[1:])


def test_the_most_telling_columns_are_kept(em):
    assert em.profile(OTHER, most=1).table.column.unique().tolist() == ["a", "town"]


def test_the_plot_draws_each_groups_line(em):
    found = em.profile(OTHER)
    numbers, shares = mm.plots.profile(found)
    assert [x.get_text() for x in shares.get_yticklabels()] == ["debt = 0", "town = south"]
    np.testing.assert_allclose(shares.lines[0].get_xdata()[1], found.wide()[0]["town", "south"])
    expected = (X.a[TRUTH == 0].mean() - X.a.mean()) / X.a.std(ddof=0)
    assert numbers.lines[1].get_xdata()[0] == pytest.approx(expected)
    plt.close("all")


def test_cuts_are_tabulated_without_a_new_fit(bayes):
    table = mm.cut_statistics(bayes, [1, 2, 3, 149])
    assert table.probability.idxmax() == 2
    assert table.smallest_class[2] == 0.4
    shares = bayes.cut(3).probabilities
    assert table.entropy[3] == pytest.approx(1 - stats.entropy(shares, base=3, axis=1).mean())


def test_fixed_numbers_have_the_enumerated_evidence_and_loo():
    x, family = np.array([-3.1, -2.7, -2.2, 0.3, 2.4, 2.9, 3.3]), mm.Normal(0, 9, 0.5)
    run = {"seed": 1, "progress": False, "n_jobs": 1}
    table = mm.posterior_statistics(mm.sample(x, family, draws=8, **run), [1, 3], draws=400, **run)
    for count, line in table.iterrows():
        model = mm.Mixture(family, mm.FiniteDirichlet(count, 4))
        whole = mm.exact_posterior(x, model).log_evidence
        parts = [mm.exact_posterior(np.delete(x, i), model).log_evidence for i in range(len(x))]
        assert line.log_evidence == pytest.approx(whole, abs=4 * line.evidence_error + 1e-9)
        assert line.elpd_loo == pytest.approx(np.sum(whole - np.array(parts)), abs=0.5)
    assert table.probability[3] > 0.99


def test_one_wild_value_does_not_make_a_mean():
    rows = X.copy()
    rows.loc[0, "b"] = 999
    found = mm.fit_block_mixture(rows, 2, covariance="EII", noise=True).profile()
    np.testing.assert_allclose(
        found.wide().loc["b", ""], X.b[1:].groupby(TRUTH[1:]).mean(), atol=0.05
    )
    assert found.sizes.rows.sum() == 150


def test_counts_are_copies():
    counts = np.random.default_rng(3).integers(1, 9, 150)
    copied = X.loc[X.index.repeat(counts)]
    fits = (mm.fit_block_mixture(X, 2, counts=counts), mm.fit_block_mixture(copied, 2))
    first, second = (fit.profile(outliers=True) for fit in fits)
    np.testing.assert_allclose(first.wide(), second.wide())
    np.testing.assert_allclose(first.sizes.share, second.sizes.share)
    np.testing.assert_allclose(first.wide("upper"), second.wide("upper"), atol=0.03)


def test_the_journals_table_agrees_with_scikit_learn():
    table = mm.fit_statistics(X, [1, 2], covariance="VVV", blocks="single")
    for count, line in table.iterrows():
        peer = GaussianMixture(count, reg_covar=0, random_state=0).fit(X)
        assert pytest.approx((peer.aic(X), peer.bic(X))) == (line.AIC, line.BIC)
        assert line.adjusted_BIC == pytest.approx(
            line.BIC + line.n_parameters * np.log(152 / 24 / 150)
        )
    assert (table.smallest_class[2], table.entropy[2]) == pytest.approx((0.4, 1))


def _two_lumps():
    side = np.arange(60) % 2
    X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=60) + 12 * side})
    return X, side, mm.fit_block_mixture(X, 2, seed=0)


def test_a_reordered_frame_is_refused_and_a_rescaled_one_is_not():
    X, side, fit = _two_lumps()
    with pytest.raises(ValueError, match="not in the order that was fitted"):
        fit.profile(X.assign(side=side).sort_values("a"))
    assert fit.profile((2 * X).assign(side=side)).table.column.unique().tolist() == ["a", "side"]


def test_bins_and_truths_keep_their_names_and_durations_are_in_days():
    _, side, fit = _two_lumps()
    frame = {
        "bin": pd.cut(side, [-1, 0, 1]),
        "truth": pd.Categorical(side == 1),
        "stay": pd.to_timedelta(np.arange(60) + 0.5, unit="D"),
    }
    found = fit.profile(pd.DataFrame(frame)).wide()
    assert found.loc["bin"].index.tolist() == ["(-1, 0]", "(0, 1]"]
    assert found.loc["truth"].index.tolist() == ["False", "True"]
    assert sorted(found.loc["stay"].iloc[0]) == pytest.approx([29.5, 30.5])
