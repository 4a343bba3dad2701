"""Survey weights are relative, and counts are copies, in both engines."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from mapmix.data.repeats import times_copied
from mapmix.data.resampling import MOST_COPIES, rows_to_model
from mapmix.data.weights import read_weighting

QUICK = {"draws": 60, "chains": 2, "seed": 0, "n_jobs": 1, "progress": False}
ENGINES = {"em": mm.fit_block_mixture, "bayes": lambda X, **w: mm.cluster(X, **w, **QUICK)}


@pytest.fixture(params=ENGINES)
def fit(request):
    return ENGINES[request.param]


def three_groups():
    rng, labels = np.random.default_rng(0), np.arange(180) % 3
    return (rng.normal(size=(180, 3)) + 7 * np.eye(3)[labels]).round(1), labels, rng


def test_only_the_ratios_of_weights_matter(fit):
    X, labels, rng = three_groups()
    weights = rng.uniform(0.5, 5, len(X))
    small, large = fit(X, weights=weights), fit(X, weights=1000 * weights)
    np.testing.assert_allclose(small.predict_proba(X), large.predict_proba(X))
    assert adjusted_rand_score(labels, large.labels) == 1


def test_weights_set_the_shares_and_weightless_rows_are_still_labelled(fit):
    X, labels, _ = three_groups()
    found = fit(X, weights=np.array([3, 1, 0])[labels])
    assert found.n_clusters == 2
    assert (found.labels >= 0).all()
    rng = np.random.default_rng(1)
    x, side = rng.normal(size=400), np.arange(400) % 2
    found = fit(x + 10 * side, weights=1 + 2 * side)
    assert sorted(found.profile().sizes.share) == pytest.approx([0.25, 0.75], abs=0.02)


def test_a_histogram_gives_the_answer_of_its_rows(fit):
    rng = np.random.default_rng(0)
    x = np.sort(np.r_[rng.normal(0, 3, 300), rng.normal(15, 3, 150)].round())
    values, counts = np.unique(x, return_counts=True)
    rows, histogram = fit(x), fit(values, counts=counts)
    assert histogram.n_clusters == 2
    np.testing.assert_allclose(histogram.predict_proba(values), rows.predict_proba(values))
    np.testing.assert_array_equal(histogram.labels.repeat(counts), rows.labels)


@pytest.mark.parametrize("estimator", [mm.BlockGaussianMixture(), mm.BayesianClustering(draws=60)])
@pytest.mark.parametrize(("low", "high"), [(2, 3), (10, 11), (500, 5000)])
def test_sample_weights_in_the_thousands_are_safe(estimator, low, high):
    X, labels, rng = three_groups()
    estimator.set_params(random_state=0).fit(X, sample_weight=rng.integers(low, high, len(X)))
    assert adjusted_rand_score(labels, estimator.labels_) == 1


def test_sample_weight_is_counts_only_if_it_looks_so():
    grid, scattered = np.arange(30.0)[:, None], np.random.default_rng(0).normal(size=(30, 1))
    assert not read_weighting(grid, sample_weight=np.arange(500, 530)).relative
    assert not read_weighting(scattered, sample_weight=np.arange(30) % 4).relative
    assert read_weighting(scattered, sample_weight=np.arange(500, 530)).relative
    assert read_weighting(grid // 2, sample_weight=np.arange(500, 530)).relative
    assert read_weighting(grid, sample_weight=np.full(30, 1.5)).relative


def test_copying_is_told_from_rounding():
    X, _, rng = three_groups()
    assert times_copied(X, np.full(len(X), 7.0)) == pytest.approx(7, rel=0.02)
    assert times_copied(rng.normal(0, 2, (5000, 2)).round(), np.ones(5000)) == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_resample_has_each_row_as_often_as_it_should_to_within_one(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.normal(size=(200, 2)), rng.lognormal(size=200) * (rng.random(200) < 0.9)
    for scaled, relative, size in (
        (weights, True, weights.sum() ** 2 / (weights**2).sum()),
        ((1e12 * weights).round(), False, MOST_COPIES),
    ):
        copies = np.bincount(rows_to_model(X, scaled, relative), minlength=200)
        assert copies.sum() == round(size)
        assert (np.abs(copies - round(size) * weights / weights.sum()) < 1).all()


@pytest.mark.parametrize("shift", [0, 1])
def test_a_weighted_result_answers_for_every_row_and_is_saved(shift, tmp_path):
    X, labels, _ = three_groups()
    frame = pd.DataFrame(X, columns=list("abc"))
    frame.iloc[4] = np.nan
    counts = np.arange(180) // 3 % 3 + shift  # with no shift, as many copies as rows
    mm.save(mm.cluster(frame, counts=counts, **QUICK), tmp_path / "fit.nc")
    result = mm.load(tmp_path / "fit.nc")
    assert np.flatnonzero(result.labels < 0).tolist() == [4]
    for each in (result.labels, result.cut(3).labels, mm.membership(result).argmax(axis=1)):
        assert adjusted_rand_score(labels[5:], each[5:]) == 1
    assert len(mm.compare_estimates(result).estimates["MAP"]) == 180


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"weights": [1, 2]}, "one entry a row"),
        ({"weights": [1, -1, 1, 1]}, "-1.0 in row 1"),
        ({"weights": [0] * 4}, "zero"),
        ({"counts": [1, 1, 2.5, 1]}, "2.5 in row 2"),
        ({"counts": [1] * 4, "weights": [1] * 4}, "only one"),
    ],
)
def test_bad_weights_are_refused(fit, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fit([[0.0], [1], [3], [7]], **arguments)


def test_counts_on_finely_recorded_rows_still_shape_the_groups():
    X = np.random.default_rng(0).uniform([-4, -3], [10, 3], (400, 2))
    bumps = sum(np.exp(-((X - [centre, 0]) ** 2).sum(axis=1) / 2) for centre in (0, 6))
    assert mm.cluster(X, counts=1 + (100 * bumps).round(), **QUICK).n_clusters == 2


def test_a_serial_number_and_a_rare_level_survive_the_resample():
    X, labels, rng = three_groups()
    frame = pd.DataFrame(X, columns=list("abc")).assign(number=range(180))
    frame["site"] = ["rare", *rng.choice(["north", "south"], 179)]
    result = mm.cluster(frame, weights=[1e-6, *rng.lognormal(0, 0.7, 179)], **QUICK)
    assert "number" not in result.data.columns
    assert adjusted_rand_score(labels, result.labels) == 1


def test_serial_numbers_and_names_are_not_clustered_with_counts():
    X, labels, rng = three_groups()
    frame = pd.DataFrame(X, columns=list("abc")).assign(number=range(180))
    frame["name"] = [f"site {i}" for i in range(180)]
    result = mm.cluster(frame.iloc[::2], counts=rng.integers(2, 5, 90), **QUICK)
    assert result.data.columns == ("a", "b", "c")
    assert adjusted_rand_score(labels[::2], result.labels) == 1


@pytest.mark.parametrize("given", ["weights", "counts"])
def test_the_bins_of_a_histogram_are_not_row_numbers(given):
    grid = pd.DataFrame(np.indices((20, 6)).reshape(2, -1).T, columns=["x", "y"])
    bumps = sum(np.exp(-((grid.x - x) ** 2 + (grid.y - 3) ** 2) / 4) for x in (4, 15))
    grid["n"] = (10 * bumps).round()
    for frame in grid, grid[grid.y == 3].drop(columns="y"):
        result = mm.cluster(frame, **{given: frame["n"]}, **QUICK)
        assert result.data.columns == tuple(frame.columns[:-1])
