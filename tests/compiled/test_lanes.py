"""The vector arithmetic under the kernels, against NumPy."""

import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from mapmix.compiled import elementary, lanes


@numba.njit
def evaluate(values, out):
    source, target = lanes.as_lanes(values), lanes.as_lanes(out)
    for entry in range(len(values)):
        x, result = source[entry], lanes.skip(target, 7 * entry)
        result[0] = elementary.exp(x)
        result[1] = elementary.log(x)
        result[2] = elementary.log1p(x)
        result[3] = lanes.cumulative(x)
        result[4] = lanes.largest(x)
        result[5] = lanes.count(-x < 0) + x[3]
        result[6] = lanes.lookup(values, 7 - lanes.lane_numbers())


def test_lanes_agree_with_numpy():
    rng = np.random.default_rng(0)
    x = np.concatenate(
        [
            rng.uniform(-699, 700, (500, 8)),
            rng.uniform(-1, 3, (500, 8)),
            10.0 ** rng.uniform(-290, 2, (500, 8)),
        ]
    )
    out = np.empty((len(x), 7, 8))
    evaluate(x, out)
    with np.errstate(invalid="ignore"):
        for field, function in enumerate([np.exp, np.log, np.log1p]):
            assert_allclose(out[:, field], function(x), rtol=2e-15)
    assert_allclose(out[:, 3], x.cumsum(axis=1), atol=1e-11)
    assert_array_equal(out[:, 4, 0], x.max(axis=1))
    assert_array_equal(out[:, 5, 0], (x > 0).sum(axis=1) + x[:, 3])
    assert_array_equal(out[0, 6], x[0, ::-1])


def test_exp_of_minus_infinity_is_zero_and_nan_spreads():
    x = np.array([[-np.inf, -701, np.nan, 0, 1, 2, 3, 4]])
    out = np.empty((1, 7, 8))
    evaluate(x, out)
    assert_array_equal(out[0, 0, :4], [0, 0, np.nan, 1])
