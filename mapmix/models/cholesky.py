"""Small positive definite matrices, inverted in place: LAPACK would cost more than the sums."""

import math

from mapmix.arrays import Floats
from mapmix.compiled.jit import inner

SINGULAR = 1e-13  # a pivot this far below its diagonal entry is rounding error


@inner
def whiten(matrix: Floats, whitener: Floats) -> float:
    """Invert the Cholesky factor of ``matrix``. Returns log|matrix|, or NaN if it is singular."""
    log_determinant = 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for m in range(j):
                rest -= whitener[i, m] * whitener[j, m]
            if j < i:
                whitener[i, j] = rest * whitener[j, j]
            elif rest > SINGULAR * abs(matrix[i, i]):
                whitener[i, i] = 1 / math.sqrt(rest)
                log_determinant += math.log(rest)
            else:
                return math.nan
    for i in range(len(matrix)):
        for j in range(i):
            total = 0.0
            for m in range(j, i):
                total += whitener[i, m] * whitener[m, j]
            whitener[i, j] = -total * whitener[i, i]
    return log_determinant


@inner
def invert_whitened(whitener: Floats, inverse: Floats) -> None:
    """inverse = W'W."""
    for i in range(len(whitener)):
        for j in range(i + 1):
            total = 0.0
            for m in range(i, len(whitener)):
                total += whitener[m, i] * whitener[m, j]
            inverse[i, j] = inverse[j, i] = total
