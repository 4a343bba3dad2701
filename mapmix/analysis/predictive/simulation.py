"""Tables simulated from the prior or the posterior, to set beside the real one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.predictive.fitted import as_fit
from mapmix.analysis.predictive.seating import seat_more
from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.levels import Levels
from mapmix.data.table import Table, default_names
from mapmix.data.treatments.plan import Treatments
from mapmix.inference.results import data_of, mixture_of
from mapmix.models.arguments import whole_number
from mapmix.models.mixture import Mixture, as_mixture
from mapmix.seeds import generator


@dataclass(frozen=True, eq=False)
class Simulation:
    """Simulated tables. The rows of one table share a mixture, and each table has its own."""

    X: Floats = field(repr=False)  # (table, row, column)
    labels: Ints = field(repr=False)  # (table, row); the numbers mean nothing across tables
    columns: tuple[str, ...]
    levels: tuple[Levels, ...] = field(repr=False)  # as in a Table

    def to_frame(self, table: int = 0) -> pd.DataFrame:
        """One table, with text categories as text; ``X`` has their positions among the levels."""
        cells = Table(self.X[table], self.columns, self.levels).cells()
        return pd.DataFrame(cells, columns=self.columns).infer_objects()


def prior_predictive(
    model: Any,
    n_rows: int,
    *,
    tables: int = 1,
    columns: int | Sequence[str] | None = None,
    seed: Seed = None,
) -> Simulation:
    """Tables from a model with all its hyperparameters, or from a result's model.

    ``columns`` gives their names or their number; by default, the fewest that suit the model.

    >>> import mapmix as mm
    >>> prior_predictive(mm.Normal(mu0=[0, 0], psi0=9, sigma0=1), 50, tables=4).X.shape
    (4, 50, 2)
    """
    if columns is None and (data := data_of(model)) is not None:
        columns = data.columns
    model, rng = as_mixture(mixture_of(model) or model), generator(seed)
    model.require_hyperparameters()
    columns = model.treatments.names if model.treatments else columns
    if isinstance(columns, Sequence):
        blank = _blank((columns,) if isinstance(columns, str) else tuple(map(str, columns)))
    else:
        width = _least_width(model) if columns is None else whole_number("columns", columns)
        blank = _blank(default_names(width))
    component, no_rows = model.component.for_table(blank), blank.values[:0]
    known = component.categories(blank.columns)
    levels = tuple(known.get(j, ()) for j in range(len(blank.columns)))
    simulation = _empty(tables, n_rows, blank.columns, levels)
    for X, labels in zip(simulation.X, simulation.labels, strict=True):
        labels[:] = model.partition_prior.simulate(n_rows, rng)
        densities = component.draw_parameters(no_rows, labels[:0], labels.max() + 1, rng)
        X[:] = densities.simulate(labels, rng)
    return _as_recorded(simulation, model.treatments)


def posterior_predictive(
    posterior: Any, n_rows: int | None = None, *, tables: int = 1, seed: Seed = None
) -> Simulation:
    """Tables of further rows, by default as long as the data, each from a random draw.

    The rows may open new clusters. For independent rows from the predictive density, ask for
    many tables of one row.
    """
    fit, rng = as_fit(posterior), generator(seed)
    n_rows = fit.n_rows if n_rows is None else n_rows
    simulation = _empty(tables, n_rows, fit.columns, fit.posterior.data.levels)
    for X, labels in zip(simulation.X, simulation.labels, strict=True):
        draw = int(rng.integers(fit.n_draws))
        sizes = np.bincount(fit.labels(draw))
        labels[:] = seat_more(fit.prior(draw), sizes, n_rows, rng)
        densities = fit.densities(draw, max(len(sizes), int(labels.max()) + 1), rng)
        X[:] = densities.simulate(labels, rng)
    return _as_recorded(simulation, fit.posterior.data.rescaling)


def _as_recorded(simulation: Simulation, treatments: Treatments | None) -> Simulation:
    if treatments is None:
        return simulation
    levels = tuple(each.levels for each in treatments.modelled)
    return replace(simulation, X=treatments.recorded(simulation.X), levels=levels)


def _empty(
    tables: int, n_rows: int, columns: tuple[str, ...], levels: tuple[Levels, ...]
) -> Simulation:
    shape = whole_number("tables", tables), whole_number("n_rows", n_rows)
    return Simulation(np.empty((*shape, len(columns))), np.empty(shape, np.int64), columns, levels)


def _blank(columns: tuple[str, ...]) -> Table:
    return Table(np.full((1, len(columns)), np.nan), columns)


def _least_width(model: Mixture) -> int:
    """Only the family knows which of its hyperparameters run over the columns, so ask it."""
    for width in range(1, 2001):
        with suppress(ValueError):
            model.for_table(_blank(default_names(width)))
            return width
    raise ValueError("the model does not say what its columns are; name them with columns=")
