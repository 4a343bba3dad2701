"""What every benchmark shares: R peers, timing, and a line for each figure.

A benchmark is a module of this folder with a function ``run(data)``, where ``data`` is a folder of
further data sets or None. It prints with ``compare`` and ``report``, and checks each answer.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np


def timed[Result](work: Callable[[], Result], repeats: int = 1) -> tuple[Result, float]:
    """The result, and the shortest of several wall-clock times. Compile before calling this."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


@cache
def rscript_with(package: str) -> str | None:
    """The first Rscript on PATH that has the package; peers may need different versions of R."""
    for folder in os.get_exec_path():
        program = Path(folder, "Rscript")
        check = [str(program), "-e", f"library({package})"]
        if program.exists() and subprocess.run(check, capture_output=True).returncode == 0:
            return str(program)
    print(f"skipped: {package} is not installed in any R on PATH")
    return None


def run_r(package: str, code: str, **inputs: Any) -> dict[str, np.ndarray] | None:
    """Run R code with each input as a matrix. Returns what it passed to ``give(name, value)``.

    Values come back flat, in R's column order. None means that the package is absent.
    """
    program = rscript_with(package)
    if program is None:
        return None
    lines = [
        f"suppressMessages(library({package}))",
        'give <- function(name, value) writeBin(as.double(value), paste0(name, ".out"))',
    ]
    with tempfile.TemporaryDirectory() as folder:
        for name, value in inputs.items():
            matrix = np.asarray(value, dtype=float)
            matrix.ravel(order="F").tofile(Path(folder, name))
            rows = len(np.atleast_1d(matrix))
            lines.append(f'{name} <- matrix(readBin("{name}", "double", {matrix.size}), {rows})')
        Path(folder, "peer.R").write_text("\n".join([*lines, code]))
        with Path(folder, "log").open("w") as log:  # some peers print a warning at every step
            failed = subprocess.run(
                [program, "peer.R"], cwd=folder, stdout=log, stderr=log
            ).returncode
        if failed:
            raise RuntimeError(Path(folder, "log").read_text()[-2000:])
        return {path.stem: np.fromfile(path) for path in Path(folder).glob("*.out")}


def report(case: str, figure: str, target: str = "", met: bool = True) -> None:
    verdict = f"  [target {target}: {'met' if met else 'MISSED'}]" if target else ""
    print(f"{case:58} {figure}{verdict}", flush=True)


def compare(case: str, ours: float, peers: dict[str, float], target: float, unit: str) -> None:
    """Our figure against the best peer's. Units ending in "/s" are rates; others are times."""
    if not peers:
        return report(case, f"{ours:.4g} {unit}, no peer")
    is_rate = unit.endswith("/s")
    ratio = ours / max(peers.values()) if is_rate else min(peers.values()) / ours
    others = ", ".join(f"{name} {value:.4g}" for name, value in peers.items())
    report(case, f"{ours:.4g} {unit}; {others}; ratio {ratio:.1f}", f"{target:g}", ratio >= target)
