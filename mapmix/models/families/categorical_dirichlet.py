"""Categories. In each column, independently,

    p ~ Dirichlet(alpha)
    x ~ Categorical(p)

so T(x) marks the level of x, and h(x) = 1. A cluster of k rows, n_l of them at level l, has

    f_k = product of Gamma(alpha_l + n_l) / Gamma(alpha_l)  x  Gamma(A) / Gamma(A + k)

with A the sum of alpha. The levels of all columns are numbered together, column after column.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma

from mapmix.arrays import Floats, Ints
from mapmix.compiled.elementary import log
from mapmix.compiled.jit import compiled, compiled_methods, inner
from mapmix.compiled.lanes import LaneArray, Lanes, broadcast, lookup, maximum, where
from mapmix.data.levels import Levels, as_levels, level_values, unknown_level
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra
from mapmix.models.component import Component, Encoding
from mapmix.models.families.independent_columns import IndependentColumns, draw_gamma
from mapmix.models.families.level_layout import LevelLayout
from mapmix.models.geometry import Quadratic
from mapmix.models.hyperpriors import TRIES, Hypermodel, Hyperprior, Step, Values, shrink_window

MOST_LEVELS = 1000  # in one column; the MAP search holds an indicator of each for every row
TYPICAL_COUNT = 0.5  # of a level, a priori: Jeffreys' value


@dataclass(frozen=True, eq=False, repr=False)
class CategoricalDirichlet(Component):
    """Clusters of unordered categories, given as text, numbers or pandas categoricals.

    This is latent class analysis. MAP clusters are separated by sums of one score for each answer.

    Parameters
    ----------
    alpha
        Prior counts: a number, one for each level, or a list of those for each column. Sampled if
        left out. It is kept as a matrix (column, level), with 0 past a column's last level.
    levels
        A list of the levels, or such a list for each column. By default they are a pandas
        categorical's own, or else the column's distinct cells in sorted order.
    """

    alpha: Any = None
    levels: Any = ()

    def __post_init__(self) -> None:
        arguments.check_fields(self, alpha=_prior_counts)
        object.__setattr__(self, "levels", _level_lists(self.levels))

    def categories(self, columns: tuple[str, ...]) -> dict[int, Levels]:
        if len(self.levels) not in (0, 1, len(columns)):
            raise ValueError(f"levels is for {len(self.levels)} columns, but X has {len(columns)}")
        given = self.levels or ((),)
        return {j: given[j % len(given)] for j in range(len(columns))}

    def for_table(self, table: Table) -> Self:
        given = self.categories(table.columns)
        levels = tuple(_levels_in(table, j, given[j]) for j in range(len(table.columns)))
        if self.alpha is None:
            return replace(self, levels=levels)
        return replace(self, levels=levels, alpha=_widened(self.alpha, levels, table.columns))

    @cached_property
    def _layout(self) -> LevelLayout:
        return LevelLayout.of(self.levels)

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        layout = LevelLayout.of(prior["levels"])
        cells = X[:, layout.columns]
        counts = algebra.sums(1.0 * (cells >= layout.values) * (cells <= layout.values), labels)
        return _log_integral(algebra.sizes(labels), counts, algebra, prior["alpha"], layout)

    def log_marginals(self, X: Floats, labels: Ints) -> Floats:
        """As ``formula``, without its matrix of every row by every level."""
        counts = self._layout.counts(self._layout.numbers(X), labels)
        return np.asarray(
            _log_integral(NUMPY.sizes(labels), counts, NUMPY, self.alpha, self._layout)
        )

    def encode(self, X: Floats) -> Encoding:
        numbers, alpha = self._layout.numbers(X), self.alpha[self._layout.used]
        constants = -np.log(self.alpha.sum(axis=1)[:, None] + np.arange(len(X) + 1.0)).sum(axis=0)
        digits = max(-np.log10(alpha.min()), np.log10(alpha.max() + len(X)))
        kernel = CategoryKernel(max(1, int(290 / digits)), constants)
        by_level: Floats = np.column_stack([np.arange(len(alpha), dtype=float), alpha])
        rows = by_level.take(numbers, axis=0).reshape(len(X), -1)
        return Encoding(kernel, rows, kernel._empty(len(alpha)), np.zeros(len(X)))

    def hypermodel(self, X: Floats) -> Hypermodel:
        return _EvenCounts(self._layout)

    def features(self, X: Floats) -> Floats:
        """An indicator for each level but the first of its column, which the others imply."""
        layout = self._layout
        return np.asarray(X[:, layout.columns[layout.in_t]] == layout.values[layout.in_t], float)

    def feature_names(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        named = zip(columns, self.levels, strict=True)
        names = [f"{column}={level}" for column, levels in named for level in levels]
        return tuple(compress(names, self._layout.in_t))

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        # E[log p_l] = digamma(alpha_l + n_l) - digamma(A + k)
        layout, together = self._layout, np.zeros(len(rows), dtype=np.int64)
        logs = digamma(
            self.alpha[layout.used] + layout.counts(layout.numbers(rows), together, 1)[0]
        )
        first = logs[layout.starts]
        slopes = (logs - first[layout.columns])[layout.in_t]
        constant = (first - digamma(self.alpha.sum(axis=1) + len(rows))).sum()
        return Quadratic(np.zeros(len(slopes)), constant, slopes)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Categoricals:
        layout = self._layout
        shapes = self.alpha[layout.used] + layout.counts(layout.numbers(X), labels, n_clusters)
        # Gamma(a) = Gamma(a + 1) U^(1 / a). In logarithms, a tiny alpha cannot round to 0 / 0.
        logs = np.log(draw_gamma(shapes + 1, np.ones(1), rng))
        logs -= rng.standard_exponential(shapes.shape) / shapes
        totals = np.logaddexp.reduceat(logs, layout.starts, axis=1)
        return Categoricals(layout, logs - totals[:, layout.columns])


class _EvenCounts(Hypermodel):
    """A column's levels share one alpha ~ LogNormal(median ``TYPICAL_COUNT``, log sd 1)."""

    def __init__(self, layout: LevelLayout) -> None:
        self.layout = layout
        self.priors = {"alpha": Hyperprior.around(np.full(len(layout.starts), TYPICAL_COUNT))}

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        return {"alpha": values["alpha"][:, None] * self.layout.used}

    def given(self, X: Floats, labels: Ints) -> Step:
        counts = self.layout.counts(self.layout.numbers(X), labels)
        edges, prior = np.append(self.layout.starts, counts.shape[1]), self.priors["alpha"]

        def step(values: Values, rng: np.random.Generator) -> Values:
            alpha = np.array(values["alpha"], dtype=float)
            _redraw_alphas(alpha, prior.location, prior.scale, counts, edges, rng)
            return {"alpha": alpha}

        return step


