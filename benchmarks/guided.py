"""Known labels against mclust and LDA, and regression within clusters against flexmix.

The tables are those with a `label` column under ``data``, smallest first, and only their numeric
columns and complete rows. Known rows are a tenth of each class, and at least two.
"""

import time

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold

import mapmix as mm
from benchmarks.accuracy import suites
from benchmarks.harness import report, run_r

QUIET = {"seed": 0, "n_jobs": 1, "progress": False}
FOLDS = 3
# A peer that fails on a table gives nothing, and that table is left out of both means.
MODELS = """
models <- setdiff(mclust.options("emModelNames"), if (ncol(X) > 20) c("EVE", "VVE"))  # too slow
"""
SSC = """
y[y < 0] <- NA
try(give("labels", as.numeric(as.character(MclustSSC(X, y[, 1], modelNames = models,
  verbose = FALSE)$classification))))
"""
DA = """
try({
  labels <- y[, 1]
  for (k in unique(fold)) {
    fit <- MclustDA(X[fold != k, ], y[fold != k], modelNames = models, verbose = FALSE)
    labels[fold == k] <- as.numeric(as.character(predict(fit, X[fold == k, ])$classification))
  }
  give("labels", labels)
})
"""
NPREG = """
data(NPreg); set.seed(1); give("x", NPreg$x); give("y", NPreg$yn)
cpu <- function(call) {
  call <- substitute(call)
  median(replicate(5, system.time(eval(call, globalenv()))[["user.self"]]))
}
fit <- flexmix(yn ~ x + I(x^2), data = NPreg, k = 2)
give("told", cpu(flexmix(yn ~ x + I(x^2), data = NPreg, k = 2)))
give("refit", cpu(table <- refit(fit)@components[[1]]))
give("choosing", cpu(stepFlexmix(yn ~ x + I(x^2), data = NPreg, k = 1:5, verbose = FALSE)))
give("estimate", sapply(table, function(own) own[, 1]))
give("error", sapply(table, function(own) own[, 2]))
"""


def labelled_tables(data):
    tables = [each for _, suite in suites(data) for each in suite.items()]
    for name, table in sorted(tables, key=lambda each: each[1].size):
        X = (
            table.drop(columns=table.filter(regex="^label").columns)
            .select_dtypes("number")
            .dropna()
        )
        X = X.loc[:, X.nunique() > 1]
        yield name, X.to_numpy(float), pd.factorize(table.label[X.index])[0]


def peer_labels(code, **inputs):
    return (run_r("mclust", MODELS + code, **inputs) or {}).get("labels")


def with_a_tenth_known(X, y):
    rng, known = np.random.default_rng(0), np.zeros(len(y), bool)
    for own in (np.flatnonzero(y == k) for k in np.unique(y)):
        known[rng.permutation(own)[: max(2, round(len(own) / 10))]] = True
    given = np.where(known, y, -1)
    found = {
        "mapmix": mm.cluster(X, known=given, **QUIET).labels,
        "MclustSSC": peer_labels(SSC, X=X, y=given),
        "LDA": LinearDiscriminantAnalysis().fit(X[known], y[known]).predict(X),
    }
    return {k: np.nan if x is None else np.mean((x == y)[~known]) for k, x in found.items()}


def with_all_known(X, y):
    fold, ours = np.empty((2, len(y)), int)
    for k, (train, test) in enumerate(
        StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(X, y)
    ):
        result = mm.cluster(X[train], known=y[train], **QUIET)
        fold[test], ours[test] = k, np.array(result.classes)[result.predict(X[test])]
    found = {"mapmix": ours, "MclustDA": peer_labels(DA, X=X, y=y, fold=fold)}
    return {k: np.nan if x is None else np.mean(x == y) for k, x in found.items()}


def compare_accuracy(title, score, data):
    scores = []
    for name, X, y in labelled_tables(data):
        scores.append(own := score(X, y))
        report(f"{title}: {name}", ", ".join(f"{k} {x:.3f}" for k, x in own.items()))
    scores = pd.DataFrame(scores)
    for peer in scores.columns[1:]:
        if len(both := scores[["mapmix", peer]].dropna()):
            ours, theirs = both.mean()
            case = f"{title}: mean of {len(both)} against {peer}"
            report(case, f"{ours:.3f}", f"{theirs:.3f}", ours >= theirs)


