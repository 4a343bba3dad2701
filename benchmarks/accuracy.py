"""How well the default groups recover known classes, and how often one population is one group.

Each folder under ``data`` that holds CSV files with a `label` column is a suite. -1 is noise and is
not scored; with several label columns, the best one counts.
"""

import time

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import StandardScaler

import mapmix as mm
from benchmarks.harness import report

TARGETS = {"tables": (0.55, 0.58), "classic": (0.87, 0.90), "shapes": (0.80, 0.86)}
TARGETS["categories"] = 0.65, ""
POPULATIONS = {
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "Student-t": lambda rng, shape: rng.standard_t(3, shape),
    "gamma": lambda rng, shape: rng.gamma(2, size=shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
}
SHAPES = [
    (n_rows, n_columns) for n_rows in (100, 400, 1500, 6000) for n_columns in (1, 2, 3, 5, 20)
]


def suites(data):
    if data is None:
        names = ("iris", "wine")
        yield (
            "bundled",
            {n: mm.datasets.load(n).assign(label=mm.datasets.classes(n)) for n in names},
        )
    for folder in [data, *sorted(data.iterdir())] if data else ():
        tables = {path.stem: pd.read_csv(path) for path in sorted(folder.glob("*.csv"))}
        if tables := {name: table for name, table in tables.items() if "label" in table}:
            yield folder.name, tables


def best_ari(classes, labels):
    scores = []
    for _, column in classes.items():
        scored = (column.astype(str) != "-1").to_numpy() & (labels >= 0)
        scores.append(adjusted_rand_score(column[scored].astype(str), labels[scored]))
    return max(scores)


def hdbscan(X, least_size):
    """On standardised columns, with its noise given to the nearest cluster."""
    points = StandardScaler().fit_transform(pd.get_dummies(X.fillna(X.mode().iloc[0])))
    labels = HDBSCAN(min_cluster_size=least_size, copy=True).fit_predict(points)
    if (noise := labels < 0).all():
        return 0 * labels
    return labels[~noise][KDTree(points[~noise]).query(points)[1]]


def scores_of(table):
    classes, start = table.filter(regex="^label"), time.process_time()
    X, n_classes = table.drop(columns=classes.columns), len(set(table.label.astype(str)) - {"-1"})
    result = mm.cluster(X, seed=0, progress=False)
    seconds = time.process_time() - start
    return {
        "classes": n_classes,
        "groups": result.n_clusters,
        "ARI": best_ari(classes, result.labels),
        "told": best_ari(classes, result.cut(n_classes).labels),
        "MAP": best_ari(classes, result.best.labels),
        "HDBSCAN 5": best_ari(classes, hdbscan(X, 5)),
        "HDBSCAN 15": best_ari(classes, hdbscan(X, 15)),
        "seeds": adjusted_rand_score(result.labels, mm.cluster(X, seed=1, progress=False).labels),
        "passes": int(mm.diagnose(result).converged),
        "CPU s": seconds,
    }


def run(data):
    for suite, tables in suites(data):
        scores = pd.DataFrame.from_dict({n: scores_of(t) for n, t in tables.items()}, "index")
        print(pd.concat([scores, scores.mean().to_frame("mean").T]).round(3).to_string())
        for column, target in zip(("ARI", "told"), TARGETS.get(suite, ("", "")), strict=True):
            mean = scores[column].mean()
            report(f"{suite}: mean {column}", f"{mean:.3f}", str(target), mean >= (target or 0))
        for case, count in {
            "over twice as many groups as classes": (scores.groups > 2 * scores.classes).sum(),
            "two seeds agree, with ARI 0.9 or more": (scores.seeds >= 0.9).sum(),
            "mm.diagnose passes": scores.passes.sum(),
        }.items():
            report(f"{suite}: {case}", f"{count} of {len(scores)}")
    for name, draw in POPULATIONS.items():
        tables = (draw(np.random.default_rng(seed), shape) for seed, shape in enumerate(SHAPES))
        ones = sum(mm.cluster(X, seed=0, progress=False).n_clusters == 1 for X in tables)
        report(f"one {name} population is one group", f"{ones} of {len(SHAPES)}", "19", ones >= 19)