@compiled
def _redraw_alphas(
    alpha: Floats,
    location: Floats,
    scale: float,
    counts: Floats,
    edges: Ints,
    rng: np.random.Generator,
) -> None:
    """A slice step for each column, whose levels are edges[j] up to edges[j + 1] of ``counts``.

    Unlike ``Hyperprior.redraw``, it scores no tries beyond the first that succeeds.
    """
    offsets = np.empty(TRIES)
    for j in range(len(alpha)):
        own = counts[:, edges[j] : edges[j + 1]]
        height = _log_posterior(alpha[j], location[j], scale, own) + math.log1p(-rng.random())
        shrink_window(offsets, rng)
        for offset in offsets:
            new = alpha[j] * math.exp(offset)
            if _log_posterior(new, location[j], scale, own) > height:
                alpha[j] = new
                break


@inner
def _log_posterior(alpha: float, location: float, scale: float, counts: Floats) -> float:
    """Of log alpha, given one column's counts (cluster, level), up to a constant."""
    total, whole = -(((math.log(alpha) - location) / scale) ** 2) / 2, alpha * counts.shape[1]
    of_level, of_whole = math.lgamma(alpha), math.lgamma(whole)
    for k in range(len(counts)):
        size = 0.0
        for count in counts[k]:
            total += math.lgamma(alpha + count) - of_level if count else 0.0
            size += count
        total -= math.lgamma(whole + size) - of_whole
    return total


def _log_integral(
    sizes: Any, counts: Any, algebra: Algebra, alpha: Any, layout: LevelLayout
) -> Any:
    by_level = algebra.log_rising(alpha[np.nonzero(layout.used)], counts)
    return by_level.sum(axis=1) - algebra.log_rising(alpha.sum(axis=1), sizes[:, None]).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Categoricals(IndependentColumns):
    """Means and variances are those of the cells of X, in which text is numbered by level."""

    layout: LevelLayout
    log_shares: Floats  # (cluster, level)

    def _average(self, values: Floats) -> Floats:
        return np.add.reduceat(np.exp(self.log_shares) * values, self.layout.starts, axis=1)

    @property
    def means(self) -> Floats:
        return self._average(self.layout.values)

    @property
    def variances(self) -> Floats:
        return self._average((self.layout.values - self.means[:, self.layout.columns]) ** 2)

    def log_density(self, X: Floats) -> Floats:
        seen = ~np.isnan(X)
        marks = np.ones(seen.sum()), self.layout.numbers(X)[seen], np.r_[0, seen.sum(1).cumsum()]
        return np.asarray(csr_array(marks, (len(X), len(self.layout.values))) @ self.log_shares.T)

    def draw_rows(self, labels: Ints, rng: np.random.Generator) -> Floats:
        # Each column's shares sum to 1, so cluster k's column j starts at k d + j in their total.
        starts, n_levels = self.layout.starts, self.log_shares.shape[1]
        places = labels[:, None] * len(starts) + np.arange(len(starts))
        passed = np.exp(self.log_shares).cumsum().searchsorted(places + rng.random(places.shape))
        levels = passed - labels[:, None] * n_levels
        last = np.append(starts[1:], n_levels) - 1
        return np.asarray(self.layout.values[levels.clip(starts, last)])


