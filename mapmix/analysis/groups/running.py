"""How much sampling the groups get.

They rest on a few hundred draws, and settle long before the clusters do. Where chains disagree on
them, it is seldom for want of sweeps: each has found a mode of its own. More chains help then.
"""

import warnings
from typing import Any

import numpy as np

from mapmix.analysis.groups.result import Groups, find_groups
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.mcmc.sampling import ChainsDisagreeWarning, sample
from mapmix.inference.progress import progress_bar
from mapmix.models.mixture import Mixture

_CELLS_SWEPT, _FEWEST_SWEEPS, _MOST_SWEEPS = 4_000_000, 120, 500  # by each chain
_MORE_CHAINS = 4  # times as many, each with a quarter of the draws
_MOST_WORK_REPEATED = 6e8  # that of a first run of a second or two


def sample_groups(
    table: PreparedTable,
    model: Mixture,
    n_clusters: int | None,
    draws: int | None,
    tune: int | None,
    chains: int,
    **run: Any,
) -> tuple[Posterior, Groups]:
    usual = int(np.clip(_CELLS_SWEPT // table.values.size, _FEWEST_SWEEPS, _MOST_SWEEPS))
    # Full sweeps mix a little better, and a small table can afford them.
    run["moves"] = "auto" if usual == _MOST_SWEEPS else "focused"

    def sampled(draws: int, chains: int) -> Posterior:
        tuning = usual // 2 if tune is None else tune
        with warnings.catch_warnings(action="ignore", category=ChainsDisagreeWarning):
            return sample(table, model, draws=draws, tune=tuning, chains=chains, **run)

    def grouped(post: Posterior) -> Groups:
        with progress_bar("Finding the groups", show=run["progress"]):
            return find_groups(post, n_clusters)

    groups = grouped(post := with_draws(sampled(usual if draws is None else draws, chains)))
    is_cheap = _work(post) <= _MOST_WORK_REPEATED
    if groups.doubt and draws is None and is_cheap and not post.interrupted:
        try:
            again = sampled(usual // _MORE_CHAINS, _MORE_CHAINS * chains)
        except KeyboardInterrupt:
            return post, groups
        if not again.interrupted:
            return again, grouped(again)
    return post, groups


def _work(post: Posterior) -> float:
    """Every sweep weighs each row against each cluster, at a cost that is quadratic if wide."""
    n_rows, d = post.data.values.shape
    return float(post.n_clusters.sum() * n_rows * d * (1 + d / 20))


def with_draws(post: Posterior) -> Posterior:
    """Ctrl-C before the first draw leaves nothing to report."""
    if post.labels.size == 0:
        raise KeyboardInterrupt
    return post
