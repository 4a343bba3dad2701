"""Any row's group, from a posterior that was sampled on a subset.

If group k's rows were drawn with chance c_k, the subset's density is the table's with each group
weighted by c_k. Bayes' rule undoes that (Saerens, Latinne & Decaestecker 2002):

    P(k | x) = P_subset(k | x) / c_k, up to a constant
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

    fit: Clustering  # with few draws, and no blending
    weights: Floats  # (group,): 1 / c_k, with a mean of 1 over the subset's rows
    blending: Floats

    @classmethod
    def of(cls, fit: Clustering, chances: Floats) -> "Placer":
        # The median, since one common row in a rare group would double its mean weight.
        own = (chances[fit.labels == k] for k in range(fit.n_clusters))
        weights = np.array([1 / np.median(each if len(each) else chances) for each in own])
        weights /= weights[fit.labels[fit.used]].mean()
        groups, blending = fit.groups, np.eye(fit.n_clusters)
        if fit.posterior is not None:
            post = _thinned(fit.posterior)
            if groups is not None:
                groups, blending = replace(groups, fit=post, blending=blending), groups.blending
            fit = replace(fit, posterior=post, groups=groups)
        return cls(fit, weights, blending)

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


def _thinned(post: Posterior) -> Posterior:
    n_chains, n_stored, _ = post.labels.shape
    step = -(-n_stored // max(1, _DRAWS // n_chains))
    latent = {name: draws[:, ::step].copy() for name, draws in post.latent.items()}
    return replace(post, labels=post.labels[:, ::step].copy(), latent=latent, thin=post.thin * step)
