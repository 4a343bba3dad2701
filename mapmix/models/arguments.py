"""Checks on hyperparameters. Every error names the argument; None always passes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats

Check = Callable[[str, Any], Any]


def check_fields(owner: object, **checks: Check) -> None:
    """Replace fields of a frozen dataclass by their checked values."""
    for name, check in checks.items():
        if (value := getattr(owner, name)) is not None:
            object.__setattr__(owner, name, check(name, value))


def numbers(name: str, value: Any, max_dimensions: int = 1) -> Floats:
    try:
        array = np.array(value, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be numeric, not {value!r}") from None
    if array.ndim > max_dimensions or array.size == 0:
        wanted = ("a number", "a number or a vector", "a number, a vector or a matrix")
        raise ValueError(f"{name} must be {wanted[max_dimensions]}; its shape is {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite, not {value!r}")
    array.flags.writeable = False
    return array


def number(name: str, value: Any) -> float:
    return float(numbers(name, value, max_dimensions=0))


def positives(name: str, value: Any) -> Floats:
    array = numbers(name, value)
    if (array <= 0).any():
        raise ValueError(f"{name} must be positive, not {value!r}")
    return array


def positive(name: str, value: Any) -> float:
    return float(positives(name, number(name, value)))


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def covariance(name: str, value: Any) -> Floats:
    """A variance, a variance for each column, or a symmetric positive definite matrix."""
    matrix = numbers(name, value, max_dimensions=2)
    if matrix.ndim < 2:
        return positives(name, value)
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be square; its shape is {matrix.shape}")
    scales = np.sqrt(np.abs(np.diag(matrix)))
    if (np.abs(matrix - matrix.T) > 1e-8 * np.outer(scales, scales)).any():
        raise ValueError(f"{name} must be symmetric")
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ValueError(f"{name} must be positive definite") from None
    return numbers(name, (matrix + matrix.T) / 2, max_dimensions=2)


def widened(
    owner: Any, n_columns: int, vectors: tuple[str, ...] = (), matrices: tuple[str, ...] = ()
) -> Any:
    """A copy in which the named fields are full vectors and full matrices."""
    full = {}
    for name in (*vectors, *matrices):
        if (value := getattr(owner, name)) is None:
            continue
        if value.ndim and len(value) != n_columns:
            raise ValueError(f"{name} is for {len(value)} column(s), but X has {n_columns}")
        full[name] = value if value.ndim == 2 else np.broadcast_to(value, n_columns)
        if name in matrices and value.ndim < 2:
            full[name] = np.diag(full[name])
    return replace(owner, **full)
