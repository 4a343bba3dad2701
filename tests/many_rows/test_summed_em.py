"""EM over a Dask table's partitions gives the result of the table in memory."""

import numpy as np
import pandas as pd
import pytest

import mapmix as mm
from mapmix.inference.em.pool import POOL_ROWS, merged, pool_of

FEW = {"n_components": range(2, 5), "blocks": "single", "covariance": ["EEE", "VVI", "VVV"]}


def table(kind):
    rng = np.random.default_rng(0)
    truth = np.sort(rng.choice(3, 13_000, p=[0.6, 0.395, 0.005]))  # Most chunks lack a cluster.
    X = np.array([[0, 0, 0], [4, 1, 0], [0, 9, 9]])[truth] + rng.normal(size=(13_000, 3))
    if kind == "skewed":
        X = np.exp(X / 4)
    elif kind == "missing":
        X[rng.random(X.shape) < 0.1], X[4000:4100], X[77, 1] = np.nan, np.nan, 999
    elif kind == "untidy":
        X = np.column_stack([X[:, 0].round(), X[:, 1:], X[:, 1] - X[:, 2], np.ones(len(X))])
    elif kind == "few distinct":
        X = X[:, :2].round()
    return X, truth


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("skewed", FEW),
        ("missing", {"n_components": 3, "blocks": "single", "covariance": "VVV"}),
        ("untidy", {"n_components": 3}),
        ("few distinct", FEW),
        ("plain", {"init": table("plain")[1], "covariance": "EEE", "standardize": False}),
        pytest.param("missing", {}, marks=pytest.mark.slow),
    ],
)
def test_the_result_is_the_one_in_memory(dask, kind, options):
    X = table(kind)[0]
    whole = mm.fit_block_mixture(X, **options)
    summed = mm.fit_block_mixture(dask.array.from_array(X, ((4000, 100, 8900), -1)), **options)
    assert summed.structure == whole.structure
    assert summed.bic == pytest.approx(whole.bic, abs=1e-3)
    for name in ("weights", "means", "covariances"):
        np.testing.assert_allclose(getattr(summed, name), getattr(whole, name), atol=1e-4)
    np.testing.assert_array_equal(summed.labels, whole.labels)
    np.testing.assert_array_equal(summed.outliers, whole.outliers)
    assert summed.notes[:-1] == whole.notes


def test_the_estimator_takes_a_frame_and_is_saved_and_reported(dask, tmp_path):
    frame = pd.DataFrame(table("plain")[0], columns=list("abc"))
    lazy = dask.dataframe.from_pandas(frame, npartitions=2)
    found = mm.BlockGaussianMixture(3, blocks="single", covariance="VVV").fit(lazy)
    assert found.feature_names_in_.tolist() == list("abc")
    np.testing.assert_array_equal(found.predict(lazy[["c", "a", "b"]]), found.labels_)
    mm.save(found, tmp_path / "fit.nc")
    loaded = mm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.predict(frame), found.labels_)
    assert "3 clusters in 13,000 rows" in loaded.report(tmp_path / "page.html").read_text()


def test_the_subset_is_fair_to_rows_simulated_from_seed_zero(dask):
    rng = np.random.default_rng(0)
    truth = rng.choice(2, 30_000, p=[0.6, 0.4])
    X = dask.array.from_array(rng.normal(size=(30_000, 2)) + 8 * truth[:, None])
    found = mm.fit_block_mixture(X, 2, blocks="single", covariance="EII")
    assert truth[found.subset.positions].mean() == pytest.approx(0.4, abs=0.02)


def test_the_pool_ignores_order_and_chunks_and_stands_for_the_table():
    rng = np.random.default_rng(1)
    X = np.vstack([rng.normal(size=(30_000, 2)), np.zeros((10_000, 2))])
    whole, parts = pool_of(X, np.ones(len(X))), np.array_split(rng.permutation(X), 3)
    pooled = merged([pool_of(part, np.ones(len(part))) for part in parts])
    np.testing.assert_array_equal(pooled.cells, whole.cells)
    assert whole.weights.sum() == pytest.approx(40_000, rel=3 / POOL_ROWS**0.5)
    assert whole.weights.max() == 10_000
    np.testing.assert_array_equal(np.ptp(whole.cells, axis=0), np.ptp(X, axis=0))
