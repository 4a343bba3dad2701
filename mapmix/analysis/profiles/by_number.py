"""The table that journals ask for, with a line for each number of classes, from either engine.

Entropy is on the scale of latent class papers, where 1 means that every row is placed for sure:

    1 + sum of p log p over rows and classes / (rows log classes)
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax, xlogy

from mapmix.analysis.groups.result import find_groups, groups_behind
from mapmix.analysis.partitions.point_estimates import point_estimate
from mapmix.analysis.partitions.uncertainty import membership
from mapmix.analysis.predictive.prediction import log_likelihood
from mapmix.analysis.profiles.memberships import probabilities_of, row_weights
from mapmix.arrays import Floats, Seed
from mapmix.data.prepared import PreparedTable
from mapmix.inference.em.fit import fit_block_mixture
from mapmix.inference.evidence.estimate import log_evidence
from mapmix.inference.mcmc.posterior import posterior_of
from mapmix.inference.mcmc.sampling import sample
from mapmix.models.arguments import whole_number
from mapmix.models.covariance_structure import describe
from mapmix.models.priors.partition_priors import FiniteDirichlet
from mapmix.seeds import generator

_CONCENTRATION = 4.0  # keeps every class occupied, unlike 1, so that K means K
_LOO_DRAWS = 100  # a chain


def fit_statistics(
    X: Any, n_components: int | Iterable[int] = range(1, 7), **options: Any
) -> pd.DataFrame:
    """EM's fit with each number of components. ``options`` are ``mm.fit_block_mixture``'s.

    The criteria have the sign that journals print, so lower is better, unlike a fit's ``bic``:

        -2 log L + parameters x (2 for AIC, log n for BIC, log((n + 2) / 24) for adjusted BIC)

    Give ``covariance`` and ``blocks="single"`` to hold one model for all lines. No line has a noise
    component unless ``noise`` asks for it.

    >>> from mapmix import datasets
    >>> X = datasets.load("faithful")
    >>> fit_statistics(X, [1, 2], covariance="VVV", blocks="single").BIC.round().tolist()
    [2608.0, 2322.0]
    """
    options.setdefault("noise", False)
    lines = {}
    for count in _counts(n_components):
        fit = fit_block_mixture(X, count, **options)
        if not fit.structure:
            raise ValueError("no column varies, so there are no models to compare")
        deviance, size = -2 * fit.log_likelihood, fit.n_parameters
        n_rows = np.exp((-fit.bic - deviance) / size)  # as the fit counted them, with any weights
        lines[count] = {
            "model": describe(fit.structure, fit.columns),
            "log_likelihood": fit.log_likelihood,
            "n_parameters": size,
            "AIC": deviance + 2 * size,
            "BIC": -fit.bic,
            "adjusted_BIC": deviance + size * np.log((n_rows + 2) / 24),
            "ICL": -fit.icl,
            **_classification(probabilities_of(fit), fit.data, count),
            "converged": fit.converged,
        }
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis("n_components")


def cut_statistics(result: Any, n_clusters: int | Iterable[int] = range(1, 7)) -> pd.DataFrame:
    """For each number of groups, from the draws already made: its posterior ``probability``, and
    the ``entropy``, ``smallest_class`` and ``least_certainty`` of the tree cut into so many.

    A number into which the rows cannot be told apart has only its probability.
    """
    groups, lines = groups_behind(result) or find_groups(result), {}
    for count in _counts(n_clusters):
        lines[count] = {"probability": groups.n_clusters_posterior.get(count, 0.0)}
        try:
            cut = groups.cut(count)
        except ValueError:
            continue
        lines[count] |= _classification(cut.probabilities, groups.data, count)
    return pd.DataFrame.from_dict(lines, orient="index").rename_axis("groups")


def posterior_statistics(
    result: Any,
    n_components: int | Iterable[int] = range(1, 7),
    *,
    evidence: bool = True,
    draws: int | None = None,
    seed: Seed = None,
    n_jobs: int = -1,
    progress: bool = True,
) -> pd.DataFrame:
    """Sample a result's model again with each fixed number of components.

    Returns
    -------
    log_evidence, evidence_error, probability
        log p(X), which BIC approximates; its Monte Carlo error; and the number's posterior
        probability, if those in the table are equally likely beforehand. They take most of the
        time. Missing cells, known classes, ids or ``evidence=False`` leave them out.
    elpd_loo, loo_error
        The log density of each row given the others, summed, which AIC approximates; and its
        standard error over rows.
    entropy, smallest_class, least_certainty
        Of the VI partition. The last is the lowest mean probability that a class has of its rows.
    converged
        Whether the chains passed ``mm.diagnose``'s thresholds.
    """
    post, rng = posterior_of(result), generator(seed)
    missing = np.isnan(post.data.observed)
    table = replace(post.data, values=np.where(missing, np.nan, post.data.values))
    run: dict[str, Any] = {"seed": rng, "n_jobs": n_jobs, "progress": progress}
    lines = {}
    for count in _counts(n_components):
        if count < table.constraints.n_classes:  # Each known class needs a component.
            continue
        prior = FiniteDirichlet(count, _CONCENTRATION)
        model, line = replace(post.stated or post.model, partition_prior=prior), {}
        if evidence and not (missing.any() or table.constraints):
            found = log_evidence(table, model, **run)
            line = {"log_evidence": found.estimate, "evidence_error": found.standard_error}
        fixed = sample(table, model, draws=draws, **run)
        terms = log_likelihood(fixed, draws=_LOO_DRAWS)[..., table.rows]
        left_out = np.log(terms[..., 0].size) - logsumexp(-terms, axis=(0, 1))
        line |= {"elpd_loo": left_out.sum(), "loo_error": left_out.std() * len(left_out) ** 0.5}
        probabilities = membership(fixed, point_estimate(fixed, max_clusters=count))
        line |= _classification(probabilities, table, count)
        lines[count] = line | {"converged": fixed.doubt is None}
    frame = pd.DataFrame.from_dict(lines, orient="index").rename_axis("n_components")
    if "log_evidence" in frame:
        frame.insert(2, "probability", softmax(frame.log_evidence))
    return frame


def _counts(asked: int | Iterable[int]) -> list[int]:
    counts = asked if isinstance(asked, Iterable) else [asked]
    if not (found := sorted({whole_number("each number", count) for count in counts})):
        raise ValueError("no number of clusters was given")
    return found


def _classification(probabilities: Floats, data: PreparedTable, count: int) -> dict[str, float]:
    """A class that is no row's likeliest has the size 0."""
    placed = ~np.isnan(probabilities[:, 0])
    shares, weights = probabilities[placed], row_weights(data)[placed]
    labels, doubt = shares.argmax(axis=1), -weights @ xlogy(shares, shares).sum(axis=1)
    sizes, sure = (np.bincount(labels, weights * each, count) for each in (1, shares.max(axis=1)))
    return {
        "entropy": 1 - doubt / (weights.sum() * np.log(count)) if count > 1 else np.nan,
        "smallest_class": sizes.min() / weights.sum(),
        "least_certainty": (sure[sizes > 0] / sizes[sizes > 0]).min(),
    }
