"""R-hat and effective sample sizes of label-free quantities, which decide when a run may stop.

Labels themselves cannot be diagnosed: cluster 2 of one draw is not cluster 2 of the next.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats
from mapmix.inference.mcmc.latent import CELLS
from mapmix.models.hyperpriors import Values

# The thresholds of Vehtari et al. (2021), Bayesian Analysis 16.
HIGHEST_R_HAT, LEAST_ESS_A_CHAIN = 1.01, 100
LEAST_DRAWS = 8
_MOST_ENTRIES = 16  # of one hyperparameter, evenly spaced: more would only repeat their story


class Mixing(NamedTuple):
    """How the chains of one quantity mix. ``note`` is empty, "constant", "stuck" or "too few"."""

    r_hat: float
    ess: float
    note: str = ""

    def passes(self, n_chains: int) -> bool:
        enough = self.note == "constant" or self.ess >= least_ess(n_chains)
        return self.r_hat <= HIGHEST_R_HAT and enough


def least_ess(n_chains: int) -> int:
    return LEAST_ESS_A_CHAIN * max(n_chains, 2)


def monitored(quantities: dict[str, Floats], latent: Values) -> Iterator[tuple[str, Floats]]:
    """Draws of shape (chain, draw) by name: the quantities, then the hyperparameters' entries."""
    yield from quantities.items()
    for name, draws in latent.items():
        if name == CELLS:
            continue
        if draws.dtype.kind == "i":  # a partition of the columns
            yield f"number of {name}", draws.max(axis=-1, initial=0) + 1.0
        elif draws.ndim == 2:
            yield name, draws
        else:
            is_square = draws.ndim == 4 and draws.shape[2] == draws.shape[3]
            entries = draws.diagonal(0, 2, 3) if is_square else draws
            entries = entries if entries.ndim == 3 else entries[..., 0]
            for j in range(0, entries.shape[2], -(-entries.shape[2] // _MOST_ENTRIES)):
                yield f"{name}[{j}]", entries[..., j]


def mixing(draws: Floats) -> Mixing:
    """By ArviZ's rank-normalised R-hat and bulk effective sample size."""
    if draws.shape[1] < LEAST_DRAWS:
        return Mixing(np.nan, np.nan, "too few draws")
    draws = without_rounding_error(draws)
    if np.ptp(draws) == 0:
        return Mixing(1.0, np.nan, "constant")
    if not np.ptp(draws, axis=1).any():
        return Mixing(np.inf, np.nan, "stuck")

    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # its daily notice
        import arviz as az

    chains = draws if len(draws) > 1 else draws[:, : draws.shape[1] // 2 * 2].reshape(2, -1)
    with np.errstate(all="ignore"):
        # Folding a quantity that takes two values equally often leaves a constant.
        r_hat = np.fmax(az.rhat(chains, method="z_scale"), az.rhat(chains, method="folded"))
        return Mixing(float(r_hat), float(az.ess(draws)))


def without_rounding_error(draws: Floats) -> Floats:
    """One partition's score varies in its last digits, which ranks would take seriously."""
    unit = 1e-10 * np.abs(draws).max() or 1.0
    return np.asarray(np.round((draws - draws[0, 0]) / unit) * unit + draws[0, 0])
