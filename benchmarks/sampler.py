"""mm.sample against bayesm, BNPmix and scikit-learn; and how it scales with rows and cores."""

import tracemalloc
import warnings
from functools import partial

import arviz as az
import numpy as np
from scipy import optimize, special
from sklearn.mixture import BayesianGaussianMixture

import mapmix as mm
from benchmarks.harness import compare, report, run_r, timed
from benchmarks.inputs import overlapping_gaussians, refitted_ari
from mapmix.data.reading import as_table

NIW = mm.NormalInverseWishart
# The prior, and the posterior mean of K with its error, from long runs of an independent sampler.
REAL = {
    "galaxies": (NIW(20_000, 0.01, 2, 2e6), 6.668, 0.009),
    "faithful": (NIW([3.5, 71], 0.1, 1, [0.15, 36]), 6.038, 0.018),
    "iris": (NIW([5.8, 3.1, 3.8, 1.2], 0.1, 1, 0.2), 3.553, 0.04),
}
LARGE = [(10_000, 2, 5), (10_000, 10, 10), (100_000, 5, 8)]
OTHER_SHAPES = [(500, 1, 3), (30_000, 3, 40), (5000, 30, 4)]
VAGUE = NIW(0, 0.1, 1, 1)

BAYESM = """
pinch <- function(x) x[1] * c(1 - 1e-6, 1 + 1e-6)
prior <- list(
  Prioralpha = list(Istarmin = istar[1], Istarmax = istar[1] + 1e-6, power = 0.8),
  lambda_hyper = list(alim = pinch(kappa), vlim = pinch(1 / v),
                      nulim = pinch(log(v - ncol(X) + 1))))
mcmc <- list(R = sweeps[1], keep = 1, nprint = 0, SCALE = FALSE, gridsize = 2)
give("seconds", system.time(out <- rDPGibbs(prior, list(y = X), mcmc))[3])
give("K", out$Istardraw)
"""
BNPMIX = """
d <- ncol(X)
prior <- if (d == 1) list(m0 = 0, k0 = kappa[1], a0 = v[1] / 2, b0 = 0.5) else
  list(m0 = rep(0, d), k0 = kappa[1], n0 = v[1], Sigma0 = diag(d))
mcmc <- list(niter = sweeps[1], nburn = burn[1], method = c("ICS", "MAR")[method[1]],
             hyper = FALSE, print_message = FALSE)
y <- if (d == 1) X[, 1] else X
give("seconds", system.time(out <- PYdensity(y, mcmc, prior, list(out_type = "CLUST")))[3])
give("K", apply(out$clust, 1, function(labels) length(unique(labels))))
give("last", out$clust[nrow(out$clust), ])
"""

one_chain = partial(mm.sample, chains=1, n_jobs=1, progress=False)


def run(data):
    warnings.simplefilter("ignore")
    one_chain(mm.datasets.load("faithful"), VAGUE, draws=10)
    for name in REAL:
        effective_samples(name)
    for shape in LARGE + OTHER_SHAPES:
        sweeps_a_second(shape)
    for shape in LARGE:
        time_to_answer(shape)
    partition_priors()
    growth_with_rows()
    two_cores()


def in_r(package, code, X, prior, seed=0, **settings):
    """A peer's run on rows whitened so that mu0 = 0 and the scale matrix is the identity."""
    prior = prior.for_table(as_table(X))
    Z = np.linalg.solve(np.linalg.cholesky(prior.nu0 * prior.sigma0), (X - prior.mu0).T).T
    v = prior.nu0 + X.shape[1] + 1
    return run_r(package, f"set.seed({seed + 1})\n{code}", X=Z, kappa=prior.kappa0, v=v, **settings)


def effective_samples(name):
    X, (prior, mean_k, error) = mm.datasets.load(name).to_numpy(float), REAL[name]

    def rate(who, K, seconds):
        ess = float(az.ess(np.reshape(K, (1, -1)).astype(float), method="mean"))
        if abs(np.mean(K) - mean_k) > 5 * np.hypot(error, np.std(K) / np.sqrt(ess)):
            report(f"  {who} is off on {name}", f"mean K {np.mean(K):.2f}, not {mean_k}")
        return ess / seconds

    def ours(moves):
        post, seconds = timed(lambda: one_chain(X, prior, draws=300_000, seed=1, moves=moves))
        return rate("mapmix", post.n_clusters, seconds)

    # bayesm has no fixed alpha, so its range is pinched around the value that means alpha = 1.
    istar = optimize.brentq(lambda i: special.digamma(i) - np.log(0.5772 + np.log(len(X))), 1, 50)
    runs = {
        "bayesm": in_r("bayesm", BAYESM, X, prior, sweeps=40_000, istar=istar),
        "BNPmix ICS": in_r("BNPmix", BNPMIX, X, prior, sweeps=60_000, burn=500, method=1),
        "BNPmix MAR": in_r("BNPmix", BNPMIX, X, prior, sweeps=20_000, burn=500, method=2),
    }
    peers = {who: rate(who, out["K"], out["seconds"][0]) for who, out in runs.items() if out}
    default = ours("auto")
    compare(f"effective samples of K, {name}", default, peers, 15, "/s")
    if name == "iris":
        compare("  against plain algorithm 3", default, {"plain": ours("gibbs")}, 2, "/s")


