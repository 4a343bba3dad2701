"""Any row's group, from a posterior that was sampled on a subset.

If group k's rows were drawn with chance c_k, the subset's density is the table's with each group
weighted by c_k. Bayes' rule undoes that (Saerens, Latinne & Decaestecker 2002):

    P(k | x) = P_subset(k | x) / c_k, up to a constant

A cut may join a rare group to a common one, so k runs over strata: the pieces of one group that
were drawn with about the same chance.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from mapmix.analysis.groups.placing import as_shares
from mapmix.analysis.groups.sources import source_for
from mapmix.analysis.predictive.prediction import cluster_probabilities
from mapmix.arrays import Floats, Ints
from mapmix.clustering import Clustering
from mapmix.data.chunks import chunk_by_chunk, rows_at
from mapmix.inference.em.result import labels_from
from mapmix.inference.mcmc.posterior import Posterior

_DRAWS = 16  # a cluster of a subset has so many rows that its draws differ little
_LOW = 0.01  # the share of the rows whose density is low, or twice the outliers' if that is more


@dataclass(frozen=True, eq=False)
class Placer:
    """It answers as a fit by EM does, and is small enough to send to every worker."""

    fit: Clustering  # with few draws, and strata for groups
    weights: Floats  # (stratum,): 1 / c_k, with a mean of 1 over the subset's rows
    blending: Floats  # (stratum, group)

    @classmethod
    def of(cls, fit: Clustering, chances: Floats) -> Placer:
        groups, chances = fit.groups, chances[fit.used]
        strata, blending = fit.labels[fit.used], np.eye(fit.n_clusters)
        if groups is not None:
            by_piece = _typical(chances, groups.pieces, len(groups.piece_groups))
            doublings = np.log2(by_piece / chances.min()).round().astype(np.int64)
            kinds, of_piece = np.unique(
                [groups.piece_groups, doublings], axis=1, return_inverse=True
            )
            strata, blending = np.append(of_piece, -1)[groups.pieces], groups.blending[kinds[0]]
            groups = replace(groups, piece_groups=of_piece, blending=np.eye(len(blending)))
        weights = 1 / _typical(chances, strata, len(blending))
        weights /= np.where(strata < 0, 1 / chances, weights[strata]).mean()
        if fit.posterior is not None:
            post = _thinned(fit.posterior)
            fit = replace(fit, posterior=post, groups=groups and replace(groups, fit=post))
        return cls(fit, weights, blending)

    @property
    def n_clusters(self) -> int:
        return self.fit.n_clusters

    @chunk_by_chunk
    def predict_proba(self, X: Any, *, new_cluster: bool = False) -> Floats:
        shares = self.fit.predict_proba(X) * self.weights
        shares = shares / shares.sum(axis=1, keepdims=True) @ self.blending
        if not new_cluster:
            return np.asarray(shares)
        new = self.fit.predict_proba(X, new_cluster=True)[:, -1:]
        return np.hstack([shares * (1 - new), new])

    @chunk_by_chunk
    def predict(self, X: Any) -> Ints:
        return labels_from(self.predict_proba(X))

    @chunk_by_chunk
    def score_samples(self, X: Any) -> Floats:
        reweighting = np.nan_to_num(self.fit.predict_proba(X) @ self.weights, nan=1.0)
        return np.asarray(self.fit.score_samples(X) + np.log(reweighting))

    @chunk_by_chunk
    def outlier_probability(self, X: Any) -> Floats:
        """At a low density: that of starting a cluster, or else that of the subset's like rows.

        Those are the rows of low density in the row's cluster, in one draw.
        """
        fit, rows = self.fit, self.fit.data.match(X)
        if fit.groups is None:
            return np.zeros(len(rows.values))
        source, flagged = source_for(fit.groups.fit), fit.groups.tree.outliers
        cells = np.vstack([source.rows, fit.data.working(rows.values)])
        (labels, terms), own = next(source.cluster_terms(cells)), slice(len(flagged))
        heights = logsumexp(terms, axis=1)
        fence = np.quantile(heights[own], np.clip(2 * flagged.mean(), _LOW, 1))
        n_low, n_flagged = (np.bincount(labels, x & (heights[own] <= fence)) for x in (1, flagged))
        chances, low = np.zeros(len(rows.values)), np.flatnonzero(heights[own.stop :] <= fence)
        if len(low):
            new = cluster_probabilities(fit, rows_at(rows, low), draws=1)[:, -1]
            alike = as_shares(terms[own.stop + low]) @ (n_flagged / np.maximum(n_low, 1))
            chances[low] = new + (1 - new) * alike
        return chances


def placer_of(fit: Any) -> Any:
    """Any fit answers for itself, but one that was sampled on a subset."""
    subset = fit.data.subset
    return Placer.of(fit, subset.chances) if subset and isinstance(fit, Clustering) else fit


def _typical(chances: Floats, labels: Ints, count: int) -> Floats:
    """Each label's median, since one common row in a rare group would double its mean weight."""
    own = (chances[labels == k] for k in range(count))
    return np.array([np.median(each if len(each) else chances) for each in own])


def _thinned(post: Posterior) -> Posterior:
    n_chains, n_stored, _ = post.labels.shape
    step = -(-n_stored // max(1, _DRAWS // n_chains))
    latent = {name: draws[:, ::step].copy() for name, draws in post.latent.items()}
    return replace(post, labels=post.labels[:, ::step].copy(), latent=latent, thin=post.thin * step)
