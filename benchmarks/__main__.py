"""Time mapmix beside its peers, one thread each: python -m benchmarks [NAME ...] [--data DIR]."""

import argparse
import importlib
import os
import pkgutil
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
known = [name for name in modules if name not in ("__main__", "harness", "inputs")]
parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", help=f"any of {', '.join(known)}; all by default")
parser.add_argument("--data", type=Path, help="a folder of labelled CSV files")
arguments = parser.parse_args()
for name in arguments.names or known:
    print(f"\n== {name}")
    importlib.import_module(f"benchmarks.{name}").run(arguments.data)
