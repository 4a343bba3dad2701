"""Seeded tables of the kinds that break clustering tools.

``hard_input(kind, seed)`` gives the rows and the true labels (-1: not scored).
"""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

TRIANGLE = np.array([[0.0, 0], [10, 0], [0, 10]])


class HardInput(NamedTuple):
    X: np.ndarray
    labels: np.ndarray

    @property
    def n_clusters(self):
        return len(set(self.labels[self.labels >= 0]))

    def score(self, found):
        """The number of clusters found among the scored rows, and their adjusted Rand index."""
        scored = self.labels >= 0
        found = np.asarray(found)[scored]
        return len(set(found)), adjusted_rand_score(self.labels[scored], found)

    def is_split_but_not_mixed_by(self, found):
        """Lone rows would be pure too, so each group may have only a few clusters."""
        pure = sum(np.bincount(self.labels[found == k]).max() for k in set(found))
        return pure >= 0.98 * len(found) and len(set(found)) <= 8 * self.n_clusters

    def is_solved_by(self, found):
        n_clusters, ari = self.score(found)
        return n_clusters == self.n_clusters and ari >= 0.9


def spheres(rng, centres=TRIANGLE, sizes=100, sd=1.0):
    labels = rng.permutation(np.repeat(np.arange(len(centres)), sizes))
    centres = np.asarray(centres, dtype=float)[labels]
    return centres + sd * rng.standard_normal(centres.shape), labels


def _base_with(change):
    def generate(rng):
        X, labels = spheres(rng)
        return change(X), labels

    return generate


def _one_gaussian(n_rows, n_columns):
    return lambda rng: spheres(rng, np.zeros((1, n_columns)), n_rows)


def _far_apart(size, n_columns, distance):
    def generate(rng):
        directions = np.linalg.qr(rng.standard_normal((n_columns, 3)))[0].T
        return spheres(rng, directions * distance / np.sqrt(2), size)

    return generate


def _collinear(X):
    X = np.round(X * 1024) / 1024  # so that the sum is exact
    return np.column_stack([X, X.sum(axis=1)])


def _duplicated(rng):
    X, labels = spheres(rng, sizes=20)
    order = rng.permutation(np.repeat(np.arange(60), 5))
    return X[order], labels[order]


def _likert(rng):
    X, labels = spheres(rng, [[2] * 6, [4] * 6, [2, 4] * 3], sd=0.6)
    return np.clip(np.round(X), 1, 5), labels


def _binary_column(rng):
    X, labels = spheres(rng)
    return np.column_stack([X, rng.integers(2, size=len(X))]), labels


def _outlier(rng):
    X, labels = spheres(rng)
    return np.vstack([X, [1e6, 1e6]]), np.append(labels, -1)


def _missing_cells(rng):
    X, labels = spheres(rng)
    rows = rng.choice(len(X), 30, replace=False)
    X[rows, rng.integers(2, size=30)] = np.nan
    # A lone 0 fits two of the clusters equally, so only rows that show a 10 can be placed.
    labels[rows[np.nanmax(X[rows], axis=1) < 5]] = -1
    return X, labels


def _infinite_cell(rng):
    X, labels = spheres(rng)
    X[17, 0], labels[17] = np.inf, -1
    return X, labels


def _sorted(rng):
    X, labels = spheres(rng)
    return X[np.argsort(labels)], np.sort(labels)


def _heavy_tails(rng):
    X, labels = spheres(rng, np.zeros((3, 2)), 200)
    return 2 * TRIANGLE[labels] + X / np.sqrt(rng.chisquare(3, (600, 1)) / 3), labels


def _skewed(rng):
    X, labels = spheres(rng, np.zeros((2, 2)), 300, sd=0.75)
    return np.exp(X) + 25 * labels[:, None], labels


def _cigars(rng):
    X, labels = spheres(rng, [[0, 0], [0, 4], [0, 8]], sd=np.array([9, 0.4]))
    return X @ np.array([[1, 1], [-1, 1]]) / np.sqrt(2), labels


GENERATORS = {
    "base": spheres,
    "scale_mixed": _base_with(lambda X: X * [1e-8, 1e8]),
    "scale_tiny": _base_with(lambda X: X * 1e-4),
    "offset_1e9": _base_with(lambda X: X + 1e9),
    "float32": _base_with(lambda X: X.astype(np.float32)),
    "float32_offset": _base_with(lambda X: (X + 1e4).astype(np.float32)),
    "constant_col": _base_with(lambda X: np.column_stack([X, np.full(len(X), 7.0)])),
    "collinear": _base_with(_collinear),
    "dup_rows_x5": _duplicated,
    "rounded": _base_with(np.round),
    "likert": _likert,
    "binary_col": _binary_column,
    "outlier": _outlier,
    "nan_cells": _missing_cells,
    "inf_cell": _infinite_cell,
    "sorted": _sorted,
    "n1": _one_gaussian(1, 2),
    "n2": _one_gaussian(2, 2),
    "n3": _one_gaussian(3, 2),
    "n10": _one_gaussian(10, 2),
    "all_identical": lambda rng: spheres(rng, [[3, 3]], 50, sd=0),
    "single_gauss": _one_gaussian(500, 2),
    "single_gauss_10d": _one_gaussian(300, 10),
    "one_dim": lambda rng: spheres(rng, [[0], [10], [20]]),
    "rare_1pct": lambda rng: spheres(rng, sizes=[495, 495, 10]),
    "k30": lambda rng: spheres(rng, 12 * np.array(list(np.ndindex(6, 5))), 40),
    "d20": _far_apart(100, 20, 12),
    "d50": _far_apart(100, 50, 12),
    "d_gt_n": _far_apart(10, 100, 25),
    "heavy_t3": _heavy_tails,
    "skewed": _skewed,
    "cigars": _cigars,
}
UNUSABLE = ("inf_cell",)  # the right answer is an error
NO_SINGLE_ANSWER = ("heavy_t3", "skewed", "dup_rows_x5", "binary_col")
SOLVABLE = tuple(kind for kind in GENERATORS if kind not in UNUSABLE + NO_SINGLE_ANSWER)


def hard_input(kind, seed=0):
    return HardInput(*GENERATORS[kind](np.random.default_rng(seed)))
