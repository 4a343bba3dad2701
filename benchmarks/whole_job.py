"""The default job from start to finish on real tables, beside mclust's and StepMix's.

``mapmix fit`` and R each run in a process of their own, on one thread, so both pay for starting.
"""

import tempfile
import warnings
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

import mapmix as mm
from benchmarks.accuracy import best_ari, suites
from benchmarks.command_line import python
from benchmarks.harness import compare, report, run_r, timed

# Above 20 columns, EVE and VVE alone would take hours.
MCLUST = """
models <- setdiff(mclust.options("emModelNames"), if (ncol(X) > 20) c("EVE", "VVE"))
set.seed(1)
try(give("labels", Mclust(X, modelNames = models, verbose = FALSE)$classification))
"""
QUIET = {"seed": 0, "n_jobs": 1, "progress": False}


def measurements(suite, tables, folder):
    rows = {}
    for name, table in tables.items():
        classes = table.filter(regex="^label")
        (X := table.drop(columns=classes.columns)).to_csv(path := folder / "table.csv", index=False)
        fit = "-m", "mapmix", "fit", str(path), "--jobs", "1", "--overwrite", "--out"
        while "Compiling" in (command := python(folder, *fit, str(folder / "out"))).output:
            pass
        row = {"command": command.seconds, "GB": command.gigabytes}
        row["mm.cluster"] = min(timed(lambda X=X: mm.cluster(X, **QUIET))[1] for _ in repeats(X))
        complete = X.loc[:, X.nunique() > 1].select_dtypes("number").dropna()
        peer, seconds = timed(lambda X=complete: run_r("mclust", MCLUST, X=X))
        if peer and len(peer["labels"]):  # It may fail to fit a wide table.
            ari = best_ari(classes.loc[complete.index], peer["labels"])
            row |= {"mclust": seconds, "its ARI": ari}
        rows[name] = row
    print((times := pd.DataFrame(rows).T).round(2).to_string())
    report(f"{suite}: most memory", f"{times.GB.max():.2f} GB", "1 GB", times.GB.max() < 1)
    if "mclust" in times:
        compare(f"{suite}: mapmix fit", times.command.sum(), {"mclust": times.mclust.sum()}, 2, "s")
        late = times.index[times.command > times.mclust + 5].tolist()
        report(f"{suite}: over mclust's time plus 5 s", ", ".join(late), "none", not late)


def repeats(X):
    """A second run of a small table leaves out the loading of compiled code."""
    return range(2 if len(X) < 1000 else 1)


def stepmix_by_bic(X):
    """Latent classes, 1 to 8 of them, with StepMix's default of one start each."""
    from stepmix import StepMix

    codes = X.apply(lambda column: pd.factorize(column)[0]).replace(-1, np.nan)
    settings = {"measurement": "categorical_nan", "random_state": 0, "progress_bar": 0}
    fits = [StepMix(n_components=k, **settings).fit(codes) for k in range(1, 9)]
    return min(fits, key=lambda fit: fit.bic(codes)).predict(codes)


def categories(tables):
    if not (has_peer := find_spec("stepmix") is not None):
        print("skipped: stepmix is not installed")
    for name, table in tables.items():
        classes = table.filter(regex="^label")
        X = table.drop(columns=classes.columns)
        seconds, peers = timed(lambda X=X: mm.cluster(X, **QUIET), 2)[1], {}
        if has_peer:
            labels, peers["StepMix"] = timed(lambda X=X: stepmix_by_bic(X))
            name = f"{name}, where StepMix's ARI is {best_ari(classes, labels):.2f}"
        compare(name, seconds, peers, 5, "s")


def run(data):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for suite, tables in suites(data):
            if suite == "categories":
                categories(tables)
            elif suite != "shapes":  # They are drawn, and no one's job.
                measurements(suite, tables, Path(folder))
