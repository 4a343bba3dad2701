"""log p(X), by which models are compared, with its Monte Carlo error."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import logsumexp

from mapmix.arrays import Floats, Seed
from mapmix.data.prepared import PreparedTable
from mapmix.inference.evidence.bridge import log_evidence_ratio
from mapmix.inference.evidence.particle_filter import filter_runs
from mapmix.inference.progress import progress_bar
from mapmix.models.arguments import whole_number
from mapmix.models.component import Component
from mapmix.models.mixture import Mixture, table_and_model
from mapmix.seeds import generator, streams

RUNS = 16
PILOT_PARTICLES = 50
WANTED_ERROR = 0.03  # a Bayes factor is then good to about 4%
ROUGH = 0.5  # past this error, one run carries most of the estimate
ROW_BUDGET = 250_000  # particles x rows in a run: in all, half a minute of one core


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """``estimate`` is log p(data | model). The difference of two is a log Bayes factor."""

    estimate: float
    standard_error: float
    model: Mixture
    data: PreparedTable

    def __repr__(self) -> str:
        shown = f"Evidence(estimate={self.estimate:.2f}, standard_error={self.standard_error:.2g})"
        advice = "The runs disagree, so even the error is rough: raise particles= and draws=."
        return "\n  ".join([shown, *[advice] * (self.standard_error > ROUGH), *self.data.notes])


def log_evidence(
    X: Any,
    model: Mixture | Component | None = None,
    *,
    seed: Seed = None,
    particles: int | None = None,
    draws: int | None = None,
    n_jobs: int = -1,
    progress: bool = True,
) -> Evidence:
    """log p(X): the joint summed over all partitions, in the units of X.

    Parameters
    ----------
    model
        Hyperparameters that it leaves out are integrated over their hyperpriors.
    particles
        In each of 16 runs of a particle filter. By default a pilot sets enough for a standard
        error of 0.03, within a budget of work.
    draws
        From each of 8 chains over the hyperparameters left out: 400, and fewer for large tables.
    n_jobs
        Threads; -1 is one a core. A seed gives the same result whatever this is.

    Examples
    --------
    >>> import mapmix as mm
    >>> x = mm.datasets.load("galaxies") / 1000
    >>> round(mm.log_evidence(x, mm.Normal(20, 25, 1), particles=200, seed=1).estimate, -1)
    -220.0
    """
    table, model = table_and_model(X, model, keep_empty_rows=False)
    table.constraints.refuse("the evidence")
    rng = generator(seed)
    table.refuse(np.isnan(table.values), "missing, and the evidence needs complete rows")
    X, fixed, log_ratio, ratio_error = table.values, model, 0.0, 0.0
    particles = particles if particles is None else whole_number("particles", particles)
    draws = draws if draws is None else whole_number("draws", draws, least=10)
    with progress_bar("Estimating the evidence", show=progress):
        if model.component.left_out:
            fixed, log_ratio, ratio_error = log_evidence_ratio(X, model, draws, rng, n_jobs)
        particles = particles or _enough_particles(X, fixed, rng, n_jobs)
        estimate, error = _pooled(filter_runs(X, fixed, particles, streams(rng, RUNS), n_jobs))
    estimate += log_ratio + float(table.log_jacobians.sum())
    return Evidence(estimate, math.hypot(error, ratio_error), model, table)


def _enough_particles(X: Floats, model: Mixture, rng: np.random.Generator, n_jobs: int) -> int:
    """The pilot is then dropped: keeping it would favour runs that happened to agree."""
    if (affordable := ROW_BUDGET // len(X)) <= 2 * PILOT_PARTICLES:
        return max(affordable, PILOT_PARTICLES)
    _, error = _pooled(filter_runs(X, model, PILOT_PARTICLES, streams(rng, RUNS), n_jobs))
    return int(np.clip(PILOT_PARTICLES * (error / WANTED_ERROR) ** 2, 100, affordable))


def _pooled(runs: Floats) -> tuple[float, float]:
    """The log of the runs' mean, and its standard error.

    Runs are skewed: most fall short, and a rare one makes up for them. The jackknife cannot see a
    run that has not come yet, so the gap between the log of the mean and the mean log is added.
    """
    n_runs = len(runs)
    estimate = logsumexp(runs) - np.log(n_runs)
    without_each = logsumexp(runs, b=1 - np.eye(n_runs), axis=1)
    variance = (n_runs - 1) * without_each.var() + (estimate - runs.mean()) ** 2
    return float(estimate), float(np.sqrt(variance))
