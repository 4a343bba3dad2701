"""The compiled Cholesky routines against SciPy."""

import numpy as np
import pytest
from scipy import linalg

from mapmix.models.cholesky import invert_whitened, whiten


@pytest.mark.parametrize("d", [1, 3, 4, 5, 11])
def test_whitener_determinant_and_inverse(d):
    rows = np.random.default_rng(d).normal(size=(d + 3, d))
    matrix, whitener, inverse = rows.T @ rows, np.zeros((d, d)), np.empty((d, d))
    assert whiten(matrix, whitener) == pytest.approx(np.log(linalg.det(matrix)))
    np.testing.assert_allclose(
        whitener @ linalg.cholesky(matrix, lower=True), np.eye(d), atol=1e-12
    )
    invert_whitened(whitener, inverse)
    np.testing.assert_allclose(inverse, linalg.inv(matrix))


def test_a_singular_matrix_has_no_determinant():
    assert np.isnan(whiten(np.ones((3, 3)), np.zeros((3, 3))))
