"""A posterior with its data and model, as prediction and the cluster summaries read it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mapmix.analysis.partitions.draws import check_has_draws, evenly_spaced
from mapmix.arrays import Floats, Ints
from mapmix.data.table import Table, as_table, default_names
from mapmix.inference.mcmc.latent import Latent
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.partition import Partition
from mapmix.models.arguments import whole_number
from mapmix.models.component import Densities
from mapmix.models.priors.partition_priors import PartitionPrior

_ROW_VISITS = 500_000  # rows times draws: what a default number of draws may cost


@dataclass(frozen=True, eq=False)
class Fit:
    """The stored draws are numbered through all the chains, as in ``as_draws``."""

    posterior: Posterior

    @property
    def columns(self) -> tuple[str, ...]:
        return self.posterior.data.columns

    @property
    def n_rows(self) -> int:
        return len(self.posterior.data.values)

    @property
    def n_draws(self) -> int:
        return int(self.posterior.labels.shape[0] * self.posterior.labels.shape[1])

    @property
    def prior(self) -> PartitionPrior:
        return self.posterior.model.partition_prior

    @cached_property
    def observed(self) -> Floats:
        """The table as it was given, with NaN in the missing cells."""
        values = self.posterior.data.values.copy()
        values[*self.posterior.imputed.T] = np.nan
        return values

    def labels(self, draw: int) -> Ints:
        labels = self.posterior.labels
        return np.asarray(labels[divmod(draw, labels.shape[1])], dtype=np.int64)

    def state(self, draw: int) -> Latent:
        """The draw's own completed table and model, which alone suit its labels."""
        return self.posterior.state(*divmod(draw, self.posterior.labels.shape[1]))

    def densities(self, draw: int, n_clusters: int, rng: np.random.Generator) -> Densities:
        """Parameters drawn for the draw's clusters and, past those, from the prior."""
        state = self.state(draw)
        return state.model.component.draw_parameters(state.X, self.labels(draw), n_clusters, rng)

    def partitions(self, draws: Ints, new_rows: Floats | None = None) -> Iterator[Partition]:
        """Each draw's compiled state in turn, with any new rows unassigned after the others."""
        further = np.empty((0, len(self.columns))) if new_rows is None else new_rows
        labels, partition = np.full(self.n_rows + len(further), UNASSIGNED), None
        for draw in draws:
            labels[: self.n_rows] = self.labels(draw)
            if partition is None or self.posterior.latent.size:
                state, n_rows = self.state(draw), self.n_rows + (new_rows is not None)
                partition = Partition(np.vstack([state.X, further]), state.model, labels, n_rows)
            else:
                partition.assign(labels)
            yield partition

    def affordable(self, asked: int | None, at_most: int) -> int:
        """The number of draws asked for, or one that suits the number of rows."""
        if asked is not None:
            return whole_number("draws", asked)
        return min(at_most, max(200, _ROW_VISITS // self.n_rows))

    def spread(self, count: int) -> Ints:
        """So many evenly spaced draws, repeating them if fewer are stored."""
        repeats = -(-count // self.n_draws)
        return evenly_spaced(repeats * self.n_draws, count) // repeats

    def new_rows(self, X: Any) -> Floats:
        """X with its columns in the fitted order: by name if both have names, else by position."""
        unnamed = self.columns == default_names(len(self.columns))
        if hasattr(X, "columns") and not isinstance(X, Table):
            given = {str(name): name for name in X.columns}
            absent = [name for name in self.columns if name not in given]
            if not absent and tuple(map(str, X.columns)) != self.columns:
                X = X[[given[name] for name in self.columns]]
            elif absent and not unnamed:
                raise ValueError(f"X lacks the columns {absent}; fill them with NaN if unknown")
        table = as_table(X, self.posterior.model, allow_missing=True)
        if len(table.columns) != len(self.columns):
            raise ValueError(
                f"X has {len(table.columns)} column(s), but the fitted table has "
                f"{len(self.columns)}; write a single row as [[...]]"
            )
        self.posterior.model.for_table(replace(table, columns=self.columns))  # checks the support
        return table.values


def check_posterior(posterior: Any) -> None:
    if not isinstance(posterior, Posterior):
        raise ValueError(
            "this needs the chains, the data and the model, so pass a result of mm.sample, "
            f"not {type(posterior).__name__}"
        )


def as_fit(posterior: Any) -> Fit:
    check_posterior(posterior)
    check_has_draws(posterior)
    return Fit(posterior)
