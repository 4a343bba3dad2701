"""Draw partitions from the posterior."""

import warnings
from typing import Any

import numpy as np

from mapmix.arrays import Ints, Seed
from mapmix.inference.chain import QUANTITIES, Moves
from mapmix.inference.learning import prepare
from mapmix.inference.partition import Partition
from mapmix.inference.progress import progress_bar
from mapmix.inference.results import Estimate, Posterior
from mapmix.inference.runner import Chain, Draws, Runner
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.data import Table, as_labels, as_table
from mapmix.models.mixture import Mixture, as_mixture

LABEL_BUDGET = 2**28  # bytes
MOST_DRAWS = 10**8  # over all chains: their label-free quantities alone take 3.2 GB
MOVES = {
    "auto": Moves(gibbs=True, split_merges=1.0),
    "gibbs": Moves(gibbs=True, split_merges=0.0),
    "split-merge": Moves(gibbs=False, split_merges=5.0),
}


class ChainsDisagreeWarning(UserWarning):
    """The chains have settled on different partitions."""


def sample(
    X: Any,
    model: Mixture | Component | None = None,
    *,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    n_jobs: int = -1,
    seed: Seed = None,
    progress: bool = True,
    moves: str = "auto",
    start: Any = None,
    label_budget: int = LABEL_BUDGET,
) -> Posterior:
    """Sample the posterior over partitions of the rows of X.

    Ctrl-C stops the run and returns the draws made so far.

    Parameters
    ----------
    X
        An array or a data frame, with a row for each observation.
    model
        Hyperparameters that it leaves out are learned first, then held fixed.
    draws, tune
        Sweeps a chain, kept and discarded. The default is 2,000 and 500, falling to 250 and 62
        for large tables.
    n_jobs
        Threads; -1 is one a core. A seed gives the same draws whatever this is.
    moves
        "auto" mixes Gibbs sweeps with split-merge moves. "gibbs" is plain algorithm 3, and
        "split-merge" makes no other move.
    start
        Labels from which every chain starts. By default each gets a good partition of its own.
    label_budget
        Bytes for stored labels, 256 MiB by default; past it they are thinned.

    Examples
    --------
    >>> import mapmix as mm
    >>> post = mm.sample(mm.datasets.load("faithful"), draws=200, seed=1)
    >>> post.labels.shape
    (4, 200, 272)
    """
    table = as_table(X)
    model = as_mixture(model).for_table(table)
    usual = int(np.clip(50_000_000 // table.values.size, 250, 2000))
    draws = usual if draws is None else whole_number("draws", draws)
    tune = usual // 4 if tune is None else whole_number("tune", tune, least=0)
    if moves not in MOVES:
        raise ValueError(f"moves must be one of {', '.join(map(repr, MOVES))}, not {moves!r}")
    store = _new_store(whole_number("chains", chains), draws, table, label_budget)
    starts = [] if start is None else [as_labels(start, len(table.values))]
    learning_rng, *chain_rngs = np.random.default_rng(seed).spawn(1 + chains)
    if model.component.left_out or not starts:
        model, found = prepare(table.values, model, learning_rng)
        starts = starts or found
    running = [
        _new_chain(table, model, starts[chain % len(starts)], rng)
        for chain, rng in enumerate(chain_rngs)
    ]
    with progress_bar("Sampling", tune + draws, progress) as report:
        runner = Runner(running, store, n_jobs, report)
        with runner.running():
            runner.sweep(MOVES[moves], tune, keep=False)
            runner.sweep(MOVES[moves], draws, keep=True)
    return _warned(_collect(runner, table, model, tune, moves, MOVES[moves]))


def sample_more(
    post: Posterior,
    draws: int | None = None,
    *,
    n_jobs: int = -1,
    seed: Seed = None,
    progress: bool = True,
    label_budget: int = LABEL_BUDGET,
) -> Posterior:
    """Continue every chain, by default for as long again. The result has the old draws too."""
    chains, done = post.n_clusters.shape
    draws = max(done, 1) if draws is None else whole_number("draws", draws)
    store = _new_store(chains, done + draws, post.data, label_budget, post.thin)
    quantities = np.stack([getattr(post, name) for name in QUANTITIES], axis=-1)
    store.append(list(quantities), list(post.labels), np.arange(0, done, post.thin))
    store.best_labels, store.best_rank = post.best_visited.labels, (post.best_visited.log_joint, 1)
    # Mixing in the run's length keeps a reused seed from replaying the earlier random numbers.
    rngs = np.random.default_rng([np.random.default_rng(seed).integers(2**63), done]).spawn(chains)
    running = [
        _new_chain(post.data, post.model, labels, rng)
        for labels, rng in zip(post.last_labels, rngs, strict=True)
    ]
    mix = MOVES[post.moves]._replace(split_merges=post.split_merges)
    with progress_bar("Sampling", draws, progress) as report:
        runner = Runner(running, store, n_jobs, report)
        with runner.running():
            runner.sweep(mix, draws, keep=True)
    return _warned(_collect(runner, post.data, post.model, post.tune, post.moves, mix))


def _new_store(chains: int, draws: int, table: Table, budget: int, thin: int = 1) -> Draws:
    if chains * draws > MOST_DRAWS:
        raise ValueError(f"chains x draws is {chains * draws:,}; the limit is {MOST_DRAWS:,}")
    return Draws(chains, draws, len(table.values), whole_number("label_budget", budget), thin)


def _new_chain(table: Table, model: Mixture, labels: Ints, rng: np.random.Generator) -> Chain:
    partition = Partition(table.values, model, labels)
    if partition.log_joint == -np.inf:
        raise ValueError(f"start has {partition.n_clusters} clusters, more than the prior allows")
    return Chain(partition, rng)


def _collect(
    runner: Runner, table: Table, model: Mixture, tune: int, moves: str, mix: Moves
) -> Posterior:
    store = runner.draws
    if store.best_labels is None:
        raise KeyboardInterrupt
    n_clusters, log_joint, entropy, share = np.moveaxis(store.quantities[:, : store.done], -1, 0)
    return Posterior(
        labels=store.labels[:, : -(-store.done // store.thin)],
        n_clusters=n_clusters.astype(np.int64),
        log_joint=log_joint.copy(),
        entropy=entropy.copy(),
        largest_share=share.copy(),
        best_visited=Estimate(store.best_labels, store.best_rank[0], model),
        model=model,
        data=table,
        imputed=np.empty((0, 2), dtype=np.int64),
        last_labels=np.stack([chain.partition.labels for chain in runner.chains]),
        thin=store.thin,
        tune=tune,
        moves=moves,
        split_merges=mix.split_merges,
        acceptance=store.accepted / store.proposed if store.proposed else np.nan,
        interrupted=runner.interrupted,
    )


def _warned(post: Posterior) -> Posterior:
    if warning := post.warning:
        warnings.warn(warning, ChainsDisagreeWarning, stacklevel=3)
    return post
