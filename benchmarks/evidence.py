"""The evidence's stated standard error, beside the spread of its estimates over seeds."""

import time

import numpy as np
from sklearn.datasets import load_iris

import mapmix as mm
from benchmarks.harness import report

SEEDS = 8


def cases():
    galaxies, faithful = mm.datasets.load("galaxies") / 1000, mm.datasets.load("faithful")
    yield "galaxies, Normal(20, 25, 1)", galaxies, mm.Normal(20, 25, 1)
    for name, X in (("faithful", faithful), ("iris", load_iris().data)):
        yield f"{name}, NIW left out", X, mm.NormalInverseWishart()


def run(data):
    for name, X, model in cases():
        started = time.process_time()
        found = [mm.log_evidence(X, model, seed=s, n_jobs=1, progress=False) for s in range(SEEDS)]
        seconds = (time.process_time() - started) / SEEDS
        estimates = [each.estimate for each in found]
        stated = np.sqrt(np.mean([each.standard_error**2 for each in found]))
        figure = f"{np.mean(estimates):.2f}, spread {np.std(estimates, ddof=1):.2f}"
        report(name, f"{figure}, stated error {stated:.2f}, {seconds:.0f} s")
