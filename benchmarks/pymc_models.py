"""``pm.sample`` on the collapsed galaxies model, against stick-breaking with NUTS.

Both have CRP(1) weights and the same normal-inverse-gamma prior. Time is PyMC's own sampling time,
which counts tuning and leaves out compiling.
"""

import logging
import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats

import mapmix as mm
from benchmarks.harness import compare, report

MU0, KAPPA0, NU0, SIGMA0 = 20.0, 0.01, 2.0, 2.0
MEAN_K, MEAN_K_ERROR = 6.668, 0.009  # from long runs of an independent sampler
STICKS = 20
SAMPLING = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}


def collapsed(x):
    model = mm.to_pymc(x, mm.NormalInverseWishart(MU0, KAPPA0, NU0, SIGMA0), seed=1)
    result = pm.sample(5000, model=model, **SAMPLING)
    return result.posterior["n_clusters"].values, result.posterior.attrs["sampling_time"]


def stick_breaking(x):
    """NUTS needs the labels summed out, so they are drawn afterwards, off the clock, to count K."""
    with pm.Model():
        breaks = pm.Beta("breaks", 1, 1, shape=STICKS - 1)
        left = pt.concatenate([[1.0], pt.cumprod(1 - breaks)])
        weights = pm.Deterministic("weights", pt.concatenate([breaks, [1.0]]) * left)
        variances = pm.InverseGamma("variances", (NU0 + 2) / 2, NU0 * SIGMA0 / 2, shape=STICKS)
        scales = pm.Deterministic("scales", pt.sqrt(variances))
        means = pm.Normal("means", MU0, scales / np.sqrt(KAPPA0))
        pm.NormalMixture("x", w=weights, mu=means, sigma=scales, observed=x)
        posterior = pm.sample(1000, compute_convergence_checks=False, **SAMPLING).posterior
    weights, means, scales = (
        posterior[name].values[..., None, :] for name in ("weights", "means", "scales")
    )
    scores = np.log(weights) + stats.norm.logpdf(x[:, None], means, scales)
    labels = (scores + np.random.default_rng(1).gumbel(size=scores.shape)).argmax(axis=-1)
    n_clusters = (labels[..., None] == np.arange(STICKS)).any(axis=-2).sum(axis=-1)
    return n_clusters, posterior.attrs["sampling_time"]


def run(data):
    logging.getLogger("pymc").setLevel(logging.ERROR)
    x, rates = np.ravel(mm.datasets.load("galaxies")) / 1000, {}
    for name, sampler in (("collapsed", collapsed), ("stick-breaking", stick_breaking)):
        with warnings.catch_warnings(action="ignore"):
            n_clusters, seconds = sampler(x)
        ess = float(az.ess(n_clusters.astype(float), method="mean"))
        rates[name] = ess / seconds
        error = np.hypot(n_clusters.std() / np.sqrt(ess), MEAN_K_ERROR)
        right = abs(n_clusters.mean() - MEAN_K) < 4 * error
        figure = f"{n_clusters.mean():.3f} +- {error:.3f}"
        report(f"pm.sample, galaxies, {name}: mean K", figure, f"{MEAN_K}", right)
    ours = rates.pop("collapsed")
    compare("pm.sample, galaxies: effective samples of K", ours, rates, 10, "ESS/s")
