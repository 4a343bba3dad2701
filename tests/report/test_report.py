"""The page and the terminal's summary, as a colleague reads them."""

import html
import re

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import mapmix as mm
from mapmix.cli.app import app
from mapmix.report.account import Account
from mapmix.report.summary import summary

RNG = np.random.default_rng(0)
TRUTH = (np.arange(120) >= 70).astype(int)
X = pd.DataFrame(RNG.normal(size=(120, 2)) + 14 * TRUTH[:, None] * [1, 0], columns=["age", "size"])
X["site"] = 7.0
X.loc[5, "size"], X.loc[9] = np.nan, np.nan
EXTRA = pd.DataFrame({"town": np.where(TRUTH, "<b>north", "south")})
RUN = {"draws": 40, "chains": 2, "seed": 1, "progress": False, "n_jobs": 1}


@pytest.fixture(scope="module")
def bayes():
    return mm.cluster(X, **RUN)


def text_of(path):
    page = re.sub(r"<style>.*</style>|<[^>]*>", " ", path.read_text("utf-8"), flags=re.S)
    return " ".join(html.unescape(page).split())


def test_the_page_opens_in_plain_words(bayes, tmp_path):
    before = matplotlib.get_backend(), plt.get_fignums()
    text = text_of(bayes.report(tmp_path / "page.html", extra=EXTRA, title="Members"))
    order = [
        "2 groups in 119 rows",
        "Higher age",
        "more often town = <b>north (100%, against 0%)",
        "Outliers",
        "fewer groups, or more?",
        "site (constant)",
        "For the statistician",
        "The MAP against the posterior",
        "Every MAP has this separability",
        "R-hat",
    ]
    assert sorted(order, key=text.index) == order
    plain = text[: text.index("For the statistician")]
    assert not re.search(r"MAP|MFM|prior|posterior|chains|[Ss]eparab|\bnan\b", plain)
    assert (matplotlib.get_backend(), plt.get_fignums()) == before


def test_em_reports_after_it_is_saved(tmp_path):
    mm.save(mm.fit_block_mixture(X, [1, 2], covariance="EII"), tmp_path / "fit.nc")
    text = text_of(mm.load(tmp_path / "fit.nc").report(tmp_path / "page.html", EXTRA))
    assert "2 clusters in 119 rows" in text
    assert "clear; the runner-up is 1" in text
    assert "town = south" in text
    assert "make 2 groups. Group 0: cluster 0 Group 1: cluster 1" in text


def test_a_table_that_does_not_vary_has_a_page(tmp_path):
    text = text_of(mm.cluster(np.ones((5, 2)), **RUN).report(tmp_path / "page.html"))
    assert "1 group in 5 rows" in text


def test_a_mistake_leaves_no_file(bayes, tmp_path):
    with pytest.raises(ValueError, match="same rows"):
        bayes.report(tmp_path / "page.html", EXTRA[:5])
    with pytest.raises(ValueError, match="not Posterior"):
        mm.write_report(bayes.posterior, tmp_path / "page.html")
    assert not list(tmp_path.iterdir())


def test_the_summary_stays_short_and_searches_for_nothing(bayes):
    account = Account(bayes.cut(8))
    lines = summary(account)
    assert list(lines)[:5] == ["Group 0", "Group 1", "Group 2", "5 more", "How sure"]
    assert len(lines) <= 10
    assert "draws" not in vars(account)


def test_an_unused_column_is_named_once():
    account = Account(mm.cluster(X.assign(id=range(120)), **RUN))
    said = " ".join([*summary(account).values(), *account.notes])
    assert (said.replace("visited", "").count("site"), said.count("identifier")) == (1, 1)


def test_a_long_boundary_is_described_and_not_cut_short():
    rows = np.random.default_rng(1).normal(size=(120, 12)) + 3 * TRUTH[:, None]
    pair = mm.separability(rows, TRUTH, mm.Normal())[0, 1]
    assert re.fullmatch(
        r"a function of 12 variables, chiefly x\d+, x\d+ and x\d+", pair.describe(6)
    )


def test_a_long_tail_is_drawn_on_a_log_scale_with_every_row_counted():
    money = np.round(np.exp(RNG.normal(3, 2, 120)))
    axes = mm.plots.pairs(np.column_stack([money, TRUTH]), np.zeros(120, int), log=True)
    assert (axes[1, 0].get_xscale(), axes[1, 0].get_yscale()) == ("asinh", "linear")
    edges = axes[0, 0].collections[0].get_paths()[0].vertices[:, 0]
    assert edges.min() < money.min() < money.max() < edges.max()
    plt.close("all")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"known": np.where(np.arange(120) % 9, None, EXTRA.town)}, "class south"),
        ({"together": np.arange(120) // 5}, "kept in one group"),
        ({"weights": RNG.lognormal(size=120)}, "are weighted"),
        ({"counts": RNG.integers(0, 4, 120)}, "are weighted"),
        ({"model": mm.Regression("size"), "n_clusters": 2}, "Follows size ="),
        ({"kinds": {"age": "ordinal"}}, "normal scores"),
        ({"estimate": "vi"}, "clusters in 119 rows"),
    ],
)
@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_each_kind_of_fit_says_what_it_was(options, words, tmp_path):
    result = mm.cluster(X[["age", "size"]], **options, **RUN)
    assert words in text_of(result.report(tmp_path / "page.html", EXTRA))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "criterion", "sign"),
    [("--draws 60 --chains 2", "log_evidence", 1), ("--model gaussian", "BIC", -1)],
)
def test_the_command_tabulates_each_number(options, criterion, sign, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.dropna().to_csv("data.csv", index=False)
    command = f"fit data.csv --out here {options}".split()
    assert CliRunner().invoke(app, [*command, "--compare", "1-2"]).exit_code == 0
    assert (sign * pd.read_csv("here/comparison.csv", index_col=0)[criterion]).idxmax() == 2
    assert "Each number in turn" in text_of(tmp_path / "here/report.html")
    assert "--compare must be" in CliRunner().invoke(app, [*command, "--compare", "x"]).output
    assert CliRunner().invoke(app, [*command, "--no-report"]).exit_code == 0
    assert not (tmp_path / "here/comparison.csv").exists()
