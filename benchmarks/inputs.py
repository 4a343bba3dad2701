"""Seeded overlapping Gaussians, and a score for partitions of them."""

import numpy as np
from scipy import stats
from sklearn.metrics import adjusted_rand_score


def overlapping_gaussians(n_rows, n_columns, n_clusters, true_ari=0.88, seed=0):
    """Random covariances, with means moved apart until the true model's labels reach an ARI."""
    rng = np.random.default_rng(seed)
    wishart = stats.wishart(n_columns + 4, np.eye(n_columns) / (n_columns + 4))
    covariances = wishart.rvs(n_clusters, rng).reshape(n_clusters, n_columns, n_columns)
    directions = rng.normal(size=(n_clusters, n_columns))
    labels, noise = rng.integers(n_clusters, size=n_rows), rng.normal(size=(n_rows, n_columns))
    for cluster, covariance in enumerate(covariances):
        noise[labels == cluster] = noise[labels == cluster] @ np.linalg.cholesky(covariance).T
    low, high, some = 0.0, 40.0, slice(10_000)
    for _ in range(14):
        scale = (low + high) / 2
        X = noise[some] + scale * directions[labels[some]]
        found = _most_probable(X, scale * directions, covariances, np.ones(n_clusters))
        reached = adjusted_rand_score(labels[some], found) >= true_ari
        low, high = (low, scale) if reached else (scale, high)
    return noise + high * (directions - directions.mean(axis=0))[labels], labels


def refitted_ari(X, truth, labels):
    """The ARI after fitting a Gaussian to each cluster and giving each row its most probable one.

    Even an exact posterior draw misplaces rows at random, which this removes.
    """
    groups = [rows for k in np.unique(labels) if len(rows := X[labels == k]) > 2 * X.shape[1]]
    if not groups:
        return 0.0
    means, covariances = [g.mean(axis=0) for g in groups], [np.cov(g.T) for g in groups]
    return adjusted_rand_score(truth, _most_probable(X, means, covariances, map(len, groups)))


def _most_probable(X, means, covariances, weights):
    scores = [
        np.log(weight) + stats.multivariate_normal(mean, covariance, True).logpdf(X)
        for mean, covariance, weight in zip(means, covariances, weights, strict=True)
    ]
    return np.argmax(scores, axis=0)
