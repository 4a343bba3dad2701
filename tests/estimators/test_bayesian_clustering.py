"""mm.cluster and its estimator: scikit-learn's conventions, and awkward tables."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import mapmix as mm

TRUTH = np.arange(60) % 2
X = np.random.default_rng(0).normal(size=(60, 2)) + 12 * TRUTH[:, None] * [1, -1]


def quick(**settings):
    return mm.BayesianClustering(
        **{"draws": 40, "tune": 10, "chains": 2, "random_state": 0} | settings
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_scikit_learns_checks():
    checks = check_estimator(quick(), on_skip=None, on_fail=None)
    assert len(checks) > 40
    assert [(c["check_name"], c["exception"]) for c in checks if c["status"] == "failed"] == []


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_keep_their_names_and_pickle(frame):
    table = frame({"a": X[:, 0], "b": X[:, 1]})
    fitted = pickle.loads(pickle.dumps(quick().fit(table)))
    assert fitted.feature_names_in_.tolist() == ["a", "b"]
    assert fitted.posterior_.data.columns == ("a", "b")
    assert fitted.labels_.tolist() == fitted.predict(table).tolist() == TRUTH.tolist()
    np.testing.assert_allclose(fitted.predict_proba(table).sum(axis=1), 1)


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_a_grid_search_prefers_the_model_that_predicts():
    models = [mm.Normal(mu0=0, psi0=1, sigma0=variance) for variance in (5.0, 0.03)]
    grid = {"bayesianclustering__model": models}
    search = GridSearchCV(make_pipeline(StandardScaler(), quick()), grid, cv=KFold(2)).fit(X)
    assert search.best_index_ == 1
    assert search.predict(X).tolist() == TRUTH.tolist()


def test_awkward_rows_and_columns_keep_their_places():
    table = np.column_stack([np.full(60, 7.0), X, X @ [2, 3]])
    table[4], table[9, 1] = np.nan, np.nan
    fitted = quick().fit(table)
    expected = np.where(np.arange(60) == 4, -1, 1 - TRUTH)  # the larger group comes first
    assert fitted.constant_columns_ == [0]
    assert len(fitted.dependent_columns_) == 1
    assert fitted.labels_.tolist() == fitted.predict(table).tolist() == expected.tolist()
    assert np.isnan(fitted.probabilities_).any(axis=1).tolist() == (expected < 0).tolist()
    assert fitted.predict(table[[4]]).tolist() == [-1]


def test_missing_cells_are_drawn():
    table = np.where(np.arange(120).reshape(60, 2) % 11 == 0, np.nan, X)
    result = mm.cluster(table, draws=40, seed=0)
    assert result.labels.tolist() == TRUTH.tolist()
    assert "missing at random" in result.notes[0]


@pytest.mark.parametrize("table", [[[1.0, 2.0]], np.ones((5, 2))])
def test_rows_that_do_not_vary_are_one_cluster(table):
    fitted = quick().fit(table)
    assert fitted.n_clusters_ == 1
    assert fitted.predict([[3.0, 4.0], [np.nan, np.nan]]).tolist() == [0, -1]


def test_a_given_prior_keeps_every_column():
    model = mm.Normal(mu0=[0, 0, 7], psi0=100, sigma0=1)
    result = mm.cluster(np.column_stack([X, np.full(60, 7.0)]), model, draws=20, seed=0)
    assert result.screen.kept == (0, 1, 2)
    assert result.predict([[1e4, -1e4, 7], [-1e4, 1e4, 7]]).tolist() == [1, 0]
    assert result.predict_proba([[1e4, -1e4, 7]], new_cluster=True).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("cell", [np.inf, "tall"])
def test_a_bad_cell_is_named(cell):
    frame = pd.DataFrame(X, columns=["a", "b"]).astype(object)
    frame.iloc[5, 1] = cell
    with pytest.raises(ValueError, match="row 5, column 'b'"):
        quick().fit(frame)


@pytest.mark.slow
def test_a_mixed_table_keeps_its_text():
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.where(TRUTH, "red", "blue")})
    model = mm.Product({"size": mm.NormalInverseWishart(), "colour": mm.CategoricalDirichlet()})
    fitted = quick(model=model).fit(frame)
    assert fitted.labels_.tolist() == TRUTH.tolist()
    assert fitted.result_.predict(pd.DataFrame({"colour": ["red"], "size": [np.nan]})) == [1]


def test_an_unknown_estimate_is_refused():
    with pytest.raises(ValueError, match="estimate must be"):
        quick(estimate="median").fit(X)
