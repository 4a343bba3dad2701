"""Whether a partition has the geometry that every MAP partition has.

Any two clusters of a MAP partition of distinct rows lie on opposite sides of a level set of a
linear function of the sufficient statistic T (Theorem 2.5 of "A note on the geometry of the MAP
partition"). The first function to try is the Bayesian discriminant g_a - g_b, with

    g_c(x) = E[log likelihood of x | the rows of c]

or, for a linear boundary, its tangent midway between the clusters. A programme decides the rest.
"""

from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from mapmix.analysis.separability.results import PairSeparation, Separability, Witness
from mapmix.analysis.separability.separators import (
    Overlap,
    Separator,
    as_separator,
    checked_separator,
    rounding_allowance,
    separate,
)
from mapmix.arrays import Floats, Ints
from mapmix.data.labels import NO_CLUSTER, as_labels
from mapmix.data.prepared import PreparedTable, prepare_table
from mapmix.data.reading import as_table
from mapmix.inference.mcmc.pilot import fitted_to
from mapmix.inference.results import data_of, mixture_of
from mapmix.models.algebra import cluster_rows
from mapmix.models.component import Component
from mapmix.models.geometry import Quadratic
from mapmix.models.mixture import Mixture, as_mixture, table_and_model

MOST_CLUSTERS = 1000
_NEEDS_EVERY_CELL = (
    "a row with a missing value lies on neither side of a boundary; pass as X the .data of a "
    "result, in which such cells are filled in"
)


def separability(X: Any, labels: Any, model: Mixture | Component | None = None) -> Separability:
    """For each pair of clusters, a function that separates them or a witness that none does.

    A partition of distinct rows that is not separable is not the MAP, whatever the partition prior.

    Parameters
    ----------
    X
        An array or a data frame, with a row for each observation.
    labels
        A cluster name of any kind for each row, or any result. X is then matched to the result's
        columns, and if it is the same table, takes from it any cells that are missing.
    model
        Its family sets which boundaries count. By default it is the result's model, or else
        ``mm.Mixture()``. Hyperparameters that it leaves out are fitted to the labels.

    Examples
    --------
    >>> import mapmix as mm
    >>> x, labels = [-4, -1, 0, 1, 5], ["out", "in", "in", "in", "out"]
    >>> mm.separability(x, labels)["in", "out"].family
    'elliptic'
    >>> mm.separability(x, labels, mm.Normal()).separable
    False
    """
    table, model = _table_and_model(X, labels, model)
    names, numbers = _names_and_numbers(table.to_used_rows(labels), len(table.values))
    if len(names) > MOST_CLUSTERS:
        raise ValueError(f"labels has {len(names):,} clusters; the limit is {MOST_CLUSTERS:,}")
    model = fitted_to(table.values, model, numbers)
    geometry = _Geometry(table, numbers, model.component)
    terms = model.component.feature_names(
        table.rescaling.working_names if table.rescaling else table.columns
    )
    ranges = [np.array([points.min(axis=0), points.max(axis=0)]) for points in geometry.points]
    pairs = tuple(
        geometry.examine(a, b, PairSeparation((names[a], names[b]), terms, (ranges[a], ranges[b])))
        for a, b in combinations(range(len(names)), 2)
    )
    return Separability(pairs, names, table.to_all_rows(numbers, NO_CLUSTER), model, table)


def _table_and_model(
    X: Any, labels: Any, given: Mixture | Component | None
) -> tuple[PreparedTable, Mixture]:
    """Functions are of all the columns, unless a result or its model has set some aside."""
    model = as_mixture(mixture_of(labels) if given is None else given)
    data = data_of(labels)
    if model.treatments:
        if data and data.treatments and given is None and data.is_of(X):
            return data, model
        return table_and_model(X, model, allow_missing=False)
    if data and (
        given is None or (model.sets_columns_aside(len(data.given.columns)) and data.is_of(X))
    ):
        table = data.match(X)
    else:
        table = as_table(X, model, allow_missing=True)
    if data and data.agrees_with(table.values):
        table = data
    elif isinstance(X, PreparedTable) and X.agrees_with(table.values):
        table = X
    elif data and len(table.values) == len(data.used):
        table = PreparedTable.of(table, used=data.used)
    elif model.component.left_out:
        table = PreparedTable.of(table)
    else:
        table = prepare_table(table, model, keep_empty_rows=True)
    table.refuse(np.isnan(table.values), _NEEDS_EVERY_CELL)
    return table, model.for_table(table)


def _names_and_numbers(given: Any, n_rows: int) -> tuple[tuple[Any, ...], Ints]:
    """The clusters' names, sorted if they can be, and each row's position among them."""
    numbers = as_labels(given, n_rows)
    example = np.empty(numbers.max() + 1, dtype=np.int64)
    example[numbers] = np.arange(n_rows)
    names = given[example].tolist()
    try:
        order = sorted(range(len(names)), key=names.__getitem__)
    except TypeError:
        order = list(range(len(names)))
    return tuple(names[k] for k in order), np.argsort(order)[numbers]


