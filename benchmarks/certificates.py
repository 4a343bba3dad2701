"""Proofs of the MAP: their times, their reach, and what they show about sampling and search."""

import numpy as np

import mapmix as mm
from benchmarks.harness import report, timed

NORMAL = mm.Normal(mu0=0, psi0=16, sigma0=1)
WISHART = mm.NormalInverseWishart(mu0=0, kappa0=0.05, nu0=2, sigma0=1)
SWEEPS = 3000


def overlapping(n_rows, n_columns, seed=0):
    """Five unit Gaussians, of which some overlap."""
    rng = np.random.default_rng(seed)
    centres = 4 * rng.normal(size=(5, n_columns))
    return centres[rng.integers(5, size=n_rows)] + rng.normal(size=(n_rows, n_columns))


def prove(case, X, model, seconds=None, optimum=None):
    result, taken = timed(lambda: mm.certify_map(X, model, seed=0))
    right = result.certified and (optimum is None or abs(result.log_joint - optimum) < 1e-6)
    verdict = "proved" if result.certified else f"gap {result.gap:.3g}"
    figure = f"{taken:.2f} s, {result.log_joint:.6f} {verdict} ({result.method})"
    report(case, figure, f"{seconds} s" if seconds else "", right and taken < (seconds or 0))


def targets():
    def wishart(mu0, sigma0):
        return mm.NormalInverseWishart(mu0=mu0, kappa0=0.05, nu0=2, sigma0=sigma0)

    load = mm.datasets.load
    prove("18 rows x 3, NIW", overlapping(18, 3), WISHART, 5)
    prove("20,000 rows x 1, Normal", overlapping(20_000, 1), NORMAL, 5)
    prove("galaxies, NIW", load("galaxies") / 1000, wishart(20, 1), 5, -230.155690)
    prove("acidity, NIW", load("acidity"), wishart(5, 0.1), 5, -205.442668)
    prove("faithful's eruption times, NIW", load("faithful").iloc[:, 0], wishart(3.5, 0.1), 60)
    prove("100 rows x 2, Normal", overlapping(100, 2), NORMAL, 60)


def reach():
    """At the default time limit."""
    prove("22 rows x 3, NIW", overlapping(22, 3), WISHART)
    prove("100,000 rows x 1, Normal", overlapping(100_000, 1), NORMAL)
    prove("800 rows x 1, NIW", overlapping(800, 1), WISHART)
    prove("800 rows x 2, Normal", overlapping(800, 2), NORMAL)
    prove("5,000 rows x 1, rounded to 0.1, NIW", overlapping(5000, 1).round(1), WISHART)
    for prior in (mm.CRP(mm.Gamma(1, 1)), mm.PitmanYor(), mm.FiniteDirichlet(3), mm.MFM()):
        name = "CRP with a Gamma prior" if isinstance(prior, mm.CRP) else type(prior).__name__
        prove(f"20 rows x 3, NIW, {name}", overlapping(20, 3), mm.Mixture(WISHART, prior))
        prove(f"10,000 rows x 1, Normal, {name}", overlapping(10_000, 1), mm.Mixture(NORMAL, prior))
        prove(f"200 rows x 1, NIW, {name}", overlapping(200, 1), mm.Mixture(WISHART, prior))


def shortfalls():
    print(f"Nats below the bound. Best visited is from one chain of {SWEEPS:,} sweeps.")
    print(f"{'model':18}{'rows':>7}{'best visited':>14}{'find_map':>10}{'bound':>14}  proved")
    for name, model, n_columns, sizes in (
        ("Normal, 1 column", NORMAL, 1, (20, 100, 1000, 10_000)),
        ("NIW, 1 column", WISHART, 1, (20, 50, 100, 200, 400)),
        ("Normal, 2 columns", NORMAL, 2, (20, 50, 100, 200, 400)),
    ):
        for n_rows in sizes:
            X = overlapping(n_rows, n_columns)
            post = mm.sample(X, model, draws=SWEEPS, tune=0, chains=1, seed=0, progress=False)
            found, proof = mm.find_map(X, model, seed=0), mm.certify_map(X, model, seed=1)
            visited, searched = (
                proof.upper_bound - e.log_joint for e in (post.best_visited, found)
            )
            print(
                f"{name:18}{n_rows:7,}{abs(visited):14.3f}{abs(searched):10.3f}"
                f"{proof.upper_bound:14.3f}  {'yes' if proof.certified else 'no'}",
                flush=True,
            )


def compile_everything():
    for shape, model in ((17, 3), WISHART), ((30, 1), WISHART), ((30, 2), NORMAL), ((9, 1), NORMAL):
        mm.certify_map(overlapping(*shape), model, seed=0)


def run(data):
    compile_everything()
    targets()
    shortfalls()
    reach()
