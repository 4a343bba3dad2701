"""EM and the model search, against mclust, Rmixmod and scikit-learn."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import mapmix as mm
from benchmarks.harness import compare, report, run_r, timed
from mapmix.models.covariance_structure import MODELS

SHAPES = [
    (272, 2, 3), (10_000, 10, 10), (200_000, 10, 10), (20_000, 50, 5),
    (1_000, 5, 4), (50_000, 3, 30), (5_000, 100, 3),
]  # fmt: skip
SCIKIT_LEARN_NAMES = {"VVV": "full", "EEE": "tied", "VVI": "diag"}
BIC_GAINS = {"wine": 180, "ais": 350}

MCLUST_MOST_COLUMNS = 20  # on wider tables its EVE and VVE can run for minutes

# An iteration time is the difference between a long and a short run, which leaves out set-up.
R_DIFFERENCE = """
compiler::enableJIT(0)
for (model in names(models)) {
  fit(models[model], 1, head(seq_len(nrow(X)), 2000))  # so that no timed run pays for loading
  short <- system.time(for (i in 1:repeats[1]) a <- fit(models[model], 1))[3]
  long <- system.time(for (i in 1:repeats[1]) b <- fit(models[model], 1 + steps[1]))[3]
  give(model, (long - short) / (b - a) / repeats[1])
}
"""
MCLUST = """
models <- c(VVV = "meVVV", EEE = "meEEE", VVI = "meVVI")
z <- unmap(labels[, 1])
fit <- function(model, n, rows = TRUE) {
  found <- get(model)(X[rows, ], z[rows, ], control = emControl(tol = 0, itmax = n))
  abs(attr(found, "info")[1])
}
"""
RMIXMOD = """
models <- c(VVV = "Gaussian_pk_Lk_Ck", EEE = "Gaussian_pk_L_C", VVI = "Gaussian_pk_Lk_Bk")
fit <- function(model, n, rows = TRUE) {
  how <- mixmodStrategy(nbTry = 1, initMethod = "random", nbTryInInit = 1,
                        nbIterationInAlgo = n, epsilonInAlgo = 1e-300)
  found <- mixmodCluster(as.data.frame(X[rows, ]), max(labels) + 1, strategy = how, seed = 1,
                         models = mixmodGaussianModel(listModels = unname(model)))
  if (found@error) NaN else n
}
"""
MCLUST_SEARCH = """
give("seconds", system.time(fit <- Mclust(X, verbose = FALSE))[3])
give("bic", fit$bic); give("labels", fit$classification); give("table", fit$BIC)
"""


def gaussians(n_rows, size, n_clusters, spread, seed=0):
    """Clusters with random covariances, whose means differ by ``spread`` in each column."""
    rng = np.random.default_rng(seed)
    labels, X = rng.integers(n_clusters, size=n_rows), rng.standard_normal((n_rows, size))
    for k in range(n_clusters):
        mixing = np.eye(size) + rng.standard_normal((size, size)) / (2 * np.sqrt(size))
        X[labels == k] = X[labels == k] @ mixing + spread * rng.standard_normal(size)
    return X, labels


def per_iteration(fit, steps, repeats):
    return (timed(lambda: fit(1 + steps), repeats)[1] - timed(lambda: fit(1), repeats)[1]) / steps


def python_iterations(X, labels, model, steps):
    """Seconds an iteration, ours and scikit-learn's, which must climb to the same likelihood."""
    ours = {"blocks": "single", "covariance": model, "standardize": False, "init": labels, "tol": 0}
    start = mm.fit_block_mixture(X, max_iter=1, **ours)
    precisions = np.linalg.inv(start.covariances)
    by_model = {"VVV": precisions, "EEE": precisions[0], "VVI": np.einsum("kjj->kj", precisions)}
    theirs = {
        "covariance_type": SCIKIT_LEARN_NAMES[model], "tol": 0, "reg_covar": 0,
        "init_params": "random_from_data", "weights_init": start.weights,
        "means_init": start.means, "precisions_init": by_model[model],
    }  # fmt: skip

    def scikit_learn(n):
        with warnings.catch_warnings(action="ignore"):
            return GaussianMixture(start.n_clusters, max_iter=n, **theirs).fit(X)

    answer = mm.fit_block_mixture(X, max_iter=2, **ours).log_likelihood
    assert np.isclose(answer / len(X), scikit_learn(1).score(X), atol=1e-8)
    repeats = 3 if X.size <= 100_000 else 1
    return (
        per_iteration(lambda n: mm.fit_block_mixture(X, max_iter=n, **ours), 8 * steps, repeats),
        per_iteration(scikit_learn, steps, repeats),
    )


