"""Start-up and scale of the command line, each run in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import report


class Run(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def python(folder: Path, *arguments: str) -> Run:
    """Compiled kernels and bytecode are cached in ``folder``, so the first run has neither."""
    caches = {"NUMBA_CACHE_DIR": str(folder), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment = os.environ | caches | {"PYTHONDONTWRITEBYTECODE": ""}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], env=environment, **streams) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(output)
    unit = 1 if sys.platform == "darwin" else 1024
    return Run(time.perf_counter() - start, usage.ru_maxrss * unit / 1e9, output)


def within(case: str, figure: float, limit: float, unit: str) -> None:
    report(case, f"{figure:.2f} {unit}", f"under {limit:g} {unit}", figure < limit)


def run(data: Path | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fit = "-m", "mapmix", "fit", "--out", str(folder / "out")
        cold = python(folder, *fit, "faithful")
        assert "Compiling" in cold.output
        report("mapmix fit faithful, with no bytecode of any library", f"{cold.seconds:.2f} s")
        for kernel in [*folder.rglob("*.nb[ic]")]:  # pip leaves bytecode, but no kernels
            kernel.unlink()
        first = python(folder, *fit, "faithful")
        assert "Compiling" in first.output
        within("mapmix fit faithful, first run", first.seconds, 30, "s")
        warm = min(python(folder, *fit, "faithful") for _ in range(3))
        within("mapmix fit faithful, compiled", warm.seconds, 3, "s")
        imported = min(python(folder, "-c", "import mapmix") for _ in range(3))
        within("import mapmix, with Python's start", imported.seconds, 0.5, "s")

        rng = np.random.default_rng(0)
        truth = rng.integers(5, size=100_000)
        rows = rng.normal(size=(len(truth), 10)) + 3 * rng.normal(size=(5, 10))[truth]
        pd.DataFrame(rows).add_prefix("v").to_csv(folder / "large.csv", index=False)
        large = python(folder, *fit, "--overwrite", str(folder / "large.csv"))
        within("mapmix fit, 100,000 rows x 10 columns", large.seconds, 120, "s")
        within("  peak memory", large.gigabytes, 2, "GB")
        labels = pd.read_csv(folder / "out" / "labels.csv")["cluster"]
        report("  ARI with the truth", f"{adjusted_rand_score(truth, labels):.3f}")
