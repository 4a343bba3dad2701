"""A posterior with its data and model, as prediction and the cluster summaries read it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.analysis.draws import evenly_spaced
from mapmix.arrays import Floats, Ints
from mapmix.inference.results import Posterior
from mapmix.models.arguments import whole_number
from mapmix.models.data import Table, as_table
from mapmix.models.mixture import Mixture

_ROW_VISITS = 500_000  # rows times draws: what a default number of draws may cost


@dataclass(frozen=True, eq=False)
class Fit:
    """The stored draws are numbered through all the chains, as in ``as_draws``."""

    X: Floats
    columns: tuple[str, ...]
    model: Mixture
    labels: Any  # (chain, stored draw, row)

    @property
    def n_draws(self) -> int:
        return int(self.labels.shape[0] * self.labels.shape[1])

    def partition(self, draw: int) -> Ints:
        return np.asarray(self.labels[divmod(draw, self.labels.shape[1])], dtype=np.int64)

    def affordable(self, asked: int | None, at_most: int) -> int:
        """The number of draws asked for, or one that suits the number of rows."""
        if asked is not None:
            return whole_number("draws", asked)
        return min(at_most, max(200, _ROW_VISITS // len(self.X)))

    def spread(self, count: int) -> Ints:
        """So many evenly spaced draws, repeating them if fewer are stored."""
        repeats = -(-count // self.n_draws)
        return evenly_spaced(repeats * self.n_draws, count) // repeats

    def new_rows(self, X: Any) -> Floats:
        """X with its columns in the fitted order: by name if both have names, else by position."""
        unnamed = self.columns == as_table(self.X[:1]).columns
        if hasattr(X, "columns") and not isinstance(X, Table):
            given = {str(name): name for name in X.columns}
            absent = [name for name in self.columns if name not in given]
            if not absent and tuple(map(str, X.columns)) != self.columns:
                X = X[[given[name] for name in self.columns]]
            elif absent and not unnamed:
                raise ValueError(f"X lacks the columns {absent}; fill them with NaN if unknown")
        table = as_table(X, allow_missing=True)
        if len(table.columns) != len(self.columns):
            raise ValueError(
                f"X has {len(table.columns)} column(s), but the fitted table has "
                f"{len(self.columns)}; write a single row as [[...]]"
            )
        self.model.for_table(Table(table.values, self.columns))  # checks the family's support
        return table.values


def as_fit(posterior: Any) -> Fit:
    if not isinstance(posterior, Posterior):
        raise ValueError(
            "this needs the data and the model, so pass a result of mm.sample, "
            f"not {type(posterior).__name__}"
        )
    if posterior.labels.size == 0:
        raise ValueError("the posterior has no draws; run mm.sample_more on it")
    return Fit(posterior.data.values, posterior.data.columns, posterior.model, posterior.labels)
