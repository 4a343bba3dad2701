"""Point estimates beside salso; their memory; and the time of the other summaries and the plots."""

import io
import tracemalloc
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mapmix as mm
from benchmarks.harness import compare, report, run_r, timed
from mapmix.analysis import plots

SALSO = """
for (name in c("vi", "binder")) {
  loss <- if (name == "vi") VI() else binder()
  time <- system.time(found <- suppressWarnings(salso(draws, loss, nCores = 1)))
  give(name, c(time[["elapsed"]], attr(found, "info")$expectedLoss))
}
"""
# Rows, columns, clusters, the spread of their centres, draws, and the target ratio to salso.
SHAPES = [
    (10_000, 2, 5, 4.0, 1000, 10),
    (100, 2, 4, 3.0, 1000, 2),
    (300, 2, 4, 2.0, 4000, 2),
    (1000, 5, 25, 4.0, 500, 2),
    (3000, 10, 10, 1.0, 100, 2),
]


def posterior(n_rows, n_columns, n_clusters, spread, n_draws):
    """Draws for Gaussian clusters of unequal sizes, from chains that start at the truth."""
    rng = np.random.default_rng(n_rows)
    truth = rng.choice(n_clusters, n_rows, p=rng.dirichlet(np.full(n_clusters, 5)))
    centres = rng.normal(0, spread, (n_clusters, n_columns))
    X = centres[truth] + rng.normal(size=(n_rows, n_columns))
    family = mm.NormalInverseWishart(mu0=0, kappa0=spread**-2, nu0=5, sigma0=1)
    return mm.sample(X, family, draws=n_draws, chains=1, start=truth, seed=1, progress=False)


def against_salso(case, draws, target):
    peer = run_r("salso", SALSO, draws=draws.astype(int) + 1)
    most = max(len(np.unique(draw)) for draw in draws)  # salso's limit on the clusters
    for loss in ("vi", "binder"):
        found, seconds = timed(partial(mm.point_estimate, draws, loss), repeats=3)
        compare(f"{case}, {loss}", seconds, {"salso": peer[loss][0]} if peer else {}, target, "s")
        if peer:
            theirs = peer[loss][1]
            figure = f"{found.expected_loss:.7f} with K = {found.n_clusters}; salso {theirs:.7f}"
            report("  expected loss", figure, "no worse", found.expected_loss <= theirs + 1e-9)
        if found.n_clusters > most:
            capped, seconds = timed(partial(mm.point_estimate, draws, loss, max_clusters=most))
            report(f"  at salso's limit of {most}", f"{capped.expected_loss:.7f}, {seconds:.3g} s")


def faithful_draws(data):
    """The published comparison's draws if they lie beside the data sets; otherwise fresh ones."""
    stored = data and data.parent / "reference" / "faithful-draws.csv.gz"
    if stored and stored.exists():
        return np.loadtxt(stored, delimiter=",", dtype=int)
    X = mm.datasets.load("faithful")
    return mm.sample(X, draws=1000, chains=1, seed=1, progress=False).labels[0]


def diffuse_tables(data):
    """Skewed rows, on which Gaussian clusters are many and uncertain."""
    yield "one lognormal population", np.random.default_rng(0).lognormal(size=(1000, 2))
    if data and (cytometry := data / "gvhd_pos.csv").exists():
        yield "cytometry", np.loadtxt(cytometry, delimiter=",", skiprows=1)


def memory_of_estimate(draws):
    tracemalloc.start()
    _, seconds = timed(lambda: mm.point_estimate(draws))
    peak = (tracemalloc.get_traced_memory()[1] + draws.nbytes) / 1e9
    tracemalloc.stop()
    figure = f"{peak:.2f} GB with the draws, {seconds:.1f} s"
    report("VI, 1,000 draws of 100,000 rows", figure, "1 GB", peak < 1)


def draw_and_save(plot):
    plot()
    plt.savefig(io.BytesIO(), format="png")
    plt.close()


def time_the_rest(case, post):
    estimate, new = mm.point_estimate(post), post.data.values[:1000]
    summaries = {
        "point_estimate": (post,),
        "membership": (post, estimate),
        "credible_ball": (post, estimate),
        "cluster_summary": (post, estimate),
        "predictive_density": (post, new),
        "cluster_probabilities": (post, new, estimate),
        "to_arviz": (post,),
        "compare_estimates": (post,),
    }
    for name, arguments in summaries.items():
        report(f"{case}, {name}", f"{timed(partial(getattr(mm, name), *arguments))[1]:.2f} s")
    pictures = dict.fromkeys(("trace", "ranks", "n_clusters", "density"), (post,))
    pictures |= dict.fromkeys(("similarity", "membership", "uncertainty"), (post, estimate))
    pictures["pairs"] = (post.data, estimate)
    calls = {name: partial(getattr(plots, name), *given) for name, given in pictures.items()}
    both = {"VI": estimate, "best visited": post.best_visited}
    calls["estimates"] = partial(plots.estimates, both, X=post.data)
    for name, call in calls.items():
        report(f"{case}, plots.{name}", f"{timed(partial(draw_and_save, call))[1]:.2f} s")


def run(data: Path | None) -> None:
    plt.switch_backend("agg")
    small = mm.sample(mm.datasets.load("faithful"), draws=1000, seed=1, progress=False)
    for compile_first in (mm.membership, mm.similarity, mm.to_arviz, mm.compare_estimates):
        compile_first(small)
    against_salso("faithful, 1,000 draws", faithful_draws(data), 2)
    for n_rows, n_columns, n_clusters, spread, n_draws, target in SHAPES:
        draws = posterior(n_rows, n_columns, n_clusters, spread, n_draws).labels[0]
        against_salso(f"{n_rows:,} rows, {n_clusters} clusters, {n_draws:,} draws", draws, target)
    for name, X in diffuse_tables(data):
        draws = mm.sample(X, draws=100, seed=1, progress=False).labels
        against_salso(f"{name}, 400 draws", draws.reshape(-1, len(X)), 10)
    time_the_rest("faithful, 4,000 draws", small)
    large = posterior(100_000, 4, 30, 4.0, 1000)
    memory_of_estimate(large.labels)
    time_the_rest("100,000 rows, 30 clusters", large)
