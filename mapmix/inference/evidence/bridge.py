"""From the evidence under one fixed prior to the evidence under the hyperpriors.

Let u be the hyperparameters on the scale on which their prior is standard Normal, z the partition,
and q a Normal fitted to draws of u. Both of these can be evaluated and sampled:

    free(u, z)  = p(u) p(X, z | u)                  whose integral is p(X)
    fixed(u, z) = q(u) p(X, z | the fixed prior)    whose integral is p(X | the fixed prior)

Bridge sampling (Bennett 1976; Meng & Wong 1996) finds the integrals' ratio from draws of each.
"""

import math
from functools import cache

import numpy as np
from joblib import Parallel, delayed
from scipy import linalg, optimize, special

from mapmix.arrays import Floats, Ints
from mapmix.inference.mcmc.chain import SWEEPS_A_REDRAW, Chain
from mapmix.inference.mcmc.latent import Latent, stacked, typical
from mapmix.inference.mcmc.pilot import unfitted
from mapmix.inference.mcmc.sampling import piloted_chain
from mapmix.inference.mcmc.sweeps import Moves
from mapmix.inference.state.partition import Partition
from mapmix.models.hyperpriors import Hyperprior, Values
from mapmix.models.mixture import Mixture
from mapmix.seeds import streams

CHAINS = 8
CELL_BUDGET = 2_000_000  # draws x cells, for each chain and each stage
FEWEST_DRAWS, MOST_DRAWS = 60, 400
TUNING_SHARE = 0.25


def log_evidence_ratio(
    X: Floats, model: Mixture, draws: int | None, rng: np.random.Generator, n_jobs: int
) -> tuple[Mixture, float, float]:
    """A typical fixed prior, log p(X) - log p(X | that prior), and its standard error."""
    latent, parallel = unfitted(X, model), Parallel(n_jobs, require="sharedmem")
    n_draws = draws or int(np.clip(CELL_BUDGET // X.size, FEWEST_DRAWS, MOST_DRAWS))
    pilots = parallel(
        delayed(_pilot)(latent, number, n_draws, own)
        for number, own in enumerate(streams(rng, CHAINS))
    )
    states = [state for _, own in pilots for state in own]
    parts = typical(stacked([state.parts for state in states]))
    fixed = model.filled_with(parts)
    q = _Approximation(latent.hypermodel.priors, [state.values for state in states], parts)
    log_ratios = np.array(
        parallel(delayed(_log_ratios)(chain, fixed, q, n_draws) for chain, _ in pilots)
    )
    estimate, least_variance = _bridge(log_ratios)
    without_each = [_bridge(np.delete(log_ratios, chain, axis=0))[0] for chain in range(CHAINS)]
    # The jackknife sees chains that mix slowly, and Bennett's formula draws that hardly overlap.
    return fixed, estimate, math.sqrt(max((CHAINS - 1) * np.var(without_each), least_variance))


def _bridge(log_ratios: Floats) -> tuple[float, float]:
    """From log(free / fixed) of shape (chain, drawn from free or from fixed, draw).

    At the true log ratio c, a draw came from ``free`` with probability expit(its log ratio - c), so
    those probabilities average a half. Also returns the variance if draws were independent.
    """
    finite = log_ratios[np.isfinite(log_ratios)]
    estimate = optimize.brentq(
        lambda c: special.expit(log_ratios - c).mean() - 0.5, finite.min() - 50, finite.max() + 50
    )
    information = (
        special.expit(log_ratios - estimate) * special.expit(estimate - log_ratios)
    ).sum()
    return estimate, 1 / max(information, 1e-300) - 4 / log_ratios.size


class _Approximation:
    """q: a Normal for u, and all its mass on one value of any blocks of columns."""

    def __init__(self, priors: dict[str, Hyperprior], draws: list[Values], parts: Values) -> None:
        self.priors = priors
        self.blocks = {name: parts[name] for name in draws[0] if name not in priors}
        u = np.array([self._standardised(values) for values in draws])
        self.mean, (n_draws, size) = u.mean(axis=0), u.shape
        # Shrunk towards its diagonal, as there may be more entries than independent draws.
        shrinkage = size / (size + n_draws) * (1 - np.eye(size))
        covariance = (u - self.mean).T @ (u - self.mean) / n_draws
        self.root = np.linalg.cholesky((1 - shrinkage) * covariance)

    def _standardised(self, values: Values) -> Floats:
        entries = [np.empty(0)]
        for name, prior in self.priors.items():
            normal = np.log(values[name]) if prior.positive else values[name]
            entries.append(np.ravel((normal - prior.location) / prior.scale))
        return np.concatenate(entries)

    def draw(self, rng: np.random.Generator) -> Values:
        u, values = self.mean + self.root @ rng.standard_normal(len(self.mean)), dict(self.blocks)
        for name, prior in self.priors.items():
            own, u = np.split(u, [np.size(prior.location)])
            normal = prior.location + prior.scale * own.reshape(np.shape(prior.location))
            values[name] = np.exp(normal) if prior.positive else normal
        return values

    def log_prior_over_q(self, values: Values) -> float:
        if not all(np.array_equal(values[name], own) for name, own in self.blocks.items()):
            return math.inf
        u = self._standardised(values)
        white = linalg.solve_triangular(self.root, u - self.mean, lower=True)
        log_ratio = (white @ white - u @ u) / 2 + np.log(self.root.diagonal()).sum()
        return float(log_ratio - sum(_log_bell(len(own)) for own in self.blocks.values()))


@cache
def _log_bell(n_columns: int) -> float:
    """Of the number of partitions of the columns, which are equally probable a priori."""
    return math.log(special.stirling2(n_columns, np.arange(n_columns + 1), exact=True).sum())


def _next_draw(chain: Chain) -> Ints:
    chain.advance(Moves(split_merges=1), 1, SWEEPS_A_REDRAW, np.arange(0))
    return chain.partition.labels


def _pilot(
    latent: Latent, number: int, n_draws: int, rng: np.random.Generator
) -> tuple[Chain, list[Latent]]:
    chain = piloted_chain(latent, number, CHAINS, True, rng)
    states = []
    for _ in range(n_draws):
        _next_draw(chain)
        states.append(chain.latent)
    return chain, states[int(TUNING_SHARE * n_draws) :]


def _log_ratios(free: Chain, fixed: Mixture, q: _Approximation, n_draws: int) -> Floats:
    """log(free / fixed) at draws from each: (2, draw)."""
    X, rng = free.latent.X, free.rng
    held = Chain.at(Latent(X, fixed), free.partition.labels, rng)
    for _ in range(int(TUNING_SHARE * n_draws)):
        _next_draw(held)
    scorer, log_ratios = Partition(X, fixed, held.partition.labels), np.empty((2, n_draws))
    for draw in range(n_draws):
        scorer.assign(_next_draw(free))
        gain = free.partition.log_joint - scorer.log_joint
        log_ratios[0, draw] = gain + q.log_prior_over_q(free.latent.values)
        labels, state = _next_draw(held), free.latent.resumed(q.draw(rng))
        gain = Partition(X, state.model, labels).log_joint - held.partition.log_joint
        log_ratios[1, draw] = gain + q.log_prior_over_q(state.values)
    return log_ratios
