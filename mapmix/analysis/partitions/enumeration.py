"""The posterior of a tiny table, by scoring every partition: the standard to hold a sampler to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mapmix.analysis.partitions.draws import as_draws
from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc.pilot import learn
from mapmix.inference.results import Estimate, Result
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, table_and_model

MOST_ROWS = 11  # 678,570 partitions; a twelfth row makes 4.2 million


@dataclass(frozen=True, eq=False, repr=False)
class ExactPosterior(Result):
    """Every partition of a table's rows, in the order of ``mm.all_partitions``.

    Attributes
    ----------
    partitions
        (partition, row): the labels.
    log_joint
        (partition,): each one's score under ``model``, with every constant.
    """

    partitions: Ints
    log_joint: Floats
    model: Mixture
    data: PreparedTable | None

    @property
    def probabilities(self) -> Floats:
        return np.asarray(special.softmax(self.log_joint))

    @property
    def log_evidence(self) -> float:
        """log p(X), the sum of the joint over all partitions."""
        return float(special.logsumexp(self.log_joint))

    @property
    def best(self) -> Estimate:
        """The MAP partition."""
        top = self.log_joint.argmax()
        return Estimate(
            self.partitions[top], float(self.log_joint[top]), self.model, data=self.data
        )

    def row_labels(self) -> Ints:
        return self.best.labels

    def n_clusters_posterior(self) -> pd.Series:
        """The probability of each number of clusters."""
        by_count = np.bincount(self.partitions.max(axis=1), self.probabilities)
        counts = pd.RangeIndex(1, len(by_count) + 1, name="n_clusters")
        return pd.Series(by_count, counts, name="probability")

    def similarity(self) -> Floats:
        """(row, row): the probability that two rows share a cluster."""
        weights, rows = self.probabilities, self.partitions.T
        return np.array([(rows == row) @ weights for row in rows])

    def frequencies(self, draws: Any) -> Floats:
        """The share of a sampler's draws that fall on each partition, to set beside
        ``probabilities``. ``draws`` is a posterior, or labels of shape (draw, row).
        """
        drawn, n_rows = as_draws(draws).codes.T, self.partitions.shape[1]
        if drawn.shape[1] != n_rows:
            raise ValueError(f"the draws have {drawn.shape[1]:,} rows, and the table {n_rows}")
        # Read as numbers in base n, the partitions are in increasing order.
        places = n_rows ** np.arange(n_rows)[::-1]
        positions = np.searchsorted(self.partitions @ places, drawn @ places)
        return np.bincount(positions, minlength=len(self.partitions)) / len(drawn)

    def __repr__(self) -> str:
        count, n_rows = self.partitions.shape
        return (
            f"ExactPosterior: {count:,} partitions of {n_rows} rows; "
            f"log evidence {self.log_evidence:.3f}\n"
            f"  MAP: {self.best!r}, with probability {self.probabilities.max():.3g}"
        )


def all_partitions(n_rows: int) -> Ints:
    """(partition, row): every partition of up to 11 rows, numbered in order of first appearance.

    >>> all_partitions(3).tolist()
    [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 1, 1], [0, 1, 2]]
    """
    if whole_number("n_rows", n_rows) > MOST_ROWS:
        raise ValueError(f"partitions can be listed for up to {MOST_ROWS} rows, not {n_rows:,}")
    partitions = np.zeros((1, 1), dtype=np.int64)
    for _ in range(n_rows - 1):
        # The next row joins one of the clusters so far, or opens another.
        start, label = np.nonzero(np.arange(n_rows) <= partitions.max(axis=1, keepdims=True) + 1)
        partitions = np.column_stack([partitions[start], label])
    return partitions


def exact_posterior(
    X: Any, model: Mixture | Component | None = None, seed: Seed = None
) -> ExactPosterior:
    """The posterior over all partitions of up to 11 rows, with no Monte Carlo error.

    Hyperparameters that ``model`` leaves out are learned first, as by ``mm.learn(X, model, seed)``.

    >>> import mapmix as mm
    >>> exact = exact_posterior([-3.1, -2.7, 3.0], mm.Normal(mu0=0, psi0=9, sigma0=1))
    >>> exact.best.labels
    array([0, 0, 1])
    """
    table, model = table_and_model(X, model, allow_missing=False)
    n_rows = len(table.values)
    partitions = all_partitions(n_rows)
    if model.component.left_out:
        model = learn(table, model, seed)
    scores, bits = _subset_scores(table.values, model), 2 ** np.arange(n_rows)
    log_v = model.partition_prior.log_v(n_rows, np.arange(1, n_rows + 1))
    by_cluster = (scores[(partitions == cluster) @ bits] for cluster in range(n_rows))
    return ExactPosterior(partitions, log_v[partitions.max(axis=1)] + sum(by_cluster), model, table)


def _subset_scores(X: Floats, model: Mixture) -> Floats:
    """Entry b is what the rows in b's binary digits add to the log joint, as one cluster."""
    subset, row = np.nonzero(np.arange(1, 2 ** len(X))[:, None] >> np.arange(len(X)) & 1)
    marginals = model.component.log_marginals(X[row], subset)
    return np.append(0, marginals + model.partition_prior.log_cohesion(np.bincount(subset)))
