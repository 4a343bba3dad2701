"""A mixture from stated parameters, such as a paper's, to be used as a fitted one is."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from mapmix.arrays import Floats
from mapmix.data.prepared import PreparedTable
from mapmix.data.table import Table, default_names
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.models.covariance_structure import count_parameters, make_structure


def given_mixture(
    weights: Any, means: Any, covariances: Any, columns: Sequence[str] | None = None
) -> BlockMixtureFit:
    """It has no rows and no likelihood. Its blocks are those that the covariances' zeros leave.

    >>> given_mixture([1, 3], [0, 10], [1, 4]).predict([[1.0], [7.0]])
    array([0, 1])
    """
    columns = getattr(means, "columns", None) if columns is None else columns
    weights, means = _numbers("weights", weights), _numbers("means", means)
    if weights.ndim != 1 or len(weights) == 0 or (weights <= 0).any():
        raise ValueError("weights must be a positive number for each component")
    means = means[:, None] if means.ndim == 1 else means
    if means.ndim != 2 or len(means) != len(weights) or means.size == 0:
        raise ValueError(f"means needs a row for each of {len(weights)} weights, not {means.shape}")
    n_components, size = means.shape
    names = default_names(size) if columns is None else tuple(map(str, columns))
    if len(names) != size:
        raise ValueError(f"there are {len(names)} names for {size} columns")
    covariances = _covariances(_numbers("covariances", covariances), n_components, size)
    n_blocks, block_of_column = connected_components((covariances != 0).any(axis=0))
    blocks = [np.flatnonzero(block_of_column == block).tolist() for block in range(n_blocks)]
    structure = make_structure((block, "VVV") for block in blocks)
    none, no_counts = np.empty(0), np.empty(0, dtype=np.int64)
    return BlockMixtureFit(
        *(PreparedTable.of(Table(np.empty((0, size)), names)), weights / weights.sum()),
        *(means, covariances, block_of_column.astype(np.int64)),
        block_models=tuple(block.model for block in structure),
        labels=no_counts,
        log_likelihood=math.nan,
        n_parameters=count_parameters(structure, n_components, False),
        bic=math.nan,
        icl=math.nan,
        n_iter=0,
        converged=True,
        standardize=False,
        equal_weights=False,
        criterion="bic",
        notes=("The parameters were given, not fitted.",),
        merges=no_counts.reshape(0, 2),
        merge_gains=none,
        tried_n_components=no_counts,
        tried_models=(),
        tried_structures=(),
        tried_log_likelihood=none,
        tried_n_parameters=no_counts,
        tried_bic=none,
        tried_icl=none,
        tried_status=(),
    )


def _numbers(name: str, given: Any) -> Floats:
    try:
        values = np.array(given, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be an array of numbers") from None
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must be finite")
    return values


def _covariances(given: Floats, n_components: int, size: int) -> Floats:
    shape = n_components, size, size
    given = given.reshape(-1, 1, 1) if size == 1 else given
    if given.shape not in (shape, shape[1:], (1, size, size)):
        raise ValueError(
            f"covariances must have the shape {shape} or {shape[1:]}, not {given.shape}"
        )
    matrices = np.broadcast_to(given, shape)
    for k, matrix in enumerate(matrices):
        scale = np.sqrt(np.abs(np.diag(matrix))) + 1e-150
        unitless = matrix / scale / scale[:, None]
        if not np.allclose(unitless, unitless.T) or np.linalg.eigvalsh(unitless)[0] <= 1e-14:
            raise ValueError(f"covariance {k} is not symmetric and positive definite")
    return np.asarray((matrices + matrices.mT) / 2)
