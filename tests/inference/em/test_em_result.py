"""A fit carries its model and data, and reads new rows by name."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

import mapmix as mm


@pytest.fixture(scope="module")
def frame():
    frame = mm.datasets.load("faithful").assign(total=lambda f: f.sum(axis=1), constant=7.0)
    frame.iloc[5] = np.nan
    return frame[["constant", "eruptions", "waiting", "total"]]


@pytest.fixture(scope="module")
def fit(frame):
    return mm.fit_block_mixture(frame, 2, covariance="VVV")


def test_the_model_gives_the_log_likelihood_of_the_data(fit):
    model, data = fit.model, fit.data
    assert data.columns == ("eruptions", "waiting")
    assert np.flatnonzero(~data.used).tolist() == np.flatnonzero(fit.labels < 0).tolist() == [5]
    components = map(multivariate_normal, model.means, model.covariances, strict=True)
    density = model.weights @ [component.pdf(data.values) for component in components]
    assert np.log(density).sum() == pytest.approx(fit.log_likelihood)


def test_new_rows_are_read_by_name(fit, frame):
    other = frame[["waiting", "eruptions"]].assign(name="text")
    np.testing.assert_array_equal(fit.predict(other), fit.labels)
    with pytest.raises(ValueError, match=r"lacks the columns \['waiting'\]"):
        fit.predict(frame.rename(columns={"waiting": "Waiting"}))


@pytest.mark.filterwarnings("error")
def test_a_row_too_far_out_to_square_still_gets_probabilities(frame):
    fit = mm.fit_block_mixture(frame.to_numpy()[:, 1:3] * 1e-100, 2, covariance="VVV")
    assert fit.predict_proba([[1e100, 1e100], [1e100, np.nan]]).sum(axis=1) == pytest.approx(1)
