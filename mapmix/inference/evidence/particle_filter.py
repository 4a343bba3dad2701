"""An unbiased estimate of p(X) under a stated prior, by a particle filter over the rows.

    p(X) = the product over stages of p(the stage's rows | the earlier rows)

A particle is a partition of the rows so far. It seats each new row by algorithm 3's weights, and
the product of their sums is its estimate of the stage's term (MacEachern, Clyde & Liu 1999;
Fearnhead 2004). Seating alone can never revise an early choice, so each stage ends with a Gibbs
sweep and split-merge moves (Gilks & Berzuini 2001), and then the particles are resampled.
"""

import math
from collections.abc import Iterator

import numpy as np
from joblib import Parallel, delayed
from scipy.special import logsumexp

from mapmix.arrays import Floats, Ints
from mapmix.compiled.jit import compiled, inner
from mapmix.compiled.reference import by_reference
from mapmix.inference.mcmc import gibbs
from mapmix.inference.mcmc.split_merge import split_or_merge
from mapmix.inference.state.clusters import (
    RUNNING_TOTAL,
    UNASSIGNED,
    Clusters,
    has_room,
    number_by_appearance,
    read,
    refill,
    slots_in_use,
    weigh,
)
from mapmix.inference.state.partition import Partition
from mapmix.models.mixture import Mixture

# The posterior changes with the logarithm of the number of rows, so stages grow geometrically.
GROWTH = 0.05
SPLIT_MERGES = 2  # for each particle at each stage


def filter_runs(
    X: Floats, model: Mixture, n_particles: int, rngs: list[np.random.Generator], n_jobs: int
) -> Floats:
    """The logs of independent estimates, each with the rows in an order of its own."""
    runs = [_log_terms(rng.permutation(X), model, n_particles, rng) for rng in rngs]
    totals = np.zeros(len(runs))
    # Stage by stage, so that the runs share each stage's table of V_n(K).
    with Parallel(n_jobs, require="sharedmem", batch_size=1) as parallel:
        while None not in (terms := parallel(delayed(next)(run, None) for run in runs)):
            totals += terms
    return totals


def _log_terms(
    X: Floats, model: Mixture, n_particles: int, rng: np.random.Generator
) -> Iterator[float]:
    particles = np.zeros((n_particles, 1), dtype=np.int32)
    partition = Partition(X[:1], model, np.zeros(1, dtype=np.int64))
    yield partition.log_joint
    while (seated := particles.shape[1]) < len(X):
        n_rows, n_clusters = min(seated + math.ceil(GROWTH * seated), len(X)), particles.max(1) + 1
        particles = np.pad(particles, [(0, 0), (0, n_rows - seated)], constant_values=UNASSIGNED)
        earlier, partition = partition, Partition(X[:n_rows], model, particles[n_clusters.argmax()])
        # The sums of algorithm 3's weights leave out V_n(K) / V_seated(K), and each row's log_base.
        log_weights = partition.clusters.log_v[n_clusters] - earlier.clusters.log_v[n_clusters]
        log_weights += partition.log_base[seated:].sum()
        partition.run(_advance, particles, log_weights, np.zeros(1, dtype=np.int64), rng)
        yield float(logsumexp(log_weights) - math.log(n_particles))
        particles = particles[_resampled(log_weights, rng)]


def _resampled(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Systematic resampling, which keeps nearly every particle while the weights are even."""
    totals = np.cumsum(np.exp(log_weights - log_weights.max()))
    teeth = (rng.random() + np.arange(len(totals))) / len(totals)
    return np.asarray(np.searchsorted(totals, teeth * totals[-1]))


@compiled
def _advance(
    clusters: Clusters, particles: Ints, log_weights: Floats, done: Ints, rng: np.random.Generator
) -> bool:
    """Seat and move each particle in turn. Answers False for more room, and then resumes."""
    clusters = by_reference(clusters)
    while done[0] < len(particles):
        labels = particles[done[0]]
        for row in range(len(labels)):
            clusters.labels[row] = labels[row]
        refill(clusters)
        if not (
            _seat(clusters, log_weights, done[0], rng)
            and gibbs.sweep(clusters, 1.0, gibbs.Focus(0, False), SPLIT_MERGES, rng)
        ):
            for row in range(len(labels)):
                labels[row] = clusters.labels[row]
            return False
        for _ in range(SPLIT_MERGES):
            split_or_merge(clusters, rng)
        number_by_appearance(clusters, labels)
        done[0] += 1
    return True


@inner
def _seat(clusters: Clusters, log_weights: Floats, particle: int, rng: np.random.Generator) -> bool:
    for row in range(len(clusters.labels)):
        if clusters.labels[row] == UNASSIGNED:
            if not has_room(clusters, 1):
                return False
            top = weigh(clusters, row)
            slot = gibbs.draw_slot(clusters, top, 1.0, rng.random())
            total = read(clusters, slots_in_use(clusters) - 1, RUNNING_TOTAL)
            log_weights[particle] += top + math.log(total)
            gibbs.move_if_possible(clusters, row, slot)
    return True
