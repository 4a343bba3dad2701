"""Search for the partition of highest posterior probability."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.table import Table, as_labels, as_table
from mapmix.inference.map.local_search import LocalSearch
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.preparing import prepare_incomplete
from mapmix.inference.results import Estimate
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.models.arguments import positive
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, as_mixture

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
    data: Table

    def __repr__(self) -> str:
        gain = f", gain={self.gain:.3f}" if self.gain else ""
        return f"{super().__repr__()[:-1]}{gain})"


def find_map(
    X: Any,
    model: Mixture | Component | None = None,
    start: Any = None,
    seed: Seed = None,
    *,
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
        Labels, an estimate, or a posterior, whose best visited partition is then the start.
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
    effort, rng = positive("effort", effort), np.random.default_rng(seed)
    given = start.best_visited if isinstance(start, Posterior) else start
    earlier = getattr(given, "model", None)
    table = as_table(X, earlier if model is None else model, allow_missing=True)
    table = completed_by(start, table)
    if isinstance(earlier, Mixture) and _came_from(table, start):
        model = as_mixture(earlier if model is None else model).for_table(table)
        model = replace(model, component=_filled(model.component, earlier.component))
    elif isinstance(earlier, Mixture) and model is None:
        model = _to_learn_again(earlier)
    model = as_mixture(model).for_table(table)
    starts = [] if given is None else [as_labels(given, len(table.values))]
    if model.component.left_out or not starts or np.isnan(table.values).any():
        completed, (model, found) = prepare_incomplete(table, model, rng)
        table, starts = replace(table, values=completed), starts + found
    baseline = _score_of_start(table, model, starts[0], given)
    labels, _ = _search(table.values, model, starts, rng, effort)
    # The search never descends, so only rounding could put its score below the start's.
    moved = not np.array_equal(labels, starts[0])
    log_joint = max(model.log_joint(table, labels), baseline) if moved else baseline
    return MapEstimate(labels, log_joint, model, log_joint - baseline, table)


def _search(
    X: Floats, model: Mixture, starts: list[Ints], rng: np.random.Generator, effort: float
) -> tuple[Ints, bool]:
    """The best partition found, and whether it has many rivals."""
    contested, coarse = True, starts[0]
    if len(X) > _MOST_ROWS_AT_ONCE:
        rows = rng.choice(len(X), max(len(X) // _GROWTH, _MOST_ROWS_AT_ONCE // 2), replace=False)
        parts = [as_labels(labels[rows]) for labels in starts]
        coarse, contested = _search(X[rows], model, parts, rng, effort)
        starts = starts[:1]
        if not np.array_equal(coarse, parts[0]):
            starts.append(np.full(len(X), UNASSIGNED))
            starts[1][rows] = coarse
    moves = LocalSearch(X, model, rng)
    if len(starts) > 1:
        starts = [max(map(moves.climb, starts), key=lambda peak: peak.log_joint).labels]
    best = moves.settle(starts[0])
    # More rows that show the same clear clusters need no more wandering.
    if contested or best.labels.max() != coarse.max():
        found, contested = moves.wander(best, effort)
        best = best if found is best else moves.settle(found.labels)
    return best.labels, contested


def completed_by(result: Any, table: Table) -> Table:
    """The table, with its missing cells as the result filled them in, if that is of this table."""
    missing, filled = np.isnan(table.values), getattr(result, "data", None)
    if not (missing.any() and isinstance(filled, Table) and filled.values.shape == missing.shape):
        return table
    agrees = (missing | (filled.values == table.values)).all()
    return replace(table, values=filled.values) if agrees else table


def _to_learn_again(earlier: Mixture) -> Mixture:
    """The model of a start whose hyperparameters cannot be trusted for this table."""
    model = Mixture(partition_prior=earlier.partition_prior)
    if type(earlier.component) is not type(model.component):
        raise ValueError(
            f"start was fitted with {type(earlier.component).__name__}, but not to this table as "
            "given: pass a model, or start from the posterior if the table has missing cells"
        )
    return model


def _came_from(table: Table, start: Any) -> bool:
    """Whether a result is of this table. If not, its hyperparameters may be in other units."""
    if isinstance(data := getattr(start, "data", None), Table):
        return np.array_equal(data.values, table.values)
    try:
        return bool(np.isclose(start.model.log_joint(table, start.labels), start.log_joint))
    except (AttributeError, ValueError):
        return False


def _filled(given: Any, known: Any) -> Any:
    """A component, with what it leaves out taken from another of the same family and layout."""
    if given is None:
        return known
    if isinstance(given, tuple) and isinstance(known, tuple) and len(given) == len(known):
        return tuple(map(_filled, given, known))  # a product's parts
    if not (isinstance(given, Component) and type(known) is type(given) and given.left_out):
        return given
    if getattr(given, "positions", None) != getattr(known, "positions", None):
        return given
    values = given.hyperparameters.items()
    return replace(given, **{name: _filled(value, getattr(known, name)) for name, value in values})


def _score_of_start(table: Table, model: Mixture, labels: Ints, given: Any) -> float:
    score = model.log_joint(table, labels)
    if score == -np.inf:
        raise ValueError(f"start has {labels.max() + 1} clusters, more than the prior allows")
    # A chain's running total differs from the closed form in its last digits.
    if isinstance(given, Estimate) and np.isclose(given.log_joint, score, rtol=1e-11, atol=1e-9):
        return given.log_joint
    return score
