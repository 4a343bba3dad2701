"""mm.cluster of a long table: a subset that keeps rare groups, and answers for the whole."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.data import chunks

RUN = {"subset": 3000, "draws": 20, "tune": 20, "chains": 2, "seed": 1, "n_jobs": 1}
RUN["progress"] = False
SHARES, CENTRES = np.array([0.6, 0.398, 0.002]), np.array([[0, 0], [9, 0], [0, 7.0]])


def table(n_rows=40_000):
    rng = np.random.default_rng(0)
    truth = rng.choice(3, n_rows, p=SHARES)
    return CENTRES[truth] + rng.normal(size=(n_rows, 2)), truth


def untidy():
    (X, truth), rng = table(), np.random.default_rng(1)
    frame = pd.DataFrame({"n": range(len(X)), "a": X[:, 0], "b": X[:, 1], "fixed": 1.0})
    frame["shuffled"] = rng.permutation(len(X))
    frame["spend"] = np.exp(rng.normal(truth / 2))
    frame["region"] = rng.choice(["north", "south", None], len(X), p=[0.5, 0.45, 0.05])
    frame.loc[rng.random(len(X)) < 0.1, "spend"] = np.nan
    frame.loc[31_234, "region"], frame.loc[20_001, "a"] = "abroad", 999.0
    frame.loc[5, ["a", "b", "spend", "region"]] = None
    return frame, truth


@pytest.fixture(scope="module")
def result():
    return mm.cluster(table()[0], **RUN)


def test_a_rare_group_is_found_at_its_own_size(result):
    truth = table()[1]
    assert np.mean(truth[result.subset.positions] == 2) > 4 * SHARES[2]
    assert np.sum(result.labels != truth) <= 5
    assert result.sizes.tolist() == np.bincount(result.labels).tolist()
    sizes = result.profile().sizes
    assert sizes.rows.tolist() == result.sizes.tolist()
    np.testing.assert_allclose(sizes.share, result.sizes / 40_000)
    assert "subset of" in result.notes[0]
    assert mm.partition_distance(result, truth) < 0.01


def test_probabilities_and_densities_are_the_whole_tables(result):
    """The subset has several times the rare group's share, which would show in both."""
    points = np.array([[0, 4.4], [0, 7], [0, 0], [9, 0]])
    terms = np.log(SHARES) + norm.logpdf(points[:, None], CENTRES).sum(axis=2)
    np.testing.assert_allclose(result.score_samples(points)[1:], terms.max(axis=1)[1:], atol=0.5)
    ours, biased = (each.predict_proba(points)[0, 2] for each in (result, result.result_))
    odds = softmax(terms[0])[2] / softmax(terms[0])[0]
    weights = np.bincount(result.result_.labels) / result.sizes
    corrected = biased / (1 - biased) * weights[0] / weights[2]
    assert ours / (1 - ours) == pytest.approx(corrected, rel=0.35)
    assert abs(np.log(ours / (1 - ours) / odds)) < 2  # from a group of 50 rows
    assert result.probabilities[:, 2].sum() == pytest.approx(np.sum(table()[1] == 2), rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("tail", ["t", "gamma", "background"])
def test_a_long_tail_is_no_rare_group(tail):
    rng = np.random.default_rng(2)
    tables = {
        "t": rng.standard_t(3, (30_000, 2)),
        "gamma": rng.gamma(2, size=(30_000, 2)) - 1,
        "background": np.vstack([rng.normal(size=(29_700, 3)), rng.uniform(-15, 15, (300, 3))]),
    }
    found = mm.cluster(tables[tail], **RUN)
    assert found.n_clusters == 1
    assert np.ptp(found.subset.chances) == 0


@pytest.mark.slow
def test_wild_cells_do_not_hide_a_rare_group():
    X, truth = table()
    X[:30, 1] = np.random.default_rng(4).uniform(100, 999, 30)
    found = mm.cluster(X, **RUN)
    assert np.sum(found.labels[30:] != truth[30:]) <= 5
    assert found.outliers[:30].all()


def test_chunks_make_no_difference_and_are_never_gathered(result, dask, monkeypatch):
    longest, joined = [], chunks.joined

    def watched(batches):
        longest.append(chunks.n_rows_of(rows := joined(batches)))
        return rows

    monkeypatch.setattr(chunks, "joined", watched)
    X = dask.array.from_array(table()[0], chunks=((9000, 0, 1, 9999, 9000, 12_000), (1, 1)))
    lazy = mm.cluster(X, **RUN)
    assert max(longest) <= 12_000
    assert isinstance(lazy.labels, dask.array.Array)
    np.testing.assert_array_equal(lazy.labels, result.labels)
    np.testing.assert_array_equal(lazy.outliers, result.outliers)
    np.testing.assert_allclose(lazy.probabilities, result.probabilities, atol=1e-9)
    np.testing.assert_array_equal(result.predict(X[X[:, 0] > 4]), result.labels[X[:, 0] > 4])


@pytest.mark.slow
def test_an_untidy_frame_is_labelled_saved_and_reported(dask, tmp_path):
    frame, truth = untidy()
    lazy = dask.dataframe.from_pandas(frame, npartitions=3)
    found = mm.BayesianClustering(subset=3000, draws=20, tune=20, chains=2, random_state=1).fit(
        lazy
    )
    labels, result = found.labels_.compute(), found.result_
    assert found.kinds_["n"] == found.kinds_["shuffled"] == "identifier"
    assert labels[5] == -1
    assert adjusted_rand_score(labels, truth) > 0.99
    assert np.mean(labels[truth == 2] == 2) > 0.9
    assert result.outliers[20_001].compute()
    assert 31_234 in result.subset.positions

    mm.save(result, tmp_path / "fit.nc")
    loaded = mm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.labels, labels)
    np.testing.assert_array_equal(loaded.predict(frame[:500]), labels[:500])
    with pytest.raises(ValueError, match=r"predict_proba\(X\)"):
        _ = loaded.probabilities
    page = loaded.report(tmp_path / "page.html", extra=lazy.assign(other=lazy.a > 4)).read_text()
    assert "3 groups in 39,999 rows" in page
    assert f"{result.sizes[0]:,}" in page
    assert "other" in page


