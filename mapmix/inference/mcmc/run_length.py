"""How long a run goes on when the user does not say.

It starts at a length that suits the table's size, and doubles until every quantity passes the
diagnosis or the budget is spent. Work is counted, not timed, so that a seed repeats the run.
"""

import numpy as np

from mapmix.arrays import Floats
from mapmix.inference.mcmc.convergence import least_ess, mixing, monitored
from mapmix.inference.mcmc.runner import Runner
from mapmix.inference.mcmc.store import Store
from mapmix.inference.mcmc.sweeps import Moves

BUDGET = 8e10  # of all chains, in steps of about a nanosecond
_WORK_OF_A_REDRAW = 3e5  # beyond rebuilding the clusters
_ROWS_A_PROPOSAL = 25  # what an evenly picked split or merge costs, in rows weighed
_LEAST_DRAWS = 500  # a chain, where the table is small enough for a choice
# Few effective draws are hard to count, so a run is hopeless only if it falls short by this much.
_OPTIMISM = 3.0


def usual_sweeps(X: Floats) -> int:
    return int(np.clip(40_000_000 // X.size, 250, 1000 if np.isnan(X).any() else 4000))


def first_stride(sweeps: int, period: int) -> int:
    """Draws between two redraws of the latent parts would share them, so are not worth keeping."""
    return max(1, min(period, sweeps // _LEAST_DRAWS))


def should_double(runner: Runner, moves: Moves, budget: float) -> bool:
    """Not if the chains have converged, nor if the rest of the budget could not get them there."""
    store, n_chains = runner.store, len(runner.chains)
    kept = store.done * runner.stride
    affordable = budget * BUDGET / _work_of_a_sweep(runner, moves) - runner.sweeps
    if affordable < 1.5 * kept:
        return False
    quantities, _, latent = store.drawn()
    for _, draws in monitored(quantities, latent):
        if not (found := mixing(draws)).passes(n_chains):
            return bool(_OPTIMISM * found.ess * (1 + affordable / kept) > least_ess(n_chains))
    return False


def double(runner: Runner, moves: Moves) -> None:
    """As many draws, twice as far apart. The earlier half of those so far become tuning."""
    old, (_, labels, latent) = runner.store, runner.store.drawn()
    example = {name: draws[0, 0] for name, draws in latent.items()}
    new = Store((len(labels), old.done, labels.shape[2]), example, old.budget)
    new.bests, new.proposed, new.accepted = old.bests, old.proposed, old.accepted
    if old.thin == 1:
        kept = np.arange(old.done - 1, old.done // 2, -2)[::-1]
        latent = {name: draws[:, kept] for name, draws in latent.items()}
        new.begin_with(old.quantities[:, kept], labels[:, kept], latent, 1)
    before = old, runner.stride, runner.sweeps
    runner.store, runner.stride = new, 2 * runner.stride
    for chain in runner.chains:  # It is the partition that is slow, so it gets the time.
        chain.sweeps_a_redraw = max(chain.sweeps_a_redraw, runner.stride // 2)
    runner.draw(moves, old.done - new.done, "Sampling for longer")
    if 2 * new.done < old.done:  # Ctrl-C came early, so the finished run is still the longer.
        runner.store, runner.stride, runner.sweeps = before


def _work_of_a_sweep(runner: Runner, moves: Moves) -> float:
    """Of all chains. A split or merge costs about as much as weighing each row against one pack."""
    total = 0.0
    for chain in runner.chains:
        one_pack = chain.partition.work_of_a_pack
        total += one_pack * (chain.partition.n_packs + moves.split_merges)
        total += moves.evenly_picked * one_pack * min(1.0, _ROWS_A_PROPOSAL / len(chain.latent.X))
        total += (_WORK_OF_A_REDRAW + 3 * one_pack) / chain.period if chain.period else 0.0
    return total
