"""Posteriors as ArviZ objects."""

from typing import Any

import numpy as np

from mapmix.analysis.partitions.draws import evenly_spaced
from mapmix.analysis.predictive import prediction
from mapmix.arrays import Floats
from mapmix.inference.mcmc.posterior import posterior_of
from mapmix.inference.mcmc.sweeps import QUANTITIES

MOST_TERMS = 2**25  # of the pointwise log likelihood: 256 MiB, of which ArviZ makes several copies


def to_arviz(post: Any, *, log_likelihood: bool = True) -> Any:
    """A DataTree for ArviZ.

    Its posterior holds the label-free quantities and any hyperparameters that were sampled. The
    pointwise log likelihood, for ``az.loo`` and ``az.compare``, is that of the stored draws, each
    under its own hyperparameters, and thinned if it would pass 256 MiB.
    """
    import xarray as xr

    post = posterior_of(post)
    n_chains, n_draws = post.n_clusters.shape
    n_stored, n_rows = post.labels.shape[1:]
    chains, rows = np.arange(n_chains), post.data.rows
    step = post.thin if post.hyperparameters else 1
    drawn = {name: getattr(post, name)[:, ::step] for name in QUANTITIES} | post.hyperparameters
    variables = {
        name: (("chain", "draw", *(f"{name}_dim_{i}" for i in range(draws.ndim - 2))), draws)
        for name, draws in drawn.items()
    }
    groups = {
        "posterior": xr.Dataset(variables, {"chain": chains, "draw": np.arange(n_draws)[::step]}),
        "observed_data": xr.Dataset(
            {"X": (("row", "column"), post.data.observed)},
            {"row": rows, "column": list(post.data.columns)},
        ),
    }
    if log_likelihood and n_stored:
        kept = evenly_spaced(n_stored, max(MOST_TERMS // (n_chains * n_rows), 25))
        terms = prediction.log_likelihood(post, draws=len(kept)).take(rows, axis=-1)
        _untie_lowest(terms)
        groups["log_likelihood"] = xr.Dataset(
            {"X": (("chain", "draw", "row"), terms)},
            {"chain": chains, "draw": kept * post.thin, "row": rows},
        )
    return xr.DataTree.from_dict(groups)


def _untie_lowest(terms: Floats) -> None:
    """Spread the repeats of each row's lowest term evenly over the ninth decimal place.

    Partitions recur, so terms do. If one value fills the tail that PSIS fits, ArviZ fails,
    though such weights are bounded and so the safest.
    """
    terms.round(11, out=terms)
    n_chains, n_draws, _ = terms.shape
    steps = np.linspace(0, 1e-9, n_chains * n_draws).reshape(n_chains, n_draws, 1)
    np.subtract(terms, steps, out=terms, where=terms == terms.min(axis=(0, 1)))
