"""Each family's time a row beside the full Normal-inverse-Wishart's, and what each compiles."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import mapmix as mm
from benchmarks.harness import report
from mapmix.data.reading import as_table
from mapmix.inference.mcmc.pilot import fitted_to
from mapmix.inference.mcmc.sweeps import Moves, run_sweeps
from mapmix.inference.state.partition import Partition

N_ROWS, N_CLUSTERS = 2000, 4
FIRST_RUN = """
import mapmix as mm
from mapmix.inference.mcmc import sweeps
from mapmix.inference.state import clusters
mm.sample([[0, 1], [1, 1], [0, 0]], mm.{}(), draws=5, progress=False)
loops = clusters.fill, sweeps._sweep_and_record
print(*{{each[0].types[0].instance_class.__name__ for loop in loops for each in loop.signatures}})
"""


def tables(d, rng):
    """For each family, rows in four clusters that overlap, so that rows keep moving."""
    labels = rng.integers(N_CLUSTERS, size=N_ROWS)
    effects = rng.normal(size=(N_CLUSTERS, d))[labels] * min(1, 3 / np.sqrt(d))
    noisy = effects + rng.normal(size=effects.shape)
    return labels, {
        "NIW": (mm.NormalInverseWishart(), noisy),
        "DiagonalNormal": (mm.DiagonalNormal(), noisy),
        "PoissonGamma, mean 5": (mm.PoissonGamma(), rng.poisson(5 * np.exp(effects / 2))),
        "PoissonGamma, mean 10,000": (mm.PoissonGamma(), rng.poisson(1e4 + 100 * effects)),
        "ExponentialGamma": (mm.ExponentialGamma(), rng.exponential(np.exp(effects))),
        "BernoulliBeta": (mm.BernoulliBeta(), noisy > 0),
        "CategoricalDirichlet": (mm.CategoricalDirichlet(), np.digitize(noisy, [-1, 0, 1])),
    }


def seconds_a_row(family, X, labels):
    """CPU time of default sweeps, with at most seven clusters so that every family has as many."""
    table, rng = as_table(X), np.random.default_rng(0)
    model = mm.Mixture(family, mm.FiniteDirichlet(7, 0.5)).for_table(table)
    partition = Partition(table.values, fitted_to(table.values, model, labels), labels)
    n_sweeps, seconds = max(2, 60 // X.shape[1]), []
    for _ in range(8):  # the first compiles
        partition.assign(labels)
        start = time.process_time()
        run_sweeps(partition, Moves(split_merges=1.0), n_sweeps, rng)
        seconds.append(time.process_time() - start)
    return float(np.median(seconds)) / n_sweeps / N_ROWS


def times():
    for d in (1, 2, 5, 10, 30, 200):
        labels, cases = tables(d, np.random.default_rng(d))
        wishart = seconds_a_row(*cases.pop("NIW"), labels)
        for name, case in cases.items():
            ours = seconds_a_row(*case, labels)
            figure = f"{ours * 1e9:.0f} ns a row; NIW {wishart * 1e9:.0f}"
            report(f"{name}, {d} column(s)", figure, "at most NIW's", ours <= wishart)


def first_runs():
    for name in ("DiagonalNormal", "PoissonGamma", "ExponentialGamma", "CategoricalDirichlet"):
        with tempfile.TemporaryDirectory() as empty_cache:
            command = [sys.executable, "-c", FIRST_RUN.format(name)]
            start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": empty_cache}
            kernels = subprocess.check_output(command, env=environment, text=True).split()
        figure = f"{time.perf_counter() - start:.1f} s, compiling {', '.join(kernels)}"
        report(f"{name}, first run", figure, "one kernel", len(kernels) == 1)


def run(data: Path | None) -> None:
    times()
    first_runs()
