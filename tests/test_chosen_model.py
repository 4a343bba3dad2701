"""mm.cluster with no family named, from a user's frame to answers in the user's units."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import mapmix as mm
from mapmix.cli.app import app

QUICK = {"draws": 60, "chains": 2, "seed": 1, "n_jobs": 1, "progress": False}


def customers(n_rows=240, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n_rows)
    frame = pd.DataFrame(
        {
            "name": [f"customer {i}" for i in range(n_rows)],
            "age": rng.normal(30 + 30 * group, 4),
            "spend": rng.lognormal(3 + 3 * group, 0.6),
            "debt": rng.lognormal(6, 1, n_rows) * (rng.random(n_rows) < 0.5),
            "rating": 1 + rng.binomial(4, 0.3 + 0.4 * group),
            "region": rng.choice(["north", "south", "east"], n_rows),
        }
    )
    frame.loc[:4, "spend"] = np.nan
    return frame, group


FRAME, GROUP = customers()


@pytest.fixture(scope="module")
def result():
    return mm.cluster(FRAME, **QUICK)


def only(**cells):
    return pd.DataFrame(cells).reindex(columns=FRAME.columns)


def test_a_mixed_frame_needs_no_model_and_says_what_was_chosen(result):
    assert adjusted_rand_score(GROUP, result.labels) == 1
    kinds = ["free text", "measurement", "amount", "pile", "ordinal", "category"]
    assert list(result.kinds.values()) == kinds
    assert "amount (log scale): spend" in repr(result)
    np.testing.assert_array_equal(result.predict(FRAME.iloc[:, :0:-1]), result.labels)


def test_densities_are_in_the_users_units(result):
    def density(**cells):
        return mm.predictive_density(result, only(**cells), level=None, draws=10).density

    grid = np.geomspace(1e-2, 1e6, 300)
    assert integrate.simpson(density(spend=grid), x=grid) == pytest.approx(1, abs=0.01)
    at_zero = density(debt=[0.0])[0]
    assert at_zero == pytest.approx((FRAME["debt"] == 0).mean(), abs=0.05)
    assert integrate.simpson(density(debt=grid), x=grid) == pytest.approx(1 - at_zero, abs=0.01)
    assert density(rating=[1, 2, 3, 4, 5]).sum() == pytest.approx(1, abs=0.02)


def test_summaries_and_simulations_are_in_the_users_units(result):
    summary, numbers = mm.cluster_summary(result, draws=40), ["age", "spend", "debt", "rating"]
    expected = FRAME.groupby(result.labels)[numbers].mean()
    np.testing.assert_allclose(summary.mean.mean[:, :4], expected, rtol=0.1)
    shares = pd.crosstab(result.labels, FRAME["region"], normalize="index")
    np.testing.assert_allclose(summary.share.mean, shares, atol=0.03)
    rows = mm.posterior_predictive(result, 2000, seed=0).to_frame()
    assert set(rows["rating"]) == {1, 2, 3, 4, 5}
    assert set(rows["region"]) == set(FRAME["region"])
    assert (rows["debt"] == 0).mean() == pytest.approx(0.5, abs=0.12)
    assert mm.prior_predictive(result, 50, seed=0).to_frame()["spend"].min() >= 0


def test_an_unseen_level_is_missing_and_does_not_stop_the_batch(result):
    new = FRAME.iloc[10:13].assign(region=["north", "west", "east"])
    with pytest.warns(mm.UnseenLevelWarning, match=r"'region' .* 'west'. Those cells \(1\)"):
        found = result.predict_proba(new)
    np.testing.assert_array_equal(found, result.predict_proba(new.replace("west", None)))


def test_it_all_survives_saving(result, tmp_path):
    mm.save(result, tmp_path / "fit.nc")
    loaded, new = mm.load(tmp_path / "fit.nc"), customers(7, seed=1)[0].dropna()
    assert loaded.kinds == result.kinds
    np.testing.assert_array_equal(loaded.predict_proba(new), result.predict_proba(new))
    np.testing.assert_array_equal(loaded.score_samples(new), result.score_samples(new))


def test_the_model_takes_its_treatments_to_the_users_table():
    frame = FRAME.dropna()
    found = mm.cluster(frame, **QUICK)
    assert found.model.log_joint(frame, found.best) == pytest.approx(found.best.log_joint)
    assert mm.find_map(frame, start=found, seed=0).log_joint >= found.best.log_joint - 1e-6
    assert mm.separability(frame, found.best).separable


def test_a_log_scale_changes_the_likelihood_by_its_jacobian():
    x = np.random.default_rng(0).lognormal(0, 1, (60, 1))
    found = mm.cluster(x, **QUICK)
    bend = found.data.treatments.modelled[0].scale.bend
    plain = mm.cluster(np.arcsinh(x / bend), mm.NormalInverseWishart(), **QUICK)
    jacobian = -np.log(np.hypot(x[:, 0], bend))
    np.testing.assert_allclose(found.score_samples(x), plain.score_samples(plain.data) + jacobian)
    np.testing.assert_allclose(mm.log_likelihood(found), mm.log_likelihood(plain) + jacobian)


@pytest.mark.slow
def test_plots_show_the_users_numbers():
    found = mm.cluster(FRAME[["age", "spend"]].dropna(), **QUICK)
    ax = mm.plots.clusters(found)
    marks = np.array([float(label.get_text()) for label in ax.get_yticklabels()])
    np.testing.assert_allclose(found.data.working(np.c_[marks, marks])[:, 1], ax.get_yticks())
    assert mm.plots.density(found, "spend").get_xlim()[1] > 500


def test_equal_rows_get_equal_labels():
    rng = np.random.default_rng(0)
    X = rng.binomial(4, rng.choice([0.15, 0.85], (300, 1)), (300, 3))
    found = mm.cluster(X, n_clusters=2, **QUICK)
    assert len(np.unique(np.c_[X, found.labels], axis=0)) == len(np.unique(X, axis=0))


@pytest.mark.slow
def test_weights_and_treatments_go_together():
    weights = np.random.default_rng(0).uniform(500, 5000, len(FRAME))
    found = mm.cluster(FRAME, weights=weights, **QUICK)
    assert adjusted_rand_score(GROUP, found.labels) == 1
    assert found.kinds["name"] == "free text"


@pytest.mark.slow
def test_the_command_chooses_too_and_takes_overrides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.get_dummies(FRAME.assign(pet=FRAME["region"].to_numpy()[::-1]), columns=["pet"])
    frame.to_csv("data.csv", index=False)
    frame.replace("south", "west").to_csv("new.csv", index=False)
    fit = "fit data.csv --draws 40 --chains 2 --jobs 1 --no-report --kind rating=category"
    assert CliRunner().invoke(app, fit).exit_code == 0
    kinds = mm.load("mapmix-results/fit.nc").kinds
    assert {kinds[name] for name in ("rating", "region", "pet_east")} == {"category"}
    assert "'west'" in CliRunner().invoke(app, "predict mapmix-results new.csv").output
    assert adjusted_rand_score(GROUP, pd.read_csv("predictions.csv")["cluster"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.lognormal(5, 1, n) * (rng.random(n) < 0.5),
        lambda rng, n: rng.gamma(2, 100, n).round() * (rng.random(n) < 0.1),
        lambda rng, n: rng.poisson(0.4, n),
        lambda rng, n: rng.random(n) < 0.5,
    ],
    ids=["half zeros", "mostly zeros", "rare count", "yes or no"],
)
def test_a_column_drawn_at_random_leaves_the_groups_alone(draw):
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=900)
    X = np.column_stack([rng.normal(6 * np.eye(3, 2)[group]), draw(rng, 900)])
    assert adjusted_rand_score(group, mm.cluster(X, **QUICK).labels) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.negative_binomial(2, 0.03, (400, 3)),
        lambda rng: rng.lognormal(3, 1, (600, 2)),
        lambda rng: rng.normal(67, 3, (2000, 1)).round(),
        lambda rng: np.hstack([np.eye(k)[rng.integers(k, size=400)] for k in (4, 5, 6)]),
    ],
    ids=["overdispersed", "lognormal", "whole inches", "dummies"],
)
def test_one_population_is_one_group(draw):
    assert mm.cluster(draw(np.random.default_rng(0)), **QUICK).n_clusters == 1
