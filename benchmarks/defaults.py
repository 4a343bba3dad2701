"""How well the defaults recover known classes, in every CSV of the folder with a `label` column."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import mapmix as mm
from benchmarks.harness import report, timed


def labelled_tables(data):
    if data is None:
        for name in ("iris", "wine"):
            yield name, mm.datasets.load(name), mm.datasets.classes(name)
    for path in sorted(data.glob("*.csv")) if data else ():
        table = pd.read_csv(path).dropna()
        if "label" in table:
            yield path.stem, table.drop(columns="label"), table["label"]


def map_ari(X, classes, model, seed):
    return adjusted_rand_score(classes, mm.find_map(X, model, seed=seed).labels)


def run(data):
    import arviz as az

    warnings.simplefilter("ignore")
    for name in ("faithful", "galaxies", "iris"):
        X = mm.datasets.load(name)
        runs = [timed(lambda X=X, s=s: mm.sample(X, seed=s, progress=False)) for s in range(5)]
        r_hat = max(mm.diagnose(post).table.r_hat.max() for post, _ in runs)
        figure = f"{r_hat:.4f}, in {min(seconds for _, seconds in runs):.1f} s"
        report(f"largest R-hat of 5 default runs, {name}", figure, "1.01", r_hat <= 1.01)
    rows = {}
    for name, X, classes in labelled_tables(data):
        row = {f"seed {seed}": map_ari(X, classes, None, seed) for seed in range(5)}
        row["mm.cluster"] = adjusted_rand_score(
            classes, mm.cluster(X, seed=0, progress=False).labels
        )
        row["blocks"] = map_ari(X, classes, mm.BlockDiagonalNIW(), 0)
        loos = [
            az.loo(mm.to_arviz(mm.sample(X, model, draws=500, seed=0, progress=False)))
            for model in (mm.BlockDiagonalNIW(), None)
        ]
        blocks, full = (getattr(loo, "elpd", None) or loo.elpd_loo for loo in loos)
        rows[name] = row | {"LOO, blocks - full": blocks - full}
    table = pd.DataFrame(rows).T
    table.loc["mean"] = table.mean()
    print("ARI of the MAP under mm.Mixture(), by seed; of mm.cluster; and with learned blocks")
    print(np.round(table, 2).to_string())
