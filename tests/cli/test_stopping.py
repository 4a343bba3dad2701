"""A run that is stopped, by a signal or by a full disk, leaves the earlier run's files whole."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import mapmix as mm

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="POSIX signals")]

BY_EM = "--model gaussian --covariance EII --clusters 3 --no-report"
BAYESIAN = "--draws 40 --chains 2 --no-report"
# The command, after a line of Python that lays a trap for it.
PROGRAM = """
import os, pathlib, pkgutil, resource, signal, time

def signal_after(name, n_calls, number=signal.SIGINT):
    owner, attribute = name.rsplit(".", 1)
    function, calls = pkgutil.resolve_name(name), []

    def trapped(*arguments, **options):
        calls.append(result := function(*arguments, **options))
        if len(calls) == n_calls:
            os.kill(os.getpid(), number)
            time.sleep(60)
        return result

    setattr(pkgutil.resolve_name(owner), attribute, trapped)

def limit(n_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, n_bytes))

{trap}
from mapmix.cli import main
main()
"""


def fit(folder, options, trap=""):
    command = [sys.executable, "-B", "-c", PROGRAM.format(trap=trap), "fit", "faithful"]
    environment = os.environ | {"PYTHONPATH": str(Path(mm.__file__).parents[1])}
    command += ["--out", str(folder), *options.split()]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    assert fit(folder, BY_EM.replace("3 --no-report", "2")).returncode == 0
    return folder, contents(folder)


@pytest.mark.parametrize(
    ("options", "trap", "code"),
    [
        (BAYESIAN, "signal_after('mapmix.inference.progress._Phase.advance', 2)", 130),
        (BY_EM, "signal_after('mapmix.cli.methods.fit_block_mixture', 1)", 130),
        (BY_EM, "signal_after('os.fsync', 2)", 130),
        (BY_EM, "signal_after('pathlib.Path.replace', 2, signal.SIGTERM)", 143),
        (BY_EM, "signal_after('pathlib.Path.replace', 6)", 130),
    ],
)
def test_a_signal(earlier, options, trap, code):
    folder, before = earlier
    ended = fit(folder, options, trap)
    assert (ended.returncode, ended.stdout) == (code, "")
    assert "Traceback" not in ended.stderr
    assert contents(folder) == before


@pytest.mark.parametrize(("n_bytes", "name"), [(100, "labels.csv"), (15_000, "fit.nc")])
def test_a_full_disk(earlier, n_bytes, name):
    folder, before = earlier
    ended = fit(folder, BY_EM, f"limit({n_bytes})")
    assert ended.returncode == 2
    assert ended.stderr.endswith(f"{name}: File too large\n")
    assert contents(folder) == before
