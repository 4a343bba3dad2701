"""Draw partitions from the posterior."""

import warnings
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from mapmix.arrays import Ints, Seed
from mapmix.data.labels import as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc.chain import QUANTITIES, Moves
from mapmix.inference.mcmc.latent import Latent
from mapmix.inference.mcmc.posterior import Posterior, posterior_of
from mapmix.inference.mcmc.preparing import prepare_incomplete
from mapmix.inference.mcmc.runner import Chain, Runner
from mapmix.inference.mcmc.store import Best, Draws
from mapmix.inference.progress import progress_bar
from mapmix.inference.results import Estimate
from mapmix.inference.state.partition import Partition
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, table_and_model
from mapmix.seeds import generator, streams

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
        An array or a data frame, with a row for each observation. NaN cells are taken to be
        missing at random, and are drawn along with the partition. Where a covariance is to be
        learned, constant and linearly dependent columns are set aside.
    model
        Hyperparameters that it leaves out are learned first, then held fixed.
    draws, tune
        Sweeps a chain, kept and discarded. The default is 4,000 and 800, falling to 250 and 50
        for large tables, and at most 1,000 and 200 when missing cells or blocks are drawn too.
    n_jobs
        Threads; -1 is one a core. A seed gives the same draws whatever this is.
    moves
        "auto" mixes Gibbs sweeps with split-merge moves. "gibbs" is plain algorithm 3, and
        "split-merge" makes no other move.
    start
        Labels from which every chain starts. By default they share out the best partitions that
        a search finds; with ``tune=0`` and nothing to learn, that search is a very short one.
    label_budget
        Bytes for stored labels, 256 MiB by default; past it they are thinned.

    Examples
    --------
    >>> import mapmix as mm
    >>> post = mm.sample(mm.datasets.load("faithful"), draws=200, seed=1)
    >>> post.labels.shape
    (4, 200, 272)
    """
    table, model = table_and_model(X, model)
    is_slow = model.component.samples_structure or np.isnan(table.values).any()
    usual = int(np.clip(40_000_000 // table.values.size, 250, 1000 if is_slow else 4000))
    draws = usual if draws is None else whole_number("draws", draws)
    tune = usual // 5 if tune is None else whole_number("tune", tune, least=0)
    _check_run(chains, draws, label_budget, n_jobs)
    if moves not in MOVES:
        raise ValueError(f"moves must be one of {', '.join(map(repr, MOVES))}, not {moves!r}")
    starting_rng, *rngs = streams(seed, 1 + chains)
    latent, starts = _starting_points(table, model, start, tune == 0, starting_rng)
    running = [_new_chain(latent, *each) for each in zip(cycle(starts), rngs)]
    store = Draws((chains, draws, len(table.values)), len(latent.vector), label_budget)
    with progress_bar("Sampling", tune + draws, progress) as report:
        runner = Runner(running, store, n_jobs, report)
        with runner.running():
            runner.sweep(_mix(moves, store), tune, keep=False)
            runner.sweep(mix := _mix(moves, store), draws, keep=True)
    return _collect(runner, table, tune, moves, mix, starting_rng)


def sample_more(
    post: Any,
    draws: int | None = None,
    *,
    n_jobs: int = -1,
    seed: Seed = None,
    progress: bool = True,
    label_budget: int = LABEL_BUDGET,
) -> Posterior:
    """Continue every chain, by default for as long again. The result has the old draws too."""
    post = posterior_of(post)
    chains, done = post.n_clusters.shape
    draws = max(done, 1) if draws is None else whole_number("draws", draws)
    _check_run(chains, done + draws, label_budget, n_jobs)
    n_latent = post.latent.shape[-1]
    store = Draws((chains, done + draws, len(post.data.values)), n_latent, label_budget, post.thin)
    quantities = np.stack([getattr(post, name) for name in QUANTITIES], axis=-1)
    for chain in range(chains):
        store.write(chain, 0, quantities[chain], post.labels[chain], post.latent[chain], post.thin)
    best = post.best_state
    store.done = done
    best_labels = post.data.to_used_rows(post.best_visited)
    store.best = Best((post.best_visited.log_joint, 1), best_labels, best.vector)
    # Mixing in the run's length keeps a reused seed from replaying the earlier random numbers.
    rng = np.random.default_rng([generator(seed).integers(2**63), done])
    last = zip(map(best.at, post.last_latent), post.last_labels, rng.spawn(chains), strict=True)
    mix = MOVES[post.moves]._replace(split_merges=post.split_merges)
    with progress_bar("Sampling", draws, progress) as report:
        runner = Runner([_new_chain(*each) for each in last], store, n_jobs, report)
        with runner.running():
            runner.sweep(mix, draws, keep=True)
    return _collect(runner, post.data, post.tune, post.moves, mix, rng)


def _mix(moves: str, so_far: Draws) -> Moves:
    """The moves of a sweep. "auto" sets the number of proposals by the share accepted so far.

    A proposal costs half a sweep or so. Effective samples a second on real tables were highest with
    one acceptance in about eight sweeps, as long as 1% or more are accepted; below that, proposals
    repay less and less. Until acceptance is measured, it is taken to fall as 1 / n.
    """
    if moves != "auto":
        return MOVES[moves]
    acceptance = (so_far.accepted + 1) / (so_far.proposed + so_far.labels.shape[-1] / 4)
    wanted, worthwhile = np.clip(0.12 / acceptance, 1, 4), max(300 * acceptance, 0.07)
    return MOVES[moves]._replace(split_merges=float(min(wanted, worthwhile)))


def _check_run(chains: int, draws: int, label_budget: int, n_jobs: int) -> None:
    whole_number("label_budget", label_budget)
    if whole_number("chains", chains) * draws > MOST_DRAWS:
        raise ValueError(f"chains x draws is {chains * draws:,}; the limit is {MOST_DRAWS:,}")
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all cores, not {n_jobs!r}")


def _starting_points(
    table: PreparedTable, model: Mixture, start: Any, quick: bool, rng: np.random.Generator
) -> tuple[Latent, list[Ints]]:
    X, cells = table.values, np.argwhere(np.isnan(table.values))
    has_structure = model.component.samples_structure
    starts = [] if start is None else [as_labels(table.to_used_rows(start), len(X))]
    if model.component.left_out or len(cells) or not starts:
        X, (model, found) = prepare_incomplete(table, model, rng, quick)
        starts = starts or found
    return Latent(X, model, cells, has_structure), starts


def _new_chain(latent: Latent, labels: Ints, rng: np.random.Generator) -> Chain:
    partition = Partition(latent.X, latent.model, labels)
    if partition.log_joint == -np.inf:
        raise ValueError(f"start has {partition.n_clusters} clusters, more than the prior allows")
    return Chain(partition, latent, rng)


def _collect(
    runner: Runner,
    table: PreparedTable,
    tune: int,
    moves: str,
    mix: Moves,
    rng: np.random.Generator,
) -> Posterior:
    store = runner.draws
    if store.best is None:
        raise KeyboardInterrupt
    best = runner.chains[0].latent.at(store.best.latent)
    labels, score = store.best.labels, store.best.rank[0]
    if len(best.cells):
        best, labels = best.most_probable(labels, rng)
        score = Partition(best.X, best.model, labels).log_joint
    n_clusters, log_joint, entropy, share = np.moveaxis(store.quantities[:, : store.done], -1, 0)
    n_stored = -(-store.done // store.thin)
    table = replace(table, values=best.X)
    post = Posterior(
        labels=store.labels[:, :n_stored],
        n_clusters=n_clusters.astype(np.int64),
        log_joint=log_joint.copy(),
        entropy=entropy.copy(),
        largest_share=share.copy(),
        best_visited=Estimate(labels, score, best.model, data=table),
        model=best.model,
        data=table,
        imputed=best.cells,
        latent=store.latent[:, :n_stored],
        last_labels=np.stack([chain.partition.labels for chain in runner.chains]),
        last_latent=np.stack([chain.latent.vector for chain in runner.chains]),
        thin=store.thin,
        tune=tune,
        moves=moves,
        split_merges=mix.split_merges,
        acceptance=store.accepted / store.proposed if store.proposed else np.nan,
        interrupted=runner.interrupted,
    )
    if warning := post.warning:
        warnings.warn(warning, ChainsDisagreeWarning, stacklevel=3)
    return post