def time_iterations(n_rows, size, n_clusters):
    X, labels = gaussians(n_rows, size, n_clusters, 1.5 / np.sqrt(size))
    steps = int(np.clip(1.5e7 / X.size / n_clusters, 4, 200))
    # Few steps, as Rmixmod stops once it has converged; repeats, as R's clock counts milliseconds.
    runs = {"steps": min(steps, 50), "repeats": 20 if n_rows <= 1_000 else 1}
    in_r = {
        package: run_r(package, script + R_DIFFERENCE, X=X, labels=labels, **runs)
        for package, script in (("mclust", MCLUST), ("Rmixmod", RMIXMOD))
    }
    for model in SCIKIT_LEARN_NAMES:
        peers = {package: found[model][0] for package, found in in_r.items() if found}
        seconds, peers["scikit-learn"] = python_iterations(X, labels, model, steps)
        compare(
            f"EM iteration, {model}, {n_rows:,} x {size}, K = {n_clusters}",
            1e3 * seconds,
            {name: 1e3 * value for name, value in peers.items() if 0 < value < np.inf},
            6 if (model, size) == ("VVV", 10) else 2,
            "ms",
        )


def time_search():
    X, labels = gaussians(10_000, 10, 8, 1.2)
    fit, seconds = timed(lambda: mm.BlockGaussianMixture().fit(X))
    peer = run_r("mclust", MCLUST_SEARCH, X=X)
    assert fit.n_clusters_ == 8
    assert not peer or fit.bic_ >= peer["bic"][0] - 0.1
    compare(
        "default search, 10,000 x 10", seconds, peer and {"mclust": peer["seconds"][0]}, 10, "s"
    )
    for n_rows, size, limit in (5_000, 100, 60), (100_000, 10, 120):
        X, labels = gaussians(n_rows, size, 5, 4 / np.sqrt(size))
        fit, seconds = timed(lambda X=X: mm.BlockGaussianMixture().fit(X))
        figure = f"{seconds:.1f} s, ARI {adjusted_rand_score(labels, fit.labels_):.2f}"
        report(f"default search, {n_rows:,} x {size}", figure, f"{limit} s", seconds < limit)


def time_two_cores():
    X, _ = gaussians(200_000, 10, 8, 1.0)
    (one, slow), (two, fast) = (
        timed(lambda n=n: mm.fit_block_mixture(X, range(1, 13), blocks="single", n_jobs=n))
        for n in (1, 2)
    )
    assert one.table().equals(two.table())
    compare("model grid on two cores, 200,000 x 10", fast, {"one core": slow}, 1.8, "s")


def time_missing_cells():
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((1000, 3)) @ rng.standard_normal((3, 50))
    spheres = rng.standard_normal((1000, 50)) + rng.standard_normal((3, 50))[np.arange(1000) % 3]
    tables = {"unrelated": gaussians(1000, 50, 3, 1.0)[0], "spheres": spheres}
    for name, X in (tables | {"factors": spheres + factors}).items():
        incomplete = np.where(rng.random(X.shape) < 0.1, np.nan, X)
        whole, part = (timed(lambda X=x: mm.fit_block_mixture(X), 2)[1] for x in (X, incomplete))
        figure = f"{part:.2f} s, {part / whole:.1f} times the complete table's"
        report(f"search with 10% missing, 1,000 x 50, {name}", figure, "4", part <= 4 * whole)


