"""The manual's examples run as written, and its links and names lead somewhere."""

import re
import shlex
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
from typer.main import get_command

import mapmix as mm
from mapmix.cli.app import app

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", *MANUAL, *sorted(ROOT.glob("notebooks/*.md"))]


def each_page(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


def text(page):
    return page.read_text(encoding="utf-8")


def examples(page, language):
    return "\n".join(re.findall(rf"^```{language}\n(.*?)^```", text(page), re.M | re.S))


def anchors(page):
    """The headings, as GitHub names them."""
    prose = re.sub(r"^```.*?^```", "", text(page), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return run


@pytest.mark.slow
@each_page([page for page in PAGES if examples(page, "python")])
def test_examples_run(page, run, tmp_path):
    (tmp_path / "page.py").write_text(examples(page, "python"), encoding="utf-8")
    run(sys.executable, "page.py")


@pytest.mark.slow
@each_page([page for page in MANUAL if examples(page, "sh")])  # .ci/run has the README's.
def test_commands_run(page, run):
    command = f'mapmix() {{ {shlex.quote(sys.executable)} -m mapmix "$@"; }}'
    run("sh", "-ec", f"{command}\n{examples(page, 'sh')}")


@each_page([*PAGES, ROOT / "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@each_page(PAGES)
def test_names_and_options_exist(page):
    for name in re.findall(r"\bmm\.((?:plots\.|datasets\.)?\w+)", text(page)):
        reduce(getattr, name.split("."), mm)
    commands = get_command(app).commands.values()
    options = {name for command in commands for each in command.params for name in each.opts}
    quoted = " ".join(re.findall(r"(?:`|^    )((?:mapmix |--)[^`\n]*)", text(page), re.M))
    assert set(re.findall(r"--[a-z][a-z-]*", quoted)) <= {*options, "--help", "--no-report"}
