"""A wheel, and an install from a git URL, run the main job from another folder."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(source, tmp_path):
    package, site = f"git+{ROOT.as_uri()}", tmp_path / "site"
    if source == "wheel":
        python("-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    python("-m", "pip", "install", "--no-deps", "--target", site, package)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert str(site) in python("-c", "import mapmix; print(mapmix.__file__)", **elsewhere)
    python(site / "bin" / "mapmix", "fit", "faithful", "--out", "out", **elsewhere)
    assert pd.read_csv(tmp_path / "out" / "labels.csv")["cluster"].nunique() == 2
    assert (site / "mapmix" / "py.typed").exists()
