"""BlockGaussianMixture as users meet it: frames, pipelines, awkward columns, mistakes and plots."""

import dataclasses
import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hard_inputs import hard_input
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mapmix as mm
from mapmix.analysis import plots

BASE = hard_input("base")


@pytest.fixture(scope="module")
def frame():
    X = hard_input("cigars").X
    frame = pd.DataFrame({"same": 7.0, "a $": X[:, 0], r"$\b$": X[:, 1], "sum": X.sum(axis=1)})
    frame["noise"] = np.random.default_rng(0).standard_normal(300)
    frame.iloc[5], frame.iloc[6, 4] = np.nan, np.nan
    return frame


@pytest.fixture(scope="module")
def fitted(frame):
    return mm.BlockGaussianMixture(3, covariance=["EEE", "VVV"]).fit(frame)


@pytest.mark.slow
@parametrize_with_checks([mm.BlockGaussianMixture()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_columns_set_aside_keep_their_positions(fitted, frame):
    assert (fitted.constant_columns_, fitted.dependent_columns_) == ([0], [3])
    assert fitted.blocks_ == [[1, 2], [4]]
    assert fitted.covariances_.shape == (3, 5, 5)
    assert list(fitted.feature_names_in_) == list(frame.columns)
    assert "'same'" in fitted.notes_[0]
    assert "'sum'" in fitted.notes_[1]


def test_only_an_empty_row_has_no_cluster(fitted, frame):
    assert np.flatnonzero(fitted.labels_ < 0).tolist() == [5]
    np.testing.assert_array_equal(fitted.predict(frame), fitted.labels_)
    assert fitted.score_samples(frame).sum() == pytest.approx(fitted.log_likelihood_)


def test_pickles_and_results_give_back_the_estimator(fitted, frame):
    rebuilt = mm.BlockGaussianMixture.from_result(dataclasses.replace(fitted.result_))
    for copy in (rebuilt, pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict_proba(frame), fitted.predict_proba(frame))
        assert copy.structure_ == fitted.structure_


@pytest.mark.slow
def test_polars_gives_what_pandas_gives(fitted, frame):
    polars = pytest.importorskip("polars")
    other = mm.BlockGaussianMixture(3, covariance=["EEE", "VVV"]).fit(polars.from_pandas(frame))
    assert (other.bic_, other.result_.columns) == (fitted.bic_, tuple(frame.columns))


@pytest.mark.slow
def test_grid_search_over_a_pipeline_finds_k():
    pipeline = make_pipeline(StandardScaler(), mm.BlockGaussianMixture(covariance="VVV"))
    search = GridSearchCV(pipeline, {"blockgaussianmixture__n_components": [1, 2, 3]}, cv=2)
    assert BASE.is_solved_by(search.fit(BASE.X).predict(BASE.X))


def test_a_bad_cell_is_named():
    with pytest.raises(ValueError, match="row 17, column 'x0'"):
        mm.BlockGaussianMixture().fit(hard_input("inf_cell").X)
    with pytest.raises(ValueError, match="row 1, column 'b'"):
        mm.BlockGaussianMixture().fit(pd.DataFrame({"a": [1, 2, 3], "b": [1, "two", 3]}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"n_components": 2.5}, "n_components"),
        ({"n_components": 301}, "distinct rows"),
        ({"n_components": 250, "covariance": "VVV"}, "collapsed"),
        ({"blocks": "all"}, "blocks"),
        ({"blocks": [[0]]}, "leaves out .*'x1'"),
        ({"blocks": [[0, 1], [1]]}, "'x1'. more than once"),
        ({"blocks": [[0, 1, 2]]}, "uses column 2, but X has 2"),
        ({"blocks": [[0], [1]], "covariance": ["V"]}, "1 models for 2 blocks"),
        ({"covariance": "full"}, "covariance must be among"),
        ({"covariance": "V"}, "single column"),
        ({"init": [0, 1]}, "one entry a row"),
        ({"init": BASE.labels, "n_components": 2}, "init has 3 clusters"),
        ({"init": np.append(BASE.labels[:-1], -1)}, "init is -1 in row 299.*known="),
        ({"criterion": "aic"}, "criterion"),
        ({"tol": -1}, "tol"),
        ({"max_iter": 0}, "max_iter"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        mm.BlockGaussianMixture(**settings).fit(BASE.X)


def test_too_wide_a_table_is_refused():
    with pytest.raises(ValueError, match="the limit is 1,000"):
        mm.BlockGaussianMixture().fit(np.zeros((3, 1001)))


def test_plots_show_the_fit_and_draw_names_as_text(fitted, frame):
    figure, axes = plt.subplots(1, 5)
    plots.bic(fitted, ax=axes[0])
    plots.variable_tree(fitted.result_, ax=axes[1])
    plots.block_pattern(fitted, ax=axes[2])
    plots.ellipses(fitted, frame, columns=[1, 2], ax=axes[3])
    plots.ellipses(fitted, frame, columns="noise", ax=axes[4])
    figure.savefig(io.BytesIO())
    plt.close(figure)
    assert max(line.get_ydata().max() for line in axes[0].lines) == fitted.bic_
    assert [len(axes[1].lines), len(axes[2].patches), len(axes[4].lines)] == [2, 2, 3]
    offsets = axes[3].lines[0].get_xydata() - fitted.means_[0, 1:3]
    distances = (offsets @ np.linalg.inv(fitted.covariances_[0, 1:3, 1:3]) * offsets).sum(axis=1)
    np.testing.assert_allclose(distances, 4.60517, rtol=1e-5)  # chi-squared's 90% point


def test_identical_rows_have_no_spectrum():
    with pytest.raises(ValueError, match="no column varies"):
        mm.fit_block_mixture(np.ones((4, 2))).spectrum()
