"""How tightly a prior holds the clusters' parameters to its centre, learned from a partition.

The marginal likelihood alone would make the prior of a single cluster a point mass. Every split
would then fit equally well, and the partition prior would pick among them. Two terms rule that out:

- a log-normal hyperprior, around the concentration of a weak prior;
- a charge for having fitted the centre, as in restricted maximum likelihood, by which one cluster
  says nothing about the concentration.

Even so, a prior centred on the table predicts any row as well as one large cluster does, and with
little to tell rows apart the posterior would scatter them over many small ones. So where the
partition shows no second cluster, the prior is given only a fraction of a row's weight: clusters,
if there are any, differ sharply.
"""

from typing import Any

import numpy as np

from mapmix.arrays import Floats

_LOG_FACTORS = np.linspace(-8, 4, 49)
# The multiples of a weak prior's concentration to try, as (factor, cluster, column).
FACTORS = np.exp(_LOG_FACTORS)[:, None, None]
_SMALLEST_CLUSTER = 5  # rows; fewer are strays, which say little about how clusters differ
_LONE_WEIGHT = 0.25  # rows


def shows_one_cluster(sizes: Floats) -> bool:
    return bool((sizes >= _SMALLEST_CLUSTER).sum() == 1)


def best_factors(
    log_marginals: Floats, sizes: Floats, weak_weight: Any, freedom: Any = 1, shared: bool = False
) -> tuple[Floats, float]:
    """The best of ``FACTORS`` for each column, or one for all, and the log hyperprior.

    ``log_marginals`` is (factor, column) and ``sizes`` (cluster, 1). The weak prior counts for
    ``weak_weight`` rows, and each column has ``freedom`` parameters. Added to the log marginals at
    the factors returned, the log hyperprior gives the partition's best score.
    """
    evidence = sizes / np.broadcast_to(weak_weight, log_marginals.shape[1])
    information = (FACTORS * evidence / (FACTORS + evidence)).sum(axis=1)
    scores = log_marginals - freedom * (np.log(information) + _LOG_FACTORS[:, None] ** 2) / 2
    columns = np.arange(scores.shape[1])
    best = np.full(len(columns), scores.sum(axis=1).argmax()) if shared else scores.argmax(axis=0)
    used = best
    if shows_one_cluster(sizes):
        used = np.minimum(best, np.searchsorted(_LOG_FACTORS, np.log(_LONE_WEIGHT / weak_weight)))
    log_hyperprior = (scores[best, columns] - log_marginals[used, columns]).sum()
    return np.exp(_LOG_FACTORS[used]), float(log_hyperprior)