def _is_list(value: Any) -> bool:
    return not isinstance(value, str) and np.iterable(value)


def _level_lists(levels: Any) -> tuple[Levels, ...]:
    if levels is not None and not _is_list(levels):
        raise ValueError(f"levels must be a list of levels, or one a column, not {levels!r}")
    lists = [] if levels is None else list(levels)
    return tuple(map(as_levels, lists if all(map(_is_list, lists)) else [lists]))


def _prior_counts(name: str, alpha: Any) -> Floats:
    if not (_is_list(alpha) and any(map(_is_list, alpha))):
        return arguments.positives(name, alpha)
    rows = [np.atleast_1d(arguments.numbers(name, row)) for row in alpha]
    matrix = np.zeros((len(rows), max(map(len, rows))))
    for padded, row in zip(matrix, rows, strict=True):
        counts = arguments.positives(name, np.trim_zeros(row, "b") if row.any() else row)
        padded[: len(counts)] = counts
    return arguments.numbers(name, matrix, max_dimensions=2)


def _widened(alpha: Floats, levels: tuple[Levels, ...], columns: tuple[str, ...]) -> list[Floats]:
    if alpha.ndim == 2 and len(alpha) != len(columns):
        raise ValueError(f"alpha is for {len(alpha)} column(s), but X has {len(columns)}")
    rows = [row[row > 0] for row in alpha] if alpha.ndim == 2 else [alpha] * len(columns)
    for row, own, column in zip(rows, levels, columns, strict=True):
        if row.size not in (1, len(own)):
            raise ValueError(
                f"alpha is for {row.size} levels, but column {column!r} has {len(own)}; "
                "name any that X lacks in levels="
            )
    return [np.broadcast_to(row, len(own)) for row, own in zip(rows, levels, strict=True)]


def _levels_in(table: Table, j: int, given: Levels) -> Levels:
    """Column j's levels, which must cover its cells."""
    column = table.select([j])
    found, seen = column.levels[0] if column.levels else (), ~np.isnan(column.values)
    levels = given or found or as_levels(np.unique(column.values[seen]))
    if not levels:
        raise ValueError(f"column {table.columns[j]!r} has no values; name its levels in levels=")
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"column {table.columns[j]!r} has {len(levels):,} levels; the limit is {MOST_LEVELS:,}"
        )
    column.refuse(seen & ~np.isin(column.values, level_values(levels)), unknown_level(levels))
    return levels


# The compiled predictive of CategoricalDirichlet and BernoulliBeta.
#
# A cluster counts its rows at each level of each column. Over the cluster's k other rows,
#
#     p(x) = product over columns of (alpha[level] + count[level]) / (sum of alpha + k)
#
# For each column, an encoded row holds the place of its level's count, and then its level's alpha.

JOIN_CONSTANT, STAY_CONSTANT, COUNTS = range(3)


@compiled_methods
class CategoryKernel(NamedTuple):
    run: int  # so many numerators can be multiplied, to share one logarithm, without overflow
    constants: Floats  # by cluster size: minus the log of the denominators

    def _empty(self, n_levels: int) -> Floats:
        return np.zeros(COUNTS + n_levels)

    def log_predictive(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> Lanes:
        result = where(step > 0, cluster[JOIN_CONSTANT], cluster[STAY_CONSTANT])
        counted, product, room = where(step > 0, 0.0, 1.0), broadcast(1.0), self.run
        for j in range(len(x) // 2):
            if room == 0:
                result, product, room = result + log(product), broadcast(1.0), self.run
            product *= (cluster[COUNTS + int(x[2 * j])] - counted) + x[2 * j + 1]
            room -= 1
        return result + log(product)

    def update(self, cluster: LaneArray, x: Floats, size: Lanes, step: Lanes) -> None:
        for j in range(len(x) // 2):
            cluster[COUNTS + int(x[2 * j])] += step
        cluster[JOIN_CONSTANT] = lookup(self.constants, size + step)
        cluster[STAY_CONSTANT] = lookup(self.constants, maximum(size + step - 1, 0.0))
