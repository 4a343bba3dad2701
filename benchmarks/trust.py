"""Whether the default posterior can be trusted: on drawn tables, and between seeds on real ones."""

import itertools
import time
import warnings

import numpy as np
from scipy import stats

import mapmix as mm
from benchmarks.defaults import labelled_tables
from benchmarks.harness import report

QUIET = {"progress": False, "n_jobs": 1}


def two_gaussians(rng, n_rows, n_columns, distance):
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 0] += distance * (rng.random(n_rows) < 0.5)
    return X


def overlapping_pairs():
    model = mm.Mixture(mm.NormalInverseWishart(), mm.MFM(mean_m=2))

    def taken_for_one(distance):
        tables = (two_gaussians(np.random.default_rng(s), 200, 4, distance) for s in range(20))
        runs = (mm.sample(X, model, seed=0, budget=0, **QUIET) for X in tables)
        return sum(np.mean(post.n_clusters == 1) >= 0.5 for post in runs)

    two, one = 20 - taken_for_one(3.5), taken_for_one(0)
    report("P(K = 1) under a half, two Gaussians 3.5 apart", f"{two} of 20", "18", two >= 18)
    report("P(K = 1) over a half, one Gaussian", f"{one} of 20", "18", one >= 18)


def band_coverage():
    families = mm.NormalInverseWishart, mm.NormalInverseGamma, mm.Normal
    for family, distance in itertools.product(families, (2.5, 3)):
        grid, covered = np.linspace(-2.5, distance + 2.5, 40), []
        truth = (stats.norm.pdf(grid) + stats.norm.pdf(grid - distance)) / 2
        for seed in range(8):
            X = two_gaussians(np.random.default_rng(200 + seed), 300, 1, distance)
            post = mm.sample(X, family(), seed=seed, budget=0, **QUIET)
            band = mm.predictive_density(post, grid)
            covered.append(np.mean((band.lower <= truth) & (truth <= band.upper)))
        case, share = f"95% bands, {family.__name__}, {distance} apart", np.mean(covered)
        report(case, f"cover {share:.0%}", "85%", share >= 0.85)


def distant_clusters():
    passed = 0
    for seed in range(6):
        X = np.random.default_rng(300 + seed).normal(size=(300, 2))
        X += 30 * np.repeat([[0, 0], [1, 0], [0, 1]], 100, axis=0)
        passed += mm.diagnose(mm.sample(X, seed=seed, **QUIET)).converged
    report("diagnose passes, three clusters 30 apart", f"{passed} of 6", "6", passed == 6)


def between_seeds(name, X):
    began = time.process_time()
    runs = [mm.sample(X, seed=seed, **QUIET) for seed in range(5)]
    seconds = (time.process_time() - began) / 5
    passed = sum(mm.diagnose(post).converged for post in runs)
    gap = np.ptp([mm.similarity(post) for post in runs], axis=0).max()
    figure = f"{passed} of 5 pass; co-clustering within {gap:.2f}; {seconds:.1f} s a run"
    report(f"seeds on {name}", figure, "5, and 0.1", passed == 5 and gap <= 0.1)


def run(data):
    warnings.simplefilter("ignore")
    overlapping_pairs()
    band_coverage()
    distant_clusters()
    for name, X, _ in labelled_tables(data):
        between_seeds(name, X.select_dtypes("number"))
