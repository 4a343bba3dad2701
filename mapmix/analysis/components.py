"""How many components a mixture of finite mixtures has, counting those that no row has joined.

The rows bear on m only through their number of clusters K (Miller & Harrison 2018):

    p(m | X) = the sum over K of p(K | X) p(m | K),    p(m | K) = p(m) V_n(K | m) / V_n(K)
"""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from mapmix.analysis.partitions.enumeration import ExactPosterior
from mapmix.analysis.predictive.fitted import as_fit
from mapmix.models.priors.partition_priors import MFM

_NEGLIGIBLE = 1e-12


def n_components_posterior(posterior: Any) -> pd.Series:
    """The probability of each number of components m, for a result under an ``MFM`` prior.

    >>> import mapmix as mm
    >>> model = mm.Mixture(mm.Normal(0, 9, 1), mm.MFM(m_weights=[1, 1, 1]))
    >>> n_components_posterior(mm.exact_posterior([-3, -2.7, 3], model)).round(2).to_dict()
    {1: 0.0, 2: 0.42, 3: 0.58}
    """
    n_rows, weights = _weighted_cases(posterior)
    m, masses = [], []
    for (prior, n_clusters), weight in weights.items():
        if not isinstance(prior, MFM):
            raise ValueError(
                f"only mm.MFM has an unknown number of components, and the prior is {prior!r}; "
                "mm.n_clusters_posterior counts clusters under any prior"
            )
        possible, log_terms = prior.log_v_by_m(n_rows, n_clusters)
        m.append(possible)
        masses.append(weight * softmax(log_terms))
    pmf = np.bincount(np.concatenate(m), np.concatenate(masses)) / sum(weights.values())
    fewest, most = np.flatnonzero(pmf > _NEGLIGIBLE)[[0, -1]]
    index = pd.RangeIndex(fewest, most + 1, name="components")
    return pd.Series(pmf[index], index, name="probability")


def _weighted_cases(posterior: Any) -> tuple[int, dict[tuple[Any, int], Any]]:
    """The number of rows, and the weight of each pair of a partition prior and a K."""
    if isinstance(posterior, ExactPosterior):
        prior, by_count = posterior.model.partition_prior, posterior.n_clusters_posterior()
        weights = {(prior, k): weight for k, weight in by_count.items() if weight > 0}
        return posterior.partitions.shape[1], weights
    fit = as_fit(posterior)
    n_clusters = fit.posterior.labels.max(axis=-1).ravel().tolist()
    return fit.n_rows, Counter((fit.prior(draw), k + 1) for draw, k in enumerate(n_clusters))
