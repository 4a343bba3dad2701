"""A default ``find_map``, which also chooses K, against 30 EM iterations at the true K."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

import mapmix as mm
from benchmarks.harness import compare, report, timed

# rows, columns, clusters, and the least ratio of times asked for
SHAPES = ((10_000, 6, 12, 0), (100_000, 2, 30, 0), (20_000, 50, 10, 0), (1_000_000, 6, 12, 1))


def clear_clusters(n_rows: int, n_columns: int, n_clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Clusters of unequal sizes and shapes, on distinct points of a grid of spacing 12."""
    rng, side = np.random.default_rng(0), int(np.ceil(n_clusters ** (1 / n_columns))) + 1
    grid = np.unique(rng.integers(side, size=(50 * n_clusters, n_columns)), axis=0)
    labels = rng.choice(n_clusters, n_rows, p=rng.dirichlet(np.full(n_clusters, 5)))
    X = rng.standard_normal((n_rows, n_columns))
    for cluster, centre in enumerate(rng.choice(grid, n_clusters, replace=False)):
        rotation = np.linalg.qr(rng.standard_normal((n_columns, n_columns)))[0]
        rows = labels == cluster
        X[rows] = 12 * centre + X[rows] * rng.uniform(0.5, 1.5, n_columns) @ rotation
    return X, labels


def against_scikit_learn(n_rows: int, n_columns: int, n_clusters: int, target: float) -> None:
    from sklearn.metrics import adjusted_rand_score
    from sklearn.mixture import GaussianMixture

    case = f"{n_rows:,} x {n_columns}, {n_clusters} clusters"
    X, truth = clear_clusters(n_rows, n_columns, n_clusters)
    best, searching = timed(lambda: mm.find_map(X, seed=1))
    found, checking = timed(lambda: mm.separability(X, best))
    peer = GaussianMixture(n_clusters, max_iter=30, tol=0, random_state=1)
    with warnings.catch_warnings(action="ignore"):  # tol=0 never converges
        peer_labels, peer_seconds = timed(lambda: peer.fit_predict(X))
    ari, peer_ari = (adjusted_rand_score(truth, each) for each in (best.labels, peer_labels))
    if target:
        compare(f"{case}: find_map", searching, {"scikit-learn": peer_seconds}, target, "s")
    else:
        report(f"{case}: find_map", f"{searching:.3g} s; scikit-learn {peer_seconds:.3g}")
    figure = f"{ari:.4f} at K = {best.n_clusters}; scikit-learn {peer_ari:.4f}"
    report(f"{case}: ARI", figure, "0.97", ari > 0.97)
    met = bool(found.separable) and checking < searching
    report(f"{case}: separability", f"{checking:.3g} s", "separable, faster than the search", met)


def peak_memory() -> None:
    """In a process of its own, since a peak never falls."""
    code = (
        "import resource, mapmix as mm; from benchmarks.map_search import clear_clusters;"
        f"X, _ = clear_clusters(*{SHAPES[-1][:3]}); mm.separability(X, mm.find_map(X, seed=1));"
        "print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[1])
    gigabytes = int(output) * (1 if sys.platform == "darwin" else 1024) / 1e9
    report("the largest table: peak memory", f"{gigabytes:.2f} GB", "2", gigabytes < 2)


def run(data: Path | None) -> None:
    for name in ("galaxies", "acidity", "faithful"):
        X = mm.datasets.load(name)
        best, seconds = timed(lambda X=X: mm.find_map(X, seed=1), repeats=3)
        report(f"{name}: find_map", f"{seconds:.3g} s, K = {best.n_clusters}", "1", seconds < 1)
    peak_memory()
    for shape in SHAPES:
        against_scikit_learn(*shape)
