"""Wide tables are clustered on their principal components, and answer in their own columns."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.data.reduction import reduce_if_wide
from mapmix.data.table import Table, default_names
from mapmix.data.treatments.choosing import read_columns

QUICK = {"draws": 60, "chains": 2, "seed": 0, "n_jobs": 1, "progress": False}
ENGINES = {"em": mm.fit_block_mixture, "bayes": lambda X: mm.cluster(X, **QUICK)}


def genes(seed, n_rows=60, n_columns=1500, shift=2.5):
    """Three groups of unequal sizes, each raised in 40 columns."""
    labels = np.minimum(np.arange(n_rows) % 4, 2)
    X = np.random.default_rng(seed).normal(size=(n_rows, n_columns))
    X[:, :120] += shift * np.eye(3)[labels].repeat(40, axis=1)
    return X, labels


def reduced(X):
    return reduce_if_wide(Table(X, default_names(X.shape[1])))


@pytest.mark.parametrize("shape", [(60, 1500), (400, 150)])
def test_the_scores_are_principal_components(shape):
    X = genes(0, *shape)[0]
    expected = PCA(2, svd_solver="full").fit_transform((X - X.mean(axis=0)) / X.std(axis=0))
    np.testing.assert_allclose(np.abs(reduced(X).values[:, :2]), np.abs(expected), atol=1e-8)


def test_new_rows_score_as_far_out_as_fitted_ones():
    (X, labels), new = genes(0, n_columns=6000), genes(1, n_columns=6000)[0]
    table = reduced(X)
    assert table.projection.shrinkage[:2].max() < 0.5
    means = [
        [own[labels == k, :2].mean(axis=0) for k in range(3)]
        for own in (table.values, table.match(new).values)
    ]
    assert np.linalg.norm(means[1]) / np.linalg.norm(means[0]) == pytest.approx(1, abs=0.2)
    np.testing.assert_allclose(table.match(X).values, table.values)


@pytest.mark.parametrize("shape", [(178, 27), (43, 12), (358, 34), (1800, 64)])
def test_other_tables_are_left_as_they_are(shape):
    assert reduced(np.random.default_rng(0).normal(size=shape)) is None


@pytest.mark.parametrize("engine", ENGINES)
def test_groups_are_found_and_predicted_by_name_after_saving(engine, tmp_path):
    (X, labels), names = genes(0), [f"g{j}" for j in range(1500)]
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    mm.save(ENGINES[engine](pd.DataFrame(X, columns=names).assign(flat=1.0)), tmp_path / "fit.nc")
    result = mm.load(tmp_path / "fit.nc")
    assert adjusted_rand_score(labels, result.labels) == 1
    assert any("principal components" in note for note in result.notes)
    new = pd.DataFrame(genes(1)[0], columns=names).iloc[:, ::-1]
    assert np.mean(result.predict(new) == result.labels) > 0.95
    assert set(mm.profile(result, most=10).table.column) <= set(names[:120])


@pytest.mark.parametrize("engine", ENGINES)
def test_noise_is_one_group(engine):
    assert ENGINES[engine](genes(2, shift=0)[0]).n_clusters == 1


def test_counts_are_put_on_a_log_scale():
    (X, labels), rng = genes(0, n_columns=400), np.random.default_rng(0)
    fit = mm.fit_block_mixture(rng.poisson(rng.lognormal(3, 1, 400) * np.exp(X)))
    assert adjusted_rand_score(labels, fit.labels) == 1


def test_em_gives_means_and_samples_in_the_users_columns():
    X = genes(0, n_columns=300)[0]
    fit = mm.fit_block_mixture(X)
    means = [X[fit.labels == k].mean(axis=0) for k in range(3)]
    np.testing.assert_allclose(fit.column_means, means, atol=1e-6)
    rows, labels = fit.sample(200, seed=0)
    assert rows.shape == (200, 300)
    assert np.mean(fit.predict(rows) == labels) > 0.98


def test_a_few_copied_rows_of_noise_are_one_group():
    X = np.random.default_rng(0).random((10, 30))
    assert mm.cluster(X, counts=[1, 2, 3, 4, 3] * 2, **QUICK).n_clusters == 1


def test_a_wide_table_of_yes_or_no_is_reduced_unless_it_spells_categories():
    rng = np.random.default_rng(0)
    keen = np.arange(200) < 100
    answers = rng.random((200, 150)) < np.where(keen, 0.5, 0.2)[:, None]
    result = mm.cluster(answers, draws=50, seed=0, progress=False)
    assert result.labels.tolist() == result.predict(answers).tolist() == [0] * 100 + [1] * 100
    dummies = np.hstack([np.eye(4)[rng.integers(4, size=200)] for _ in range(30)])
    assert not read_columns(dummies).free_numbers
    assert not read_columns(answers, "yes/no").free_numbers