def test_comparisons_and_used_are_of_every_row(result):
    truth = table()[1]
    assert result.used.shape == truth.shape
    np.testing.assert_array_equal(mm.aligned_labels(result, 2 - truth), 2 - result.labels)
    whole = mm.partition_distance(result.labels, truth > 0)
    assert mm.partition_distance(result, truth > 0) == pytest.approx(whole)
    assert len(mm.aligned_labels(result.best, result)) == len(result.subset.positions)


@pytest.mark.parametrize("count", [1, 2])
def test_a_rare_group_that_joins_another_keeps_its_own_density(result, count):
    np.testing.assert_allclose(
        result.cut(count).score_samples(CENTRES), result.score_samples(CENTRES), atol=0.05
    )


@pytest.mark.slow
def test_a_rare_line_has_its_own_share_of_a_prediction(dask):
    rng = np.random.default_rng(5)
    x, is_rare = rng.uniform(-3, 3, 20_000), rng.random(20_000) < 0.003
    frame = pd.DataFrame({"x": x, "y": np.where(is_rare, 50, x) + rng.normal(0, 0.5, len(x))})
    found = mm.cluster(frame, mm.Regression(response="y"), **RUN)
    assert found.sizes[1] == is_rare.sum()
    assert mm.predict_response(found, [[0.0]])["mean"][0] == pytest.approx(0.15, abs=0.07)
    lazy = mm.predict_response(found, dask.dataframe.from_pandas(frame[:9], npartitions=2))
    assert isinstance(lazy, dask.array.Array)
    np.testing.assert_allclose(lazy[:, 0], x[:9] + 0.15, atol=0.1)


@pytest.mark.slow
def test_a_rare_numbered_level_is_drawn():
    X = table()[0]
    frame = pd.DataFrame({"a": X[:, 0], "shop": np.arange(len(X)) % 5})
    frame.loc[31_234, "shop"] = 9
    found = mm.cluster(frame, kinds={"shop": "category"}, **RUN)
    assert 31_234 in found.subset.positions


def test_the_tree_counts_the_whole_tables_rows(result):
    names = [each.get_text() for each in mm.plots.tree(result, further=0).get_yticklabels()]
    assert sorted(names) == [f"group {k} ({size:,})" for k, size in enumerate(result.sizes)]


def test_cut_relabels_every_row(result, tmp_path):
    fewer = result.cut(2)
    assert fewer.sizes.sum() == 40_000
    assert fewer.probabilities.shape == (40_000, 2)
    mm.save(result, tmp_path / "fit.nc")
    loaded = mm.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.probabilities, result.probabilities)
    np.testing.assert_array_equal(loaded.cut(2, table()[0]).labels, fewer.labels)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).labels, result.labels)


@pytest.mark.slow
def test_a_named_family_and_another_estimate():
    rng = np.random.default_rng(3)
    truth = rng.choice(3, 20_000, p=SHARES)
    counts = rng.poisson(np.array([[2, 30], [30, 2], [60, 60]])[truth])
    found = mm.cluster(counts, mm.PoissonGamma(), estimate="map", **RUN)
    assert adjusted_rand_score(found.labels, truth) == 1


def test_a_table_with_nothing_to_cluster(dask):
    found = mm.cluster(dask.array.ones((5000, 2), chunks=2000), **RUN)
    assert found.sizes.tolist() == [5000]


def test_a_bad_cell_is_named_by_its_own_row(dask):
    X = table()[0]
    X[33_333, 1] = np.inf
    for fit in (lambda X: mm.cluster(X, **RUN), mm.fit_block_mixture):
        with pytest.raises(ValueError, match="row 33333, column 'x1'"):
            fit(dask.array.from_array(X, chunks=7000))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"subset": False}, "in memory"),
        ({"subset": 10}, "at least 1000"),
        ({"weights": np.ones(9)}, "weights"),
        ({"known": np.ones(9)}, "known"),
    ],
)
def test_what_cannot_be_done_is_refused(dask, options, cause):
    with pytest.raises(ValueError, match=cause):
        mm.cluster(dask.array.ones((9, 2)), **options)