class _Geometry:
    """What all pairs of clusters share."""

    def __init__(self, table: PreparedTable, labels: Ints, component: Component) -> None:
        X, self.row_numbers = table.values, table.rows
        self.families = component.curvatures()
        self.members = cluster_rows(np.arange(len(X)), labels)
        self.points, self.rules = [], []
        for rows in self.members:
            values = X[rows]
            self.points.append(component.features(values))
            self.rules.append(replace(component.expected_log_likelihood(values), constant=0.0))
        self.means = np.array([each[0] + (each - each[0]).mean(axis=0) for each in self.points])
        # Entry (a, b) is the slope of g_a - g_b midway between the two means.
        slopes = np.array([self._midway_slopes(a) for a in range(len(self.rules))])
        self.tangents = slopes - slopes.transpose(1, 0, 2)
        self.reaches = np.array([self._reaches(a) for a in range(len(self.rules))])

    def _midway_slopes(self, a: int) -> Floats:
        rule = self.rules[a]
        if rule.quadratic is None:
            return np.broadcast_to(rule.linear, self.means.shape)
        doubled_offsets = (self.means - rule.centre) + (self.means[a] - rule.centre)
        return np.asarray(rule.linear + doubled_offsets @ rule.quadratic)

    def _reaches(self, a: int) -> Floats:
        """How far the cluster reaches from its mean down each tangent, and a bound on the error."""
        lowest, extent = np.full(len(self.means), np.inf), np.zeros(self.means.shape[1])
        for block in np.array_split(self.points[a], 1 + len(self.points[a]) // 4096):
            offsets = (block - self.means[a]).T
            lowest = np.minimum(lowest, (self.tangents[a] @ offsets).min(axis=1))
            extent = np.maximum(extent, np.abs(offsets).max(axis=1))
        extents = extent + np.abs(self.means - self.means[a])
        errors = rounding_allowance(len(extent)) * (np.abs(self.tangents[a]) * extents).sum(axis=1)
        return np.column_stack([-lowest, errors])

    def _by_tangent(self, a: int, b: int) -> Separator | None:
        slope, (reach_a, error_a), (reach_b, error_b) = (
            self.tangents[a, b],
            self.reaches[a, b],
            self.reaches[b, a],
        )
        distance = slope @ (self.means[a] - self.means[b])
        gap = distance - reach_a - reach_b
        if not gap > 4 * (error_a + error_b):
            return None
        function = Quadratic(self.means[a], float(reach_a + gap / 2), slope)
        return as_separator(function, float(gap), float(distance))

    def examine(self, a: int, b: int, pair: PairSeparation) -> PairSeparation:
        """The blank record, filled in."""
        if found := self._by_tangent(a, b):
            return _separated(pair, self.families[0].name, found)
        points = np.vstack([self.points[a], self.points[b]])
        first = np.arange(len(points)) < len(self.points[a])
        if tie := self._tie(a, b):
            return replace(pair, witness=self._witness(a, b, tie), tied=True)
        rule = self.rules[a] - self.rules[b]
        guess = replace(rule, constant=0.0)(points)
        simplest = True
        for family in self.families:
            closed_form = family is self.families[-1] and checked_separator(rule, points, first)
            answer = closed_form or separate(points, first, family, guess)
            if isinstance(answer, Separator):
                return replace(_separated(pair, family.name, answer), simplest=simplest)
            simplest = answer is not None
        if isinstance(answer, Overlap):
            return replace(pair, witness=self._witness(a, b, answer))
        return pair

    @cached_property
    def _hashes(self) -> list[Any]:
        """For each cluster, its points' distinct hashes, and a point that has each."""
        import pandas as pd

        hashes = []
        for points in self.points:
            combined = np.zeros(len(points), dtype=np.uint64)
            for column in points.T:
                combined = pd.util.hash_array(combined) ^ pd.util.hash_array(column + 0.0)
            hashes.append(np.unique(combined, return_index=True))
        return hashes

    def _tie(self, a: int, b: int) -> Overlap | None:
        (hashes_a, points_a), (hashes_b, points_b) = self._hashes[a], self._hashes[b]
        _, in_a, in_b = np.intersect1d(hashes_a, hashes_b, assume_unique=True, return_indices=True)
        for i, j in zip(points_a[in_a], points_b[in_b], strict=True):
            if np.array_equal(self.points[a][i], self.points[b][j]):
                return Overlap(np.array([i, len(self.points[a]) + j]), np.ones(2))
        return None

    def _witness(self, a: int, b: int, overlap: Overlap) -> Witness:
        rows = self.row_numbers[np.concatenate([self.members[a], self.members[b]])[overlap.points]]
        first = overlap.points < len(self.members[a])
        return Witness(
            (rows[first], rows[~first]), (overlap.weights[first], overlap.weights[~first])
        )


def _separated(pair: PairSeparation, family: str, found: Separator) -> PairSeparation:
    return replace(pair, family=family, function=found.function, margin=found.margin)
