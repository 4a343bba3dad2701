"""Compiled code on disk is never stale or mixed up, and a bad file costs only a compilation."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import mapmix

SOURCES = {
    "tiny_constants": "FACTOR = 2.0\nOFFSET = 1.0\n",
    "tiny_callee": """
from mapmix.compiled.jit import inner
from tiny_constants import FACTOR

@inner
def scaled(x):
    return FACTOR * x
""",
    "tiny_kernels": """
from typing import NamedTuple
from mapmix.compiled.jit import compiled_methods

@compiled_methods
class Adding(NamedTuple):
    value: float
    def applied_to(self, x):
        return x + self.value

@compiled_methods
class Multiplying(NamedTuple):
    value: float
    def applied_to(self, x):
        return x * self.value
""",
    "tiny_entry": """
import tiny_constants
from mapmix.compiled.jit import compiled
from tiny_callee import scaled

@compiled
def entry(kernel, x):
    return kernel.applied_to(scaled(x)) + tiny_constants.OFFSET
""",
}
SCRIPT = """
import sys, tiny_entry, tiny_kernels
print("ready", flush=True)
sys.stdin.readline()
print(*(tiny_entry.entry(getattr(tiny_kernels, name)(3.0), 5.0) for name in sys.argv[1:]))
print(sum(tiny_entry.entry.stats.cache_misses.values()))
"""


class Project:
    """The modules above in a folder, with a cache of their own."""

    def __init__(self, folder):
        self.folder = folder
        for name, source in SOURCES.items():
            (folder / f"{name}.py").write_text(source)

    def edit(self, name, old, new):
        assert old in SOURCES[name]
        (self.folder / f"{name}.py").write_text(SOURCES[name].replace(old, new))

    def entries(self):
        return sorted((self.folder / "cache" / "mapmix").glob("*"))

    def call(self):
        """The value, and whether it had to be compiled, from freshly imported modules."""
        try:
            entry = importlib.import_module("tiny_entry").entry
            value = entry(importlib.import_module("tiny_kernels").Adding(3.0), 5.0)
            return value, bool(entry.stats.cache_misses)
        finally:
            for name in SOURCES:
                sys.modules.pop(name, None)

    def start(self, *kernels):
        path = os.pathsep.join([str(self.folder), str(Path(mapmix.__file__).parents[1])])
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-B", "-c", SCRIPT, *kernels]
        process = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": path}, **pipes)
        assert process.stdout.readline() == "ready\n"
        return process


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)
    return Project(tmp_path)


def test_code_is_compiled_once_and_a_comment_changes_nothing(project):
    assert project.call() == (14, True)
    project.edit("tiny_callee", "@inner", "# A remark.\n@inner")
    assert project.call() == (14, False)


@pytest.mark.parametrize(
    ("edit", "value"),
    [
        (("tiny_constants", "FACTOR = 2.0", "FACTOR = 4.0"), 24),
        (("tiny_constants", "OFFSET = 1.0", "OFFSET = 7.0"), 20),
        (("tiny_callee", "FACTOR * x", "FACTOR + x"), 11),
        (("tiny_kernels", "x + self.value", "x - self.value"), 8),
    ],
    ids=["a callee's constant", "a module's constant", "a callee", "a kernel's method"],
)
def test_an_edit_in_another_file_gives_a_new_entry(project, edit, value):
    project.call()
    project.edit(*edit)
    assert project.call() == (value, True)
    assert len(project.entries()) == 2


@pytest.mark.parametrize("share_kept", [0, 0.001, 0.5, 0.999])
def test_an_empty_or_truncated_file_is_replaced(project, share_kept):
    project.call()
    (path,) = project.entries()
    os.truncate(path, int(share_kept * path.stat().st_size))
    assert [project.call(), project.call()] == [(14, True), (14, False)]


def test_a_write_that_fails_part_way_leaves_nothing(project, monkeypatch):
    def fill_the_disk(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_the_disk)
        assert project.call() == (14, True)
    assert project.entries() == []
    assert project.call() == (14, True)


def test_a_cache_folder_that_cannot_be_made_is_done_without(project):
    (project.folder / "cache").write_text("A file is in the way.")
    assert project.call() == (14, True)


def test_processes_that_compile_different_kernels_at_once_keep_them_apart(project):
    racers = [project.start("Adding"), project.start("Multiplying")]
    for racer in racers:
        racer.stdin.write("\n")
        racer.stdin.flush()
    assert [racer.communicate()[0].split() for racer in racers] == [["14.0", "1"], ["31.0", "1"]]
    later = project.start("Multiplying", "Adding")
    assert later.communicate("\n")[0].split() == ["31.0", "14.0", "0"]
