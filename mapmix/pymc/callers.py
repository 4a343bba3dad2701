"""Find out which of PyMC's functions is using a distribution.

PyMC builds one graph for purposes that need different answers once the clusters' parameters are
integrated out: prior and posterior predictive draws, or the likelihood of a table and of each of
its rows. It passes no word of the purpose. Reading that off the stack leaves PyMC itself unchanged.
"""

import inspect
from collections.abc import Callable
from typing import Any

import pymc as pm


def model_in_call_of(function: Callable[..., Any], argument: str = "model") -> Any:
    """The model that was passed to ``function``, or None if we are not inside that function."""
    code, frame = inspect.unwrap(function).__code__, inspect.currentframe()
    while frame and frame.f_code is not code:
        frame = frame.f_back
    return frame and pm.modelcontext(frame.f_locals[argument])
