"""Neal's (2000) algorithm 3 in plain NumPy: the one to read. ``mm.sample`` is the one to run.

Take a row x out, leaving K clusters, and seat it again. With f a cluster's marginal likelihood,

    in cluster k, with weight   (size_k - s) V_n(K) f(cluster k and x) / f(cluster k)
    alone, with weight          V_n(K + 1) f(x)

Under a CRP the discount s is 0, and V_n(K + 1) / V_n(K) is alpha.
"""

from typing import Any

import numpy as np
from scipy.special import softmax

from mapmix.arrays import Floats, Ints, Seed
from mapmix.data.labels import as_labels
from mapmix.data.reading import as_table
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, as_mixture
from mapmix.seeds import generator


def algorithm_3(X: Any, model: Mixture | Component, sweeps: int = 1000, seed: Seed = None) -> Ints:
    """Draws of the partition, of shape (sweep, row), from a start in one cluster.

    Any family and partition prior will do, with every hyperparameter stated and no cell missing.
    """
    table, rng = as_table(X, model), generator(seed)
    model, X = as_mixture(model).for_table(table), table.values
    model.require_hyperparameters()
    draws = np.zeros((whole_number("sweeps", sweeps), len(X)), dtype=np.int64)
    labels = draws[0].copy()
    for sweep in range(sweeps if len(X) > 1 else 0):
        for row in range(len(X)):
            others = np.arange(len(X)) != row
            labels[others] = np.unique(labels[others], return_inverse=True)[1]  # leave no gap
            chances = seating_chances(X[row], X[others], labels[others], model)
            labels[row] = rng.choice(len(chances), p=chances)
        draws[sweep] = as_labels(labels)
    return draws


def seating_chances(x: Floats, rows: Floats, labels: Ints, model: Mixture) -> Floats:
    """The probability that x joins each of the K clusters of the other rows, or opens a new one."""
    log_f, prior, sizes = model.component.log_marginals, model.partition_prior, np.bincount(labels)
    seats = np.arange(len(sizes) + 1)
    log_v, log_v_if_new = prior.log_v(len(rows) + 1, len(sizes) + np.arange(2))
    log_prior = np.append(np.log(sizes - prior.s) + log_v, log_v_if_new)
    # A copy of x in every seat scores them all at once. An empty cluster has f = 1.
    with_x = log_f(np.vstack([rows, [x] * len(seats)]), np.append(labels, seats))
    without_x = np.append(log_f(rows, labels), 0.0)
    return np.asarray(softmax(log_prior + with_x - without_x))
