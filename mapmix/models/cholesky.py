"""Small positive definite matrices, inverted in place: LAPACK would cost more than the sums."""

import math

import numpy as np

from mapmix.arrays import Floats
from mapmix.compiled.jit import inlined, inner

SINGULAR = 1e-13  # a pivot this far below its diagonal entry is rounding error


@inner
def factorise(matrix: Floats, factor: Floats) -> float:
    """The Cholesky factor, with its diagonal inverted. Returns log|matrix|, or NaN if singular."""
    log_determinant = 0.0
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j] - dot(factor[i], factor[j], j)
            if j < i:
                factor[i, j] = rest * factor[j, j]
            elif rest > SINGULAR * abs(matrix[i, i]):
                factor[i, i] = 1 / math.sqrt(rest)
                log_determinant += math.log(rest)
            else:
                return math.nan
    return log_determinant


@inlined
def dot(left: Floats, right: Floats, length: int) -> float:
    """Of the first entries, four at a time so that no term waits for another."""
    total, whole = 0.0, length - length % 4
    for i in range(whole // 4):
        a, b = np.uint64(4 * i), np.uint64(4 * i + 1)
        c, d = np.uint64(4 * i + 2), np.uint64(4 * i + 3)
        total += (left[a] * right[a] + left[b] * right[b]) + (
            left[c] * right[c] + left[d] * right[d]
        )
    for i in range(whole, length):
        total += left[np.uint64(i)] * right[np.uint64(i)]
    return total


@inner
def invert_factor(factor: Floats) -> None:
    """Turn what ``factorise`` left into the inverse of the Cholesky factor: a whitener."""
    for i in range(len(factor)):
        for j in range(i):
            factor[i, j] = -dot(factor[i, j:], factor[j:, j], i - j) * factor[i, i]


@inner
def whiten(matrix: Floats, whitener: Floats) -> float:
    """Invert the Cholesky factor of ``matrix``. Returns log|matrix|, or NaN if it is singular."""
    log_determinant = factorise(matrix, whitener)
    if not math.isnan(log_determinant):
        invert_factor(whitener)
    return log_determinant


@inner
def invert_whitened(whitener: Floats, inverse: Floats) -> None:
    """inverse = W'W."""
    for i in range(len(whitener)):
        for j in range(i + 1):
            total = dot(whitener[i:, i], whitener[i:, j], len(whitener) - i)
            inverse[i, j] = inverse[j, i] = total
