"""Exact posteriors of tiny tables, and a Monte Carlo test of draws against them."""

import numpy as np
from scipy import stats

import mapmix as mm
from mapmix import all_partitions


def log_joints(X, model):
    """The closed-form score of each of ``all_partitions``."""
    return mm.exact_posterior(X, model).log_joint


def exact_posterior(X, model):
    return mm.exact_posterior(X, model).probabilities


def largest_error(labels, probabilities, n_batches=40):
    """How far draws (chain, draw, row) are from an exact posterior, as a share of the tolerance.

    The events are each value of K, each pair of rows being together, and the ten likeliest
    partitions, unless too rare for a normal approximation. Standard errors come from batch means,
    and a correct sampler exceeds 1 in under one run in 10,000.
    """
    n_rows = labels.shape[-1]
    partitions, draws = all_partitions(n_rows), labels.reshape(-1, n_rows)
    likeliest = partitions[np.argsort(probabilities)[-10:]]
    first, second = np.triu_indices(n_rows, 1)

    def events(some):
        n_clusters = some.max(axis=1)[:, None] == np.arange(n_rows)
        exact = (some[:, None] == likeliest).all(axis=2)
        return np.hstack([n_clusters, some[:, first] == some[:, second], exact])

    expected = probabilities @ events(partitions)
    common = np.minimum(expected, 1 - expected) * len(draws) > 10 * n_batches
    assert common.sum() >= 3, "too few draws, or too certain a posterior, to test anything"
    batches = np.array([part.mean(axis=0) for part in np.array_split(events(draws), n_batches)])
    errors = np.abs(batches.mean(axis=0) - expected)[common]
    standard_errors = batches.std(axis=0, ddof=1)[common] / np.sqrt(n_batches)
    limit = stats.t.isf(1e-4 / 2 / common.sum(), n_batches - 1)
    return (errors / np.maximum(standard_errors, 1e-12)).max() / limit


def assert_reaches_posterior(labels, X, model):
    assert largest_error(np.asarray(labels), exact_posterior(X, model)) < 1
