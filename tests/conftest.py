"""A run in the background inherits an ignored Ctrl-C, under which tests of it would never end."""

import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_interrupts():
    signal.signal(signal.SIGINT, signal.default_int_handler)
