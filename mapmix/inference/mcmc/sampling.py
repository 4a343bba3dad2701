"""Draw partitions from the posterior, along with any hyperparameters that were left out."""

import warnings
from dataclasses import replace
from typing import Any

import joblib
import numpy as np

from mapmix.arrays import Seed
from mapmix.data.beside import check_order, refuse_source_columns
from mapmix.data.labels import as_labels
from mapmix.data.prepared import PreparedTable
from mapmix.inference.mcmc import run_length
from mapmix.inference.mcmc.chain import Best, Chain
from mapmix.inference.mcmc.copies import Originals
from mapmix.inference.mcmc.latent import Latent, stacked
from mapmix.inference.mcmc.pilot import (
    FULL_BUDGET,
    budget_for,
    check_columns_have_values,
    find_start,
    start_from,
    unfitted,
)
from mapmix.inference.mcmc.posterior import Posterior, posterior_of
from mapmix.inference.mcmc.runner import Runner
from mapmix.inference.mcmc.starts import recipes_for
from mapmix.inference.mcmc.store import Store
from mapmix.inference.mcmc.sweeps import QUANTITIES, Moves
from mapmix.inference.progress import progress_bar
from mapmix.models.arguments import number, whole_number
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, table_and_model
from mapmix.seeds import generator, streams

LABEL_BUDGET = 2**28  # bytes
MOST_DRAWS = 10**8  # over all chains: their label-free quantities alone take 3.2 GB
_EVENLY_PICKED = 20  # proposals a sweep, which cost about as much as the rest of a small one
MOVES = {
    "auto": Moves(gibbs=True, split_merges=1.0),
    "focused": Moves(gibbs=True, split_merges=1.0, focused=True),
    "gibbs": Moves(gibbs=True, split_merges=0.0),
    "split-merge": Moves(gibbs=False, split_merges=5.0),
}


class ChainsDisagreeWarning(UserWarning):
    """The chains have settled on different partitions."""