def against_mclust(name, X):
    """The default search's BIC, and how many of mclust's cells one block matches."""
    peer = run_r("mclust", MCLUST_SEARCH, X=X) if X.shape[1] <= MCLUST_MOST_COLUMNS else None
    if peer is None:
        return np.empty(0), None
    fit, seconds = timed(lambda: mm.fit_block_mixture(X, standardize=False))
    gain, target = fit.bic - peer["bic"][0], BIC_GAINS.get(name, -0.1)
    figure = f"{gain:+.1f}, in {seconds:.2f} s; mclust {peer['seconds'][0]:.2f} s"
    report(f"BIC over mclust's best, {name}", figure, f"{target:g}", gain >= target)
    table = mm.fit_block_mixture(X, range(1, 10), blocks="single", standardize=False).table()
    cells = pd.MultiIndex.from_product([MODELS if X.shape[1] > 1 else ["E", "V"], range(1, 10)])
    ours = table.set_index(["model", "n_components"]).bic.reindex(cells).to_numpy()
    return (ours >= peer["table"] - 0.1)[~np.isnan(peer["table"])], peer["labels"]


def real_data(folder):
    matched, scores = [], {}
    for path in sorted(folder.glob("*.csv")):
        X = pd.read_csv(path).dropna()
        classes = X.pop("label") if "label" in X else None
        cells, peer_labels = against_mclust(path.stem, X.to_numpy(dtype=float))
        matched += cells.tolist()
        if classes is not None:
            holed = X.mask(np.random.default_rng(0).random(X.shape) < 0.1)
            found = [mm.fit_block_mixture(table).labels for table in (X, holed)] + [peer_labels]
            row = [np.nan if f is None else adjusted_rand_score(classes, f) for f in found]
            scores[path.stem] = row
            figure = "{:.2f}; 10% missing {:.2f}; mclust {:.2f}".format(*row)
            report(f"ARI, {path.stem}", figure.removesuffix("; mclust nan"))
    if matched:
        share = np.mean(matched)
        report("mclust's cells matched or beaten", f"{share:.1%}", "95%", share >= 0.95)
    if scores:
        ours = np.mean([row[0] for row in scores.values()])
        report("mean ARI", f"{ours:.2f}", "0.71", ours >= 0.71)


def theorem_2(repeats=20):
    """How often BIC recovers five blocks of 11 shuffled columns, with K known."""
    for n_rows in (100, 500, 3_000):
        right = 0
        for seed in range(repeats):
            rng = np.random.default_rng(seed)
            labels, X = rng.integers(3, size=n_rows), rng.standard_normal((n_rows, 11))
            blocks = np.split(rng.permutation(11), [4, 7, 9, 10])
            for k, block in ((k, block) for k in range(3) for block in blocks):
                cells, size = np.ix_(labels == k, block), len(block)
                X[cells] += rng.standard_normal((len(cells[0]), 1)) * rng.choice([-0.8, 0.8], size)
                X[cells] = X[cells] * rng.uniform(0.5, 1.5, size) + rng.normal(0, 1.5, size)
            right += mm.fit_block_mixture(X, 3).blocks == sorted(sorted(b.tolist()) for b in blocks)
        target = "95%" if n_rows == 3_000 else ""
        rate = right / repeats
        report(f"true partition recovered, {n_rows:,} rows", f"{rate:.0%}", target, rate >= 0.95)


def run(data: Path | None) -> None:
    mm.fit_block_mixture(mm.datasets.load("iris"))
    for shape in SHAPES:
        time_iterations(*shape)
    time_search()
    time_two_cores()
    time_missing_cells()
    theorem_2()
    if data is not None:
        real_data(data)
