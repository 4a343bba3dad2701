"""Tables simulated from the prior or the posterior, to set beside the real one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mapmix.analysis.fitted import as_fit
from mapmix.analysis.seating import seat_more
from mapmix.arrays import Floats, Ints, Seed
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.data import as_table
from mapmix.models.mixture import Mixture, as_mixture


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated tables. The rows of one table share a mixture, and each table has its own."""

    X: Floats = field(repr=False)  # (table, row, column)
    labels: Ints = field(repr=False)  # (table, row); the numbers mean nothing across tables
    columns: tuple[str, ...]


def prior_predictive(
    model: Mixture | Component,
    n_rows: int,
    *,
    tables: int = 1,
    n_columns: int | None = None,
    seed: Seed = None,
) -> Simulation:
    """Tables from a model with all its hyperparameters, such as a posterior's ``.model``.

    ``n_columns`` is needed only if no hyperparameter is a vector or a matrix; it is then 1.

    >>> import mapmix as mm
    >>> prior_predictive(mm.Normal(mu0=[0, 0], psi0=9, sigma0=1), 50, tables=4).X.shape
    (4, 50, 2)
    """
    model, rng = as_mixture(model), np.random.default_rng(seed)
    model.require_hyperparameters()
    width = _width(model.component) if n_columns is None else whole_number("n_columns", n_columns)
    blank = as_table(np.full((1, width), np.nan), allow_missing=True)
    component, no_rows = model.component.for_table(blank), blank.values[:0]
    simulation = _empty(tables, n_rows, blank.columns)
    for X, labels in zip(simulation.X, simulation.labels, strict=True):
        labels[:] = model.partition_prior.simulate(n_rows, rng)
        densities = component.draw_parameters(no_rows, labels[:0], labels.max() + 1, rng)
        X[:] = densities.simulate(labels, rng)
    return simulation


def posterior_predictive(
    posterior: Any, n_rows: int | None = None, *, tables: int = 1, seed: Seed = None
) -> Simulation:
    """Tables of further rows, by default as long as the data, each from a random draw.

    The rows may open new clusters. For independent rows from the predictive density, ask for
    many tables of one row.
    """
    fit, rng = as_fit(posterior), np.random.default_rng(seed)
    simulation = _empty(tables, len(fit.X) if n_rows is None else n_rows, fit.columns)
    for X, labels in zip(simulation.X, simulation.labels, strict=True):
        seen = fit.partition(int(rng.integers(fit.n_draws)))
        labels[:] = seat_more(fit.model.partition_prior, np.bincount(seen), len(labels), rng)
        n_clusters = int(max(seen.max(), labels.max())) + 1
        densities = fit.model.component.draw_parameters(fit.X, seen, n_clusters, rng)
        X[:] = densities.simulate(labels, rng)
    return simulation


def _empty(tables: int, n_rows: int, columns: tuple[str, ...]) -> Simulation:
    shape = whole_number("tables", tables), whole_number("n_rows", n_rows)
    return Simulation(np.empty((*shape, len(columns))), np.empty(shape, np.int64), columns)


def _width(component: Component) -> int:
    values = component.hyperparameters.values()
    return max((len(v) for v in values if isinstance(v, np.ndarray) and v.ndim), default=1)
