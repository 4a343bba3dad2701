"""The notebooks run from top to bottom, and are stored fit to be read."""

import os
import re
from pathlib import Path

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "notebooks"
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def count_pictures(notebook):
    return sum("image/png" in output.get("data", ()) for output in outputs(notebook))


def test_the_index_lists_every_notebook():
    linked = re.findall(r"\((\S+\.ipynb)\)", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert linked == sorted(path.name for path in FOLDER.glob("*.ipynb"))


@each_notebook
def test_is_stored_executed_small_and_quiet(path):
    notebook = nbformat.read(path, as_version=4)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))
    assert not [out for out in outputs(notebook) if "ename" in out or out.get("name") == "stderr"]
    assert path.stat().st_size < 600_000


@each_notebook
def test_uses_only_public_names(path):
    code = "\n".join(cell.source for cell in code_cells(nbformat.read(path, as_version=4)))
    assert set(re.findall(r"(?:from|import) (mapmix\S*)", code)) <= {"mapmix", "mapmix.pymc"}
    assert not re.findall(r"\._\w+", code)


@pytest.mark.slow
@each_notebook
def test_runs(path, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)  # The kernel then draws inline.
    stored = nbformat.read(path, as_version=4)
    executed = nbclient.execute(nbformat.read(path, as_version=4), cwd=str(tmp_path), timeout=600)
    assert count_pictures(executed) == count_pictures(stored) > 0
