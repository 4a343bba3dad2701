"""Any result serves any question that makes sense for it, in the user's own rows and columns."""

from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import mapmix as mm

RUN = {"draws": 40, "tune": 20, "chains": 2}
EMPTY = 2
FAITHFUL = mm.datasets.load("faithful")[:100]
WIDE = FAITHFUL.assign(total=FAITHFUL.eruptions + FAITHFUL.waiting, site=7.0)
UNTIDY = WIDE.copy()
UNTIDY.iloc[EMPTY] = np.nan
IS_EMPTY = np.arange(100) == EMPTY
LONG = (FAITHFUL.eruptions > 3).to_numpy()
pytestmark = pytest.mark.filterwarnings("ignore:The chains disagree")


@pytest.fixture(scope="module")
def estimator():
    return mm.BayesianClustering(mm.NormalInverseWishart(nu0=7), random_state=1, **RUN).fit(UNTIDY)


@pytest.fixture(scope="module")
def result(estimator):
    return estimator.result_


@pytest.fixture(scope="module")
def em():
    return mm.BlockGaussianMixture(2).fit(UNTIDY)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def test_every_way_in_sets_the_same_columns_aside():
    plain = mm.datasets.load("faithful")
    wide = plain.assign(total=plain.eruptions + plain.waiting, site=7.0)
    post, best = mm.sample(wide, seed=1, **RUN), mm.find_map(wide, seed=1, effort=0.2)
    small = mm.certify_map(WIDE[:9], seed=1), mm.exact_posterior(WIDE[:6], seed=1)
    assert {each.data.columns for each in (post, best, *small)} == {("eruptions", "waiting")}
    for found in (mm.point_estimate(post), best):
        assert mm.partition_distance(found, plain.eruptions > 3, "binder") < 0.05
    np.testing.assert_array_equal(best.labels, mm.find_map(plain, seed=1, effort=0.2).labels)
    # Under a CRP, eight eruptions between the two kinds are as likely as not a third cluster.
    assert mm.find_map(wide, mm.Mixture(partition_prior=mm.MFM()), seed=1).n_clusters == 2


def test_a_model_learned_on_the_kept_columns_serves_the_whole_table():
    model = mm.learn(WIDE, seed=1)
    assert model.log_joint(WIDE, LONG) == model.log_joint(FAITHFUL, LONG)
    assert mm.sample(WIDE, model, draws=2, chains=1, seed=1).model == model
    assert mm.separability(WIDE, LONG, model).data.columns == ("eruptions", "waiting")


def test_every_result_carries_its_model_and_data(result, estimator, em):
    post = result.posterior
    derived = (
        mm.point_estimate(result),
        mm.compare_estimates(result),
        mm.find_map(UNTIDY, start=result),
    )
    for each in (result, post, result.best, post.best_visited, *derived):
        assert each.model == result.model
        assert each.data.given.columns == tuple(UNTIDY)
        assert (each.row_labels() < 0).tolist() == IS_EMPTY.tolist()
    assert (estimator.model_, estimator.data) == (result.model, result.data)
    assert em.data.columns == result.data.columns
    assert em.model is not None


@pytest.mark.parametrize("holder", ["result", "estimator"])
def test_answers_have_an_entry_for_each_of_the_users_rows(holder, request):
    source = request.getfixturevalue(holder)
    ball, estimate = mm.credible_ball(source), mm.point_estimate(source)
    for blank in (
        estimate.labels < 0,
        ball.centre < 0,
        ball.upper.labels < 0,
        np.isnan(mm.membership(source)).any(axis=1),
        np.isnan(np.diag(mm.similarity(source))),
        (mm.log_likelihood(source, draws=2) == 0).all(axis=(0, 1)),
        mm.aligned_labels(LONG, source) < 0,
        mm.separability(UNTIDY, source).labels < 0,
        *(labels < 0 for labels in mm.compare_estimates(source).estimates.values()),
    ):
        assert blank.tolist() == IS_EMPTY.tolist()
    assert ball.contains(estimate)
    assert mm.expected_loss(source, estimate) == pytest.approx(estimate.expected_loss)
    assert mm.similarity(source, rows=[4, 6])[0, 1] == mm.similarity(source)[4, 6] > 0.5
    assert mm.cluster_summary(source, LONG, draws=5).n_rows.sum() == 99


def test_a_result_lends_its_model_and_its_draws(result, estimator):
    assert mm.separability(UNTIDY.assign(note="text"), result).model == result.model
    assert mm.separability(UNTIDY, result, result.model).data is result.data
    best = mm.find_map(UNTIDY, start=estimator, seed=0, effort=0.1)
    assert best.log_joint >= result.best.log_joint - 1e-9
    assert best.log_joint == pytest.approx(best.model.log_joint(best.data, best.labels))
    pd.testing.assert_frame_equal(mm.diagnose(estimator).table, mm.diagnose(result.posterior).table)
    assert mm.sample_more(result, 3, seed=0).n_clusters.shape == (2, 43)
    rows = mm.to_arviz(result).log_likelihood["row"]
    assert rows.values.tolist() == np.flatnonzero(~IS_EMPTY).tolist()
    assert mm.prior_predictive(result, 3, seed=0).columns == ("eruptions", "waiting")


