"""The sufficient statistic T and the base measure h, as far as a family's interface shows them.

Both matter only up to affine functions of T, so what counts is the dimension that T spans on the
rows at hand: counts span one, and so do collinear rows under ``Normal``.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from mapmix.arrays import Floats, Ints
from mapmix.models.algebra import cluster_rows
from mapmix.models.component import Component

_NEGLIGIBLE = 1e-14  # a direction this thin, beside each row's own size, is rounding error


def _scaled(terms: Floats) -> Floats:
    """Columns about their medians, in units that an outlier cannot set."""
    offsets = terms - np.median(terms, axis=0)
    varying = offsets[:, offsets.any(axis=0)]
    scales = [np.median(np.abs(column[column != 0])) for column in varying.T]
    return np.asarray(varying / np.array(scales))


def independent_columns(terms: Floats) -> Floats:
    """Enough of the columns, rescaled, to give all the others as affine functions."""
    terms = _scaled(terms)
    if terms.shape[1] < 2:
        return terms
    differences = terms - terms[np.abs(terms).max(axis=1).argmin()]
    differences /= np.maximum(np.abs(differences).max(axis=1, keepdims=True), 1)
    triangle, order = linalg.qr(differences, mode="r", pivoting=True)
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > _NEGLIGIBLE * np.sqrt(len(terms)))
    return np.asarray(terms[:, np.sort(order[: max(rank, 1)])])


def sufficient_statistic(component: Component, X: Floats) -> Floats:
    """T, of shape (row, dimension)."""
    features, curvature = component.features(X), component.curvatures()[-1]
    return independent_columns(curvature.terms(features - np.median(features, axis=0)))


class Lifted(NamedTuple):
    """The rows as points in three dimensions, where pricing turns its planes."""

    statistic: Floats  # (row, 2): T, padded with zeros
    log_h: Floats  # less ``log_base``, and up to an affine function of T
    rounding_error: float  # an estimate of the most that misplacing rows by rounding can hide


def lift(component: Component, X: Floats, labels: Ints) -> Lifted:
    """``labels`` is a good partition; its clusters show how steep the planes that matter are."""
    statistic = np.column_stack([sufficient_statistic(component, X), np.zeros((len(X), 2))])
    log_h = component.log_h_in_kernel(X)
    # A row on the wrong side of a plane costs its distance from it: a rounding of these sizes.
    origin, magnitude = np.median(component.features(X), axis=0), float(np.abs(log_h).sum())
    for rows in cluster_rows(X, labels, int(labels.max()) + 1):
        plane = component.expected_log_likelihood(rows)
        magnitude += float(np.abs(plane(component.features(rows)) - plane(origin[None])).sum())
    return Lifted(statistic[:, :2], log_h, 4 * float(np.finfo(float).eps) * magnitude)
