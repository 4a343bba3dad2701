"""Search for the partition of highest posterior probability."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.beside import check_order, refuse_source_columns
from mapmix.data.constraints import Constraints
from mapmix.data.labels import as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.data.table import Table
from mapmix.inference.map.local_search import LocalSearch
from mapmix.inference.mcmc.pilot import check_classes_fit, check_columns_have_values, pilot_fit
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.results import Estimate, data_of, mixture_of, result_of
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.models.arguments import positive
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, table_and_model
from mapmix.seeds import generator

# A larger table is first searched on a random part of its rows.
_MOST_ROWS_AT_ONCE = 3000
_GROWTH = 6


@dataclass(frozen=True, eq=False, repr=False)
class MapEstimate(Estimate):
    """The best partition that a search found.

    Attributes
    ----------
    gain
        Its log joint less that of the start, both under ``model``. Never negative.
    data
        The table that was scored, with any missing cells filled in.
    """

    gain: float
    data: PreparedTable = field(kw_only=True)

    def __repr__(self) -> str:
        gain = f", gain={self.gain:.3f}" if self.gain else ""
        return f"{super().__repr__()[:-1]}{gain})"


def find_map(
    X: Any,
    model: Mixture | Component | None = None,
    start: Any = None,
    seed: Seed = None,
    *,
    known: Any = None,
    together: Any = None,
    effort: float = 1.0,
) -> MapEstimate:
    """Search for the MAP partition of the rows of X.

    The result scores at least as well as the start. No move of one row, merge or exchange improves
    it, so on distinct rows its clusters are separable. ``mm.certify_map`` can prove it the best.

    Parameters
    ----------
    X
        An array or a data frame, with a row for each observation.
    model
        Hyperparameters that it leaves out are taken from the start, if that is a result for the
        same table, so that the scores compare. Otherwise they are learned first, then held fixed.
    start
        Labels, or any result. A posterior stands for its best visited partition.
    known, together
        As in ``mm.sample``. A start is first made to obey them, and the result need not be
        separable. A result for the same table brings its own, if no model is given.
    effort
        Multiplies the number of attempts to leave a local optimum.

    Examples
    --------
    >>> import mapmix as mm
    >>> model = mm.NormalInverseWishart(mu0=5, kappa0=0.05, nu0=2, sigma0=0.1)
    >>> best = mm.find_map(mm.datasets.load("acidity"), model, seed=1)
    >>> sorted(best.sizes.tolist()), round(best.log_joint, 2)
    ([1, 63, 91], -205.44)
    """
    effort, rng = positive("effort", effort), generator(seed)
    check_order(X, known=known, together=together)
    refuse_source_columns(X, known=known, together=together)
    table, model = _table_and_model(X, model, start)
    table = table.constrained(known, together)
    check_classes_fit(model, constraints := table.constraints, len(table.values))
    starts = [] if start is None else [as_labels(table.to_used_rows(start), len(table.values))]
    starts = [as_labels(constraints.enforced(labels)) for labels in starts]
    if model.component.left_out or not starts or np.isnan(table.values).any():
        check_columns_have_values(table)
        completed, model, found = pilot_fit(table.values, model, rng, constraints)
        table, starts = replace(table, values=completed), [*starts, found]
    baseline = _score_of_start(table, model, starts[0], result_of(start))
    labels, _ = _search(table.values, model, constraints, starts, rng, effort)
    # The search never descends, so only rounding could put its score below the start's.
    moved = not np.array_equal(labels, starts[0])
    log_joint = max(model.log_joint(table, labels), baseline) if moved else baseline
    return MapEstimate(labels, log_joint, model, log_joint - baseline, data=table)


def _table_and_model(
    X: Any, model: Mixture | Component | None, start: Any
) -> tuple[PreparedTable, Mixture]:
    """A Bayesian result for the same table lends its hyperparameters and its filled-in cells."""
    data, earlier = data_of(start), mixture_of(start)
    if model is None and earlier is not None:
        if data is not None and data.is_of(X):
            return data, earlier
        model = Mixture(partition_prior=earlier.partition_prior)
        if type(earlier.component) is not type(model.component):
            family = type(earlier.component).__name__
            raise ValueError(f"start was fitted with {family}, but to another table: pass a model")
    table, model = table_and_model(X, model)
    if data is None or earlier is None or not data.agrees_with(table.values):
        return table, model
    data = replace(data, known=table.known, ids=table.ids, classes=table.classes)
    return data, replace(model, component=model.component.filled_from(earlier.component))


def _search(
    X: Floats,
    model: Mixture,
    constraints: Constraints,
    starts: list[Ints],
    rng: np.random.Generator,
    effort: float,
) -> tuple[Ints, bool]:
    """The best partition found, and whether it has many rivals."""
    contested, coarse = True, starts[0]
    if len(X) > _MOST_ROWS_AT_ONCE:
        rows = rng.choice(len(X), max(len(X) // _GROWTH, _MOST_ROWS_AT_ONCE // 2), replace=False)
        parts = [as_labels(labels[rows]) for labels in starts]
        coarse, contested = _search(X[rows], model, constraints.take(rows), parts, rng, effort)
        starts = starts[:1]
        if not np.array_equal(coarse, parts[0]):
            starts.append(np.full(len(X), UNASSIGNED))
            starts[1][rows] = coarse
    moves = LocalSearch(X, model, rng, constraints)
    if len(starts) > 1:
        starts = [max(map(moves.climb, starts), key=lambda peak: peak.log_joint).labels]
    best = moves.settle(starts[0])
    # More rows that show the same clear clusters need no more wandering.
    if contested or best.labels.max() != coarse.max():
        found, contested = moves.wander(best, effort)
        best = best if found is best else moves.settle(found.labels)
    return best.labels, contested


def _score_of_start(table: Table, model: Mixture, labels: Ints, given: Any) -> float:
    score = model.log_joint(table, labels)
    if score == -np.inf:
        raise ValueError(f"start has {labels.max() + 1} clusters, more than the prior allows")
    # A chain's running total differs from the closed form in its last digits.
    given = given.best_visited if isinstance(given, Posterior) else given
    if isinstance(given, Estimate) and np.isclose(given.log_joint, score, rtol=1e-11, atol=1e-9):
        return given.log_joint
    return score
