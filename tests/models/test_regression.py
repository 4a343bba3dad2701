"""Regression within clusters."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import mapmix as mm
from mapmix.cli.app import app
from mapmix.data.reading import as_table
from mapmix.inference.state.partition import Partition

QUICK = {"draws": 150, "tune": 50, "chains": 2, "seed": 1, "n_jobs": 1, "progress": False}


def crossing_lines(n_rows=160):
    rng = np.random.default_rng(0)
    x, line = rng.uniform(-3, 3, n_rows), np.arange(n_rows) % 3 == 0
    return pd.DataFrame({"y": 1 + np.where(line, -1, 2) * x + rng.normal(0, 0.4, n_rows), "x": x})


@pytest.fixture(scope="module")
def result():
    return mm.cluster(crossing_lines(), mm.Regression("y"), **QUICK)


@pytest.mark.parametrize("seed", range(8))
def test_the_marginal_is_a_multivariate_t_in_closed_form_and_in_the_kernel(seed):
    rng = np.random.default_rng(seed)
    k, d = rng.integers(1, 30), rng.integers(2, 6)
    X, position = rng.normal(2, 3, (k, d)), int(rng.integers(d))
    beta0, kappa0, (nu0, sigma0) = rng.normal(size=d), rng.gamma(2, size=d), rng.gamma(2, size=2)
    family = mm.Regression(position, beta0, kappa0, nu0, sigma0).for_table(as_table(X))
    design = np.column_stack([np.ones(k), np.delete(X, position, axis=1)])
    shape = (np.eye(k) + design / kappa0 @ design.T) * nu0 * sigma0 / (nu0 + 2)
    expected = stats.multivariate_t.logpdf(X[:, position], design @ beta0, shape, df=nu0 + 2)
    together, model = np.zeros(k, int), mm.Mixture(family)
    assert family.log_marginals(X, together)[0] == pytest.approx(expected, abs=1e-9)
    expected += model.partition_prior.log_probability(together)
    assert Partition(X, model, together).log_joint == pytest.approx(expected, abs=1e-9)


def test_the_hyperparameter_step_draws_from_their_posterior():
    X, labels = crossing_lines(12).to_numpy(), np.arange(12) % 3
    family = mm.Regression(0).for_table(as_table(X))
    hypermodel, rng = family.hypermodel(X), np.random.default_rng(0)

    def logs(values):
        return np.log(np.hstack(list(values.values())))

    step, values, chain = hypermodel.given(X, labels), hypermodel.start(), []
    for _ in range(3000):
        chain.append(logs(values := step(values, rng)))
    # Importance sampling from a wider Normal, with the lines integrated out.
    proposal = stats.multivariate_normal(np.mean(chain, 0), 2 * np.cov(np.transpose(chain)))
    points = proposal.rvs(2000, rng)
    log_weights = -proposal.logpdf(points)
    for i, point in enumerate(np.exp(points)):
        values = {"kappa0": point[:2], "nu0": point[2], "sigma0": point[3]}
        drawn = family.with_values(hypermodel.hyperparameters(values))
        log_weights[i] += drawn.log_marginals(X, labels).sum() + hypermodel.log_prior(values)
    expected = np.average(points, axis=0, weights=np.exp(log_weights - log_weights.max()))
    assert (np.abs(np.mean(chain, 0) - expected) < 0.2 * np.std(chain, 0)).all()


def test_crossing_lines_are_two_groups_with_their_slopes(result):
    found = mm.coefficients(result, level=0.999)
    truth = [1, 2, 0.4, 1, -1, 0.4]
    assert result.n_clusters == 2
    assert ((found["lower"] < truth) & (truth < found["upper"])).all()
    assert (found["upper"] - found["lower"] < 0.6).all()


def test_units_and_origins_play_no_part(result):
    moved = mm.cluster(crossing_lines() * [1e-4, 1e5] + [3, 1e8], mm.Regression("y"), **QUICK)
    assert np.mean(moved.labels == result.labels) > 0.95
    slopes = [mm.coefficients(each).xs("x", level="term")["mean"] for each in (result, moved)]
    np.testing.assert_allclose(slopes[1] * 1e9, slopes[0], atol=0.02)


def test_the_response_is_predicted_from_the_covariates_alone(result):
    found = mm.predict_response(result, pd.DataFrame({"x": [0, 2, np.nan]}))
    np.testing.assert_allclose(found["mean"][:2], [1, 1 + 2 * (2 * 2 - 1) / 3], atol=0.2)
    np.testing.assert_allclose(found.iloc[0, 1:], [1 - 0.8, 1 + 0.8], atol=0.2)
    assert found["lower"][1] < -1 < 5 < found["upper"][1]
    assert found["lower"][2] < -2 < 4 < found["upper"][2]


def test_one_wild_response_does_not_move_the_prediction():
    rng = np.random.default_rng(5)
    x = rng.uniform(0, 4, 150)
    X = pd.DataFrame({"x": x, "y": np.append(999, x[1:] + rng.normal(0, 0.5, 149))})
    found = mm.predict_response(mm.cluster(X, mm.Regression("y"), **QUICK), X[["x"]][:20])
    np.testing.assert_allclose(found["mean"], x[:20], atol=0.3)


def test_missing_responses_and_covariates_are_drawn():
    X = crossing_lines()
    X.iloc[:8, 0] = X.iloc[8:16, 1] = np.nan
    slopes = mm.coefficients(mm.cluster(X, mm.Regression("y"), **QUICK)).xs("x", level="term")
    np.testing.assert_allclose(slopes["mean"], [2, -1], atol=0.15)


def untidy():
    """Crossing lines, 3 higher in one arm, beside columns that say nothing new."""
    frame, arm = crossing_lines(), np.random.default_rng(1).choice(["a", "b", "c"], 160)
    frame["y"] += 3 * (arm == "c")
    return frame.assign(one=1.0, arm=arm, inches=frame.x / 2.54, site="here")


def test_text_becomes_dummies_and_redundant_covariates_are_set_aside(tmp_path):
    frame = untidy()
    found = mm.cluster(frame, mm.Regression("y"), **QUICK)
    by_hand = frame[["y", "x"]].assign(**{f"arm={k}": frame.arm == k for k in "bc"})
    expected = mm.cluster(by_hand, mm.Regression("y"), **QUICK)
    pd.testing.assert_frame_equal(mm.coefficients(found), mm.coefficients(expected))
    assert (found.screen.constant, found.screen.dependent) == ((2, 5), (4,))
    mm.save(found, tmp_path / "fit.nc")
    for each in (found, mm.load(tmp_path / "fit.nc")):
        np.testing.assert_array_equal(each.predict(frame.iloc[:, ::-1]), found.labels)
        new = mm.predict_response(each, pd.DataFrame({"arm": ["c", "a", None], "x": 0}))
        np.testing.assert_allclose(new["mean"], [4, 1, 2], atol=0.3)
    assert found.model.log_joint(frame, found.best) == pytest.approx(found.best.log_joint)


def test_the_response_keeps_its_place_and_is_never_set_aside():
    x = crossing_lines().x.to_numpy()
    found = mm.cluster(np.column_stack([0 * x, x, 2 * x, 1 + 3 * x]), mm.Regression(3), **QUICK)
    np.testing.assert_allclose(mm.coefficients(found)["mean"], [1, 3, 0], atol=0.01)
    new = mm.predict_response(found, [[0, 1, 2, np.nan]])
    np.testing.assert_allclose(new["mean"], 4, atol=0.01)


def test_a_category_may_be_missing_or_have_levels_that_never_occur():
    frame = untidy().astype({"arm": pd.CategoricalDtype(["none", "c", "b", "a"])})
    frame.loc[:9, "arm"] = np.nan
    found = mm.coefficients(mm.cluster(frame, mm.Regression("y"), **QUICK)).loc[0, "mean"]
    np.testing.assert_allclose(found[["arm=b", "arm=a"]], -3, atol=0.4)


@pytest.mark.slow
def test_the_command_fits_and_predicts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    untidy().to_csv("data.csv", index=False)
    pd.DataFrame({"x": [0.0, 0.1], "arm": ["a", "c"]}).to_csv("new.csv", index=False)
    fit = "fit data.csv --response Y --draws 100 --chains 2"
    for command in (fit, "predict mapmix-results new.csv"):
        done = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        assert done.exit_code == 0, done.output
    assert len(mm.coefficients(mm.load("mapmix-results/fit.nc"))) == 10
    np.testing.assert_allclose(pd.read_csv("predictions.csv")["predicted"], [1, 4.1], atol=0.3)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="response: X has no column named 'z'"):
        mm.sample(crossing_lines(), mm.Regression("z"))
    with pytest.raises(ValueError, match="besides the response"):
        mm.sample(crossing_lines()[["y"]], mm.Regression("y"))
    with pytest.raises(ValueError, match="'note' is free text"):
        mm.sample(crossing_lines().assign(note=[f"n{i}" for i in range(160)]), mm.Regression("y"))
    with pytest.raises(ValueError, match="column 'arm' holds 'b': not a number"):
        mm.sample(untidy(), mm.Regression("arm"))
