"""Inner functions compile once, and travel to workers with the families that call them."""

import pickle
import subprocess
import sys

import numba
from joblib import wrap_non_picklable_objects

from mapmix.compiled.jit import inner


def tripling():
    return inner(lambda value: 3 * value)


def test_an_inner_function_is_compiled_once_whatever_constants_it_is_given():
    triple = tripling()
    assert numba.njit(lambda n: triple(1) + triple(2) + triple(n))(4) == 21
    assert len(triple.signatures) == 1


def test_an_inner_function_works_in_another_process():
    sent = pickle.dumps(wrap_non_picklable_objects(tripling(), keep_wrapper=False))
    script = (
        "import numba, pickle, sys; triple = pickle.load(sys.stdin.buffer);"
        "print(triple(value=2), numba.njit(lambda n: triple(n))(5))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=sent)
    assert output.split() == [b"6", b"15"]
