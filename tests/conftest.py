"""A run in the background inherits an ignored Ctrl-C, under which tests of it would never end."""

import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_interrupts():
    signal.signal(signal.SIGINT, signal.default_int_handler)


# These compile kernels for many families or constraints, which takes minutes in a fresh clone.
COMPILING = (
    "analysis/groups/test_constrained_groups.py",
    "analysis/test_profiles.py",
    "inference/evidence",
    "inference/map",
    "inference/mcmc/test_constraints.py",
    "inference/mcmc/test_hyperpriors.py",
    "inference/mcmc/test_latent.py",
    "inference/mcmc/test_learning.py",
    "inference/test_algorithm_3.py",
    "many_rows",
    "models/test_family_contract.py",
    "models/test_own_family.py",
    "models/test_regression.py",
    "pymc",
    "storage",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(COMPILING):
            item.add_marker(pytest.mark.slow)