def test_a_start_for_fewer_columns_lends_only_its_labels(result):
    wider = UNTIDY.drop(columns="site").assign(depth=np.random.default_rng(0).normal(size=100))
    best = mm.find_map(wider, start=result, seed=0, effort=0.1)
    assert "depth" in best.data.columns
    assert best.n_clusters == 2


def test_a_witness_names_the_users_rows(result):
    found = mm.separability(result.data, np.arange(100) % 2, mm.Normal())
    (first, second), weights = found[0, 1].witness.rows, found[0, 1].witness.weights
    X = FAITHFUL.to_numpy()
    np.testing.assert_allclose(weights[0] @ X[first], weights[1] @ X[second])
    assert (set(first % 2), set(second % 2)) == ({0}, {1})
    assert "not separable" in mm.plots.clusters(found).get_title("left")


def test_an_exact_posterior_and_foreign_estimates_are_results_too():
    exact = mm.exact_posterior([-3.1, -2.7, 3.0], mm.Normal(0, 9, 1))
    np.testing.assert_array_equal(mm.similarity(exact), exact.similarity())
    assert mm.n_clusters_posterior(exact).idxmax() == 2
    assert mm.partition_distance(exact, SimpleNamespace(labels=["a", "a", "b"])) == 0
    with pytest.raises(ValueError, match="not been fitted"):
        mm.point_estimate(mm.BayesianClustering())


def test_every_prediction_matches_columns_by_name(result, estimator, em):
    calls = [each.predict_proba for each in (result, estimator, em, em.result_)]
    calls += [each.score_samples for each in (result, estimator, em)]
    calls += [lambda X: mm.predictive_density(result, X, level=None).log_density]
    calls += [lambda X: mm.cluster_probabilities(estimator, X)]
    shuffled = FAITHFUL[["waiting", "eruptions"]].assign(name="Old Faithful")
    for call in calls:
        np.testing.assert_array_equal(call(shuffled[:5]), call(WIDE[:5]))
    misnamed = shuffled.rename(columns={"waiting": "Waiting"})
    calls += [lambda X: mm.separability(X, result), lambda X: mm.plots.ellipses(em, X)]
    for call in calls:
        with pytest.raises(ValueError, match=r"lacks the columns \['waiting'\]"):
            call(misnamed)


def test_levels_that_look_like_numbers_predict_as_they_were_fitted():
    rooms = np.repeat(["1", "2", "3", "4+"], 15)
    frame = pd.DataFrame({"a": rooms, "b": rooms, "c": rooms})
    result = mm.cluster(frame, mm.CategoricalDirichlet(0.1), seed=0, **RUN)
    assert result.n_clusters == 4
    assert result.predict(frame).tolist() == result.labels.tolist()
    assert result.predict(frame[:45].astype(int)).tolist() == result.labels[:45].tolist()


@pytest.mark.parametrize(
    "name",
    [
        *("trace", "ranks", "n_clusters", "similarity", "membership", "uncertainty"),
        *("density", "tiles", "clusters", "pairs"),
    ],
)
def test_plots_take_a_fitted_estimator_alone(estimator, name):
    assert np.ravel(getattr(mm.plots, name)(estimator))[0].has_data()


def test_scatter_plots_show_each_modelled_row_in_its_own_cluster(result, em):
    for panel in (
        mm.plots.pairs(UNTIDY, result)[1, 0],
        mm.plots.pairs(em)[1, 0],
        mm.plots.uncertainty(result, X=FAITHFUL),
        mm.plots.estimates({"Bayes": result, "EM": em})[1],
        mm.plots.estimates(mm.compare_estimates(result))[1],
        mm.plots.ellipses(em),
    ):
        long, short = sorted((each.get_offsets() for each in panel.collections), key=len)[::-1]
        assert len(long) + len(short) == 99
        assert short[:, 0].max() < 3.5
        assert long[:, 0].min() > 2.5


@pytest.mark.parametrize("ask", [mm.diagnose, mm.compare_estimates])
def test_reports_come_back_from_a_file(result, ask, tmp_path):
    mm.save(made := ask(result), tmp_path / "saved.nc")
    loaded = mm.load(tmp_path / "saved.nc")
    pd.testing.assert_frame_equal(loaded.table, made.table)
    assert repr(loaded) == repr(made)


def test_summaries_come_back_from_a_file(result, tmp_path):
    summary, found = mm.cluster_summary(result, draws=5), mm.separability(UNTIDY, result)
    for made in (summary, found, mm.credible_ball(result), mm.point_estimate(result)):
        mm.save(made, tmp_path / "saved.nc")
        assert repr(mm.load(tmp_path / "saved.nc")) == repr(made)
