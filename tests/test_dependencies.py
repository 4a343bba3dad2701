"""pyproject.toml declares the packages that the source imports, and no others."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
REQUIREMENTS = [Requirement(line) for line in PROJECT["dependencies"]]
BACKENDS = {"h5py"}  # h5netcdf needs it, but leaves the choice of backend to its user
OPTIONAL = {"dask", "distributed"}  # the dask extra


def imported_modules():
    for path in (ROOT / "mapmix").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module


def test_imports_and_declarations_agree():
    modules = {name.split(".")[0] for name in imported_modules()}
    providers, outside = packages_distributions(), modules - sys.stdlib_module_names - {"mapmix"}
    imported = {canonicalize_name(providers.get(module, [module])[0]) for module in outside}
    assert (imported | BACKENDS) - OPTIONAL == {canonicalize_name(x.name) for x in REQUIREMENTS}


def test_the_versions_under_test_are_ones_that_are_declared():
    assert [each for each in REQUIREMENTS if version(each.name) not in each.specifier] == []
