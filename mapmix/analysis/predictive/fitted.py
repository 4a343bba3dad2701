"""A posterior with its data and model, as prediction and the cluster summaries read it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from mapmix.analysis.partitions.draws import check_has_draws, evenly_spaced
from mapmix.arrays import Floats, Ints
from mapmix.inference.mcmc.latent import Latent
from mapmix.inference.mcmc.posterior import Posterior, posterior_of
from mapmix.inference.state.clusters import UNASSIGNED
from mapmix.inference.state.partition import Partition
from mapmix.models.arguments import whole_number
from mapmix.models.component import Densities
from mapmix.models.mixture import OF_PRIOR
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
    def observed(self) -> Floats:
        return self.posterior.data.observed

    def labels(self, draw: int) -> Ints:
        labels = self.posterior.labels
        return np.asarray(labels[divmod(draw, labels.shape[1])], dtype=np.int64)

    def state(self, draw: int) -> Latent:
        """The draw's own completed table and model, which alone suit its labels."""
        return self.posterior.state(*divmod(draw, self.posterior.labels.shape[1]))

    def prior(self, draw: int) -> PartitionPrior:
        """The draw's own, since a PyMC model may have sampled its parameters."""
        place, latent = divmod(draw, self.posterior.labels.shape[1]), self.posterior.latent
        own = {name: draws[place] for name, draws in latent.items() if name.startswith(OF_PRIOR)}
        return self.posterior.model.with_values(own).partition_prior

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
            if partition is None or self.posterior.latent:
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
        """On the working scale."""
        return self.posterior.data.working(self.recorded_rows(X))

    def recorded_rows(self, X: Any) -> Floats:
        table = self.posterior.data.match(X)
        self.posterior.model.for_table(table)  # checks the support
        return table.values


def as_fit(source: Any) -> Fit:
    check_has_draws(posterior := posterior_of(source))
    return Fit(posterior)