def crossing_lines(n_tables=50):
    slopes, covered = np.array([-1.0, 2.0]), []
    for rng in map(np.random.default_rng, range(n_tables)):
        x = rng.uniform(-3, 3, 200)
        X = pd.DataFrame({"x": x, "y": 1 + rng.choice(slopes, 200) * x + rng.normal(0, 0.7, 200)})
        result = mm.cluster(X, mm.Regression("y"), draws=300, tune=50, chains=2, **QUIET)
        if result.n_clusters == 2:
            found = mm.coefficients(result).unstack().sort_values(("mean", "x"))
            lower, upper = (found[end][["intercept", "x"]].to_numpy() for end in ("lower", "upper"))
            truth = np.column_stack([np.ones(2), slopes])
            covered.append((lower < truth) & (truth < upper))
    report("crossing lines: two groups", f"{len(covered)} of {n_tables}")
    rate, room = np.mean(covered), 2 * np.sqrt(0.95 * 0.05 / np.size(covered))
    report("crossing lines: 95% intervals cover", f"{rate:.3f}", "0.95", abs(rate - 0.95) < room)


def repeated_measures(n_tables=20):
    """40 subjects of five rows in two columns, with levels of their own or without."""
    ids = np.repeat(np.arange(40), 5)
    kind = (ids % 2)[:, None]
    cases = {
        "one population with levels": (1, lambda noise, level: noise + 3 * level),
        "two with levels": (2, lambda noise, level: noise + 3 * level + kind * [18, 0]),
        "two whose rows overlap": (2, lambda noise, level: noise + 2 * kind),
        "two that differ in spread": (2, lambda noise, level: noise * (1 + 3 * kind) + 3 * level),
    }
    for name, (count, make) in cases.items():
        rngs = map(np.random.default_rng, range(n_tables))
        tables = (make(rng.normal(size=(200, 2)), rng.normal(size=(40, 2))[ids]) for rng in rngs)
        right = sum(mm.cluster(X, together=ids, **QUIET).n_clusters == count for X in tables)
        report(f"subjects, {name}: the right number", f"{right} of {n_tables}")


def median_seconds(call):
    """CPU seconds over five calls, and the last one's result."""
    seconds = []
    for _ in range(5):
        start, found = time.process_time(), call()
        seconds.append(time.process_time() - start)
    return np.median(seconds), found


def npreg():
    if (peer := run_r("flexmix", NPREG)) is None:
        return
    X = pd.DataFrame({"x": peer["x"], "x2": peer["x"] ** 2, "y": peer["y"]})
    mm.cluster(X, mm.Regression("y"), draws=20, **QUIET)  # compiles
    seconds, found = median_seconds(
        lambda: mm.coefficients(mm.cluster(X, mm.Regression("y"), **QUIET))["mean"].unstack()
    )
    searching, _ = median_seconds(lambda: mm.find_map(X, mm.Regression("y"), seed=0))
    ours = found.sort_values("intercept")[["intercept", "x", "x2"]].to_numpy()
    estimate, error = (peer[name].reshape(2, 3) for name in ("estimate", "error"))
    order = np.argsort(estimate[:, 0])
    gap = np.abs((ours - estimate[order]) / error[order]).max() if len(ours) == 2 else np.inf
    report("NPreg: largest gap from flexmix, in its standard errors", f"{gap:.2f}", "1", gap < 1)
    report("NPreg: CPU seconds of mm.find_map", f"{searching:.2f}")
    for name, call in (("told", "flexmix(k = 2)"), ("choosing", "stepFlexmix(k = 1:5)")):
        theirs = (peer[name] + peer["refit"])[0]
        figure = f"{seconds:.2f} s; flexmix {theirs:.2f}; ratio {theirs / seconds:.2f}"
        report(f"NPreg: against {call} and refit", figure, "2", theirs > 2 * seconds)


def run(data):
    npreg()
    crossing_lines()
    repeated_measures()
    compare_accuracy("a tenth known", with_a_tenth_known, data)
    compare_accuracy("all known", with_all_known, data)