def sweeps_a_second(shape):
    (X, truth), sweeps = overlapping_gaussians(*shape), 5_000_000 // shape[0]
    start = one_chain(X, VAGUE, draws=1, tune=50, seed=1).labels[0, -1]
    run = partial(one_chain, X, VAGUE, tune=sweeps // 10, start=start, seed=1)
    post, seconds = timed(lambda: run(draws=sweeps - sweeps // 10), 2)
    out = in_r("BNPmix", BNPMIX, X, VAGUE, sweeps=sweeps, burn=sweeps - 2, method=1)
    peers = {"BNPmix ICS": sweeps / out["seconds"][0]} if out else {}
    case = f"sweeps, {shape}, ARI {refitted_ari(X, truth, post.labels[0, -1]):.2f}"
    compare(case, sweeps / seconds, peers, 2, "/s")


def time_to_answer(shape):
    """The shortest run, of lengths 2, 4, 8, ..., that reaches 95% of the true model's ARI."""
    X, truth = overlapping_gaussians(*shape)

    def ours(length, seed):
        post, seconds = timed(lambda: one_chain(X, VAGUE, draws=length // 2, tune=0, seed=seed))
        return post.labels[0, -1], seconds

    def ics(length, seed):
        out = in_r("BNPmix", BNPMIX, X, VAGUE, seed, sweeps=length + 1, burn=length - 1, method=1)
        return out and (out["last"], out["seconds"][0])

    def variational(length, seed):
        model = BayesianGaussianMixture(
            n_components=2 * shape[2], max_iter=length, random_state=seed
        )
        return timed(lambda: model.fit_predict(X))

    def shortest(attempt, seed, patience):
        for length in 2 ** np.arange(1, 12):
            labels, seconds = attempt(int(length), seed) or (None, np.inf)
            if labels is not None and refitted_ari(X, truth, labels) >= 0.95 * 0.88:
                return seconds
            if seconds > patience:
                break
        return np.inf

    def median(attempt, patience=4.0):
        return float(np.median([shortest(attempt, seed, patience) for seed in range(3)]))

    peers = {"BNPmix ICS": median(ics), "scikit-learn": median(variational)}
    compare(f"time to 95% of the true ARI, {shape}", median(ours), peers, 5, "s")


def partition_priors():
    X = overlapping_gaussians(5000, 4, 6, seed=1)[0]
    for prior in mm.CRP(), mm.CRP(mm.Gamma(2, 2)), mm.PitmanYor(), mm.FiniteDirichlet(9), mm.MFM():
        run = partial(one_chain, X, mm.Mixture(VAGUE, prior), draws=1000, tune=0, seed=1)
        report(f"sweeps, (5000, 4, 6), {prior!r:.30}", f"{1000 / timed(run)[1]:.0f} /s")


def growth_with_rows():
    earlier = None
    for n_rows in (10_000, 100_000, 1_000_000):
        X = overlapping_gaussians(n_rows, 5, 8)[0]
        run = partial(one_chain, X, VAGUE, draws=50, tune=0, seed=1)
        seconds, learning = timed(run, 2)[1], timed(partial(mm.learn, X, seed=1))[1]
        tracemalloc.start()
        run()
        now = np.array([seconds, learning, tracemalloc.get_traced_memory()[1] / 1e6])
        tracemalloc.stop()
        figure = "50 sweeps {:.3g} s, learning {:.3g} s, {:.0f} MB".format(*now)
        met = earlier is None or (now / earlier <= [12, 12, 10]).all()
        report(f"{n_rows:,} rows", figure, "" if earlier is None else "12x time, 10x memory", met)
        earlier = now


def two_cores():
    X = overlapping_gaussians(10_000, 5, 8)[0]
    run = partial(mm.sample, X, VAGUE, draws=3000, chains=2, seed=1, progress=False)
    one, two = (timed(partial(run, n_jobs=n_jobs), 2)[1] for n_jobs in (1, 2))
    compare("two chains on two cores", two, {"one core": one}, 1.8, "s")