def sample(
    X: Any,
    model: Mixture | Component | None = None,
    *,
    known: Any = None,
    together: Any = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int = 4,
    n_jobs: int = -1,
    seed: Seed = None,
    progress: bool = True,
    moves: str = "auto",
    start: Any = None,
    label_budget: int = LABEL_BUDGET,
    budget: float = 1.0,
) -> Posterior:
    """Sample the posterior over partitions of the rows of X.

    Ctrl-C stops the run and returns the draws made so far.

    Parameters
    ----------
    X
        An array or a data frame, with a row for each observation. NaN cells are taken to be
        missing at random, and are drawn along with the partition. Where a covariance is left out,
        constant and linearly dependent columns are set aside.
    model
        Hyperparameters that it leaves out get hyperpriors, and are drawn too. To hold them fixed,
        pass ``mm.learn(X, model)``.
    known
        A class for some rows, and None, NaN or -1 for the rest. No cluster holds two classes.
    together
        An id for each row. Rows with one id share a cluster, and count once in the partition prior.
    draws
        Sweeps to keep from each chain. By default the run goes on until ``mm.diagnose`` passes or
        a budget of work is spent, and a draw is kept after every ``.stride`` sweeps.
    tune
        Sweeps to discard first: by default 800, falling to 50 for large tables.
    n_jobs
        Threads; -1 is one a core. A seed gives the same draws whatever this is.
    moves
        "auto" mixes Gibbs sweeps with split-merge moves. "focused" is the same, but rows that
        tuning finds sure of their cluster are redrawn less often. "gibbs" is plain algorithm 3, and
        "split-merge" makes no other move.
    start
        Labels from which every chain starts. By default each makes a short search of its own.
    label_budget
        Bytes for stored labels, 256 MiB by default; past it they are thinned.
    budget
        Multiplies the work that a run with no ``draws`` may spend on converging, which is a minute
        or two of one core. 0 stops at the first length.

    Examples
    --------
    >>> import mapmix as mm
    >>> post = mm.sample(mm.datasets.load("faithful"), draws=200, seed=1)
    >>> post.labels.shape, post.latent["sigma0"].shape
    ((4, 200, 272), (4, 200, 2))
    """
    check_order(X, known=known, together=together)
    refuse_source_columns(X, known=known, together=together)
    table, model = table_and_model(X, model)
    table = table.constrained(known, together)
    check_columns_have_values(table)
    usual = run_length.usual_sweeps(table.values)
    n_draws = usual if draws is None else whole_number("draws", draws)
    tune = usual // 5 if tune is None else whole_number("tune", tune, least=0)
    _check_run(chains, n_draws, label_budget, n_jobs)
    if number("budget", budget) < 0:
        raise ValueError(f"budget must be at least 0, not {budget!r}")
    if moves not in MOVES:
        raise ValueError(f"moves must be one of {', '.join(map(repr, MOVES))}, not {moves!r}")
    originals = Originals.of(table.values, model, table.constraints)
    latent = unfitted(originals.rows(table.values), model, originals.constraints(table.constraints))
    rng, *rngs = streams(seed, 1 + chains)
    if start is None:
        running = _piloted(latent, rngs, tune > 0, budget_for(n_draws, latent.X), n_jobs, progress)
    else:
        labels = as_labels(originals.rows(as_labels(table.to_used_rows(start), len(table.values))))
        labels = as_labels(latent.constraints.enforced(labels))
        running = [Chain.at(*start_from(latent, labels, each)[:2], each) for each in rngs]
    stride = run_length.first_stride(usual, running[0].period) if draws is None else 1
    store = Store((chains, n_draws // stride, len(latent.X)), running[0].latent.parts, label_budget)
    runner = Runner(running, store, stride, n_jobs, progress)
    with runner.running():
        runner.tune(_for_tuning(_mix(moves, store)), tune)
        runner.draw(mix := _mix(moves, store), n_draws // stride)
        while draws is None and not runner.interrupted:
            longer = _for_slow_chains(moves, _mix(moves, runner.store))
            if not run_length.should_double(runner, longer, budget):
                break
            run_length.double(runner, mix := longer)
    tune = runner.sweeps - runner.store.done * runner.stride
    return _collect(runner, table, model, originals, tune, moves, mix, rng)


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
    if post.stated is None:
        raise ValueError("these draws came from another sampler; continue them there")
    chains, done = post.n_clusters.shape
    draws = max(done, 1) if draws is None else whole_number("draws", draws)
    _check_run(chains, done + draws, label_budget, n_jobs)
    originals, table = Originals(post.originals), replace(post.data, values=post.data.values.copy())
    table.values[*post.imputed.T] = np.nan
    constraints = originals.constraints(table.constraints)
    latent = unfitted(originals.rows(table.values), post.stated, constraints)
    # Mixing in the run's length keeps a reused seed from replaying the earlier random numbers.
    rng = np.random.default_rng([generator(seed).integers(2**63), done])
    running = [
        Chain.at(latent.resumed({k: v[chain] for k, v in post.last_latent.items()}), labels, own)
        for chain, (labels, own) in enumerate(zip(post.last_labels, rng.spawn(chains), strict=True))
    ]
    parts = running[0].latent.parts
    store = Store((chains, done + draws, len(latent.X)), parts, label_budget, post.thin)
    quantities = np.stack([getattr(post, name) for name in QUANTITIES], axis=-1)
    store.begin_with(quantities, originals.rows(post.labels, axis=-1), post.latent, post.thin)
    best_labels = originals.rows(post.data.to_used_rows(post.best_visited))
    cells = replace(latent, X=originals.rows(post.data.values)).parts
    store.bests[0] = Best(post.best_visited.log_joint, best_labels, cells)
    mix = _for_slow_chains(post.moves, MOVES[post.moves]._replace(split_merges=post.split_merges))
    runner = Runner(running, store, post.stride, n_jobs, progress)
    with runner.running():
        runner.draw(mix, draws)
    return _collect(runner, table, post.stated, originals, post.tune, post.moves, mix, rng)


def _piloted(
    latent: Latent,
    rngs: list[np.random.Generator],
    tuned: bool,
    work: float,
    n_jobs: int,
    progress: bool,
) -> list[Chain]:
    jobs = (
        joblib.delayed(piloted_chain)(latent, chain, len(rngs), tuned, rng, work)
        for chain, rng in enumerate(rngs)
    )
    chains = []
    with progress_bar("Finding starts", len(rngs), progress) as report:
        for chain in joblib.Parallel(n_jobs, prefer="threads", return_as="generator")(jobs):
            chains.append(chain)
            report(1)
    return chains


def piloted_chain(
    latent: Latent,
    chain: int,
    n_chains: int,
    tuned: bool,
    rng: np.random.Generator,
    work: float = FULL_BUDGET,
) -> Chain:
    recipes = recipes_for(chain, n_chains, latent.X, thorough=bool(latent.values))
    recipes = recipes if tuned or latent.values else recipes[:1]
    return Chain.at(*find_start(latent, recipes, rng, work)[:2], rng)


def _mix(moves: str, so_far: Store) -> Moves:
    """The moves of a sweep. A mix sets the number of proposals by the share accepted so far.

    A proposal costs half a sweep or so. Effective samples a second on real tables were highest with
    one acceptance in about eight sweeps, as long as 1% or more are accepted; below that, proposals
    repay less and less. Until acceptance is measured, it is taken to fall as 1 / n.
    """
    if not _is_mixed(moves):
        return MOVES[moves]
    acceptance = (so_far.accepted + 1) / (so_far.proposed + so_far.labels.shape[-1] / 4)
    wanted, worthwhile = np.clip(0.12 / acceptance, 1, 4), max(300 * acceptance, 0.07)
    return MOVES[moves]._replace(split_merges=float(min(wanted, worthwhile)))


def _is_mixed(moves: str) -> bool:
    return MOVES[moves].gibbs and MOVES[moves].split_merges > 0


def _for_tuning(mix: Moves) -> Moves:
    return mix._replace(learning=mix.focused)


def _for_slow_chains(moves: str, mix: Moves) -> Moves:
    """Chains that need a longer run are mostly held up by small clusters that come and go."""
    if not _is_mixed(moves):
        return mix
    return mix._replace(split_merges=max(mix.split_merges, 0.5), evenly_picked=_EVENLY_PICKED)


def _check_run(chains: int, draws: int, label_budget: int, n_jobs: int) -> None:
    whole_number("label_budget", label_budget)
    if whole_number("chains", chains) * draws > MOST_DRAWS:
        raise ValueError(f"chains x draws is {chains * draws:,}; the limit is {MOST_DRAWS:,}")
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of threads, or -1 for all cores, not {n_jobs!r}")


def _collect(
    runner: Runner,
    table: PreparedTable,
    stated: Mixture,
    originals: Originals,
    tune: int,
    moves: str,
    mix: Moves,
    rng: np.random.Generator,
) -> Posterior:
    store, chains = runner.store, runner.chains
    if store.best is None:
        raise KeyboardInterrupt
    quantities, labels, latent = store.drawn()
    best = chains[0].latent.at(store.best.parts)
    post = Posterior.assembled(
        replace(table, values=originals.spread(best.X, axis=0)),
        stated,
        quantities,
        originals.spread(labels),
        latent,
        store.best._replace(labels=originals.spread(store.best.labels)),
        rng,
        imputed=np.argwhere(np.isnan(table.values)),
        stated=stated,
        originals=originals.places,
        last_labels=np.stack([chain.partition.labels for chain in chains]),
        last_latent=stacked([chain.latent.checkpoint for chain in chains]),
        thin=store.thin,
        stride=runner.stride,
        tune=tune,
        moves=moves,
        split_merges=mix.split_merges,
        acceptance=store.accepted / store.proposed if store.proposed else np.nan,
        interrupted=runner.interrupted,
    )
    if warning := post.warning:
        warnings.warn(warning, ChainsDisagreeWarning, stacklevel=3)
    return post
