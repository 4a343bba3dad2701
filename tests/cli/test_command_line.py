"""The command, as an analyst runs it."""

import base64
import html
import os
import re
import shlex
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import mapmix as mm
from mapmix.cli import fitting, methods
from mapmix.cli.app import app
from mapmix.cli.labels import as_text
from mapmix.cli.methods import mixture_for
from mapmix.cli.options import BY_EM, Method, Model
from mapmix.cli.wording import in_the_commands_terms

TRUTH = np.arange(60) % 2
X = (np.random.default_rng(0).normal(size=(60, 2)) + 12 * TRUTH[:, None] * [1, -1]).round(3)
FRAME = pd.DataFrame({"id": np.arange(60) + 500, "a": X[:, 0], "b": X[:, 1], "site": "north"})
CHEAP = "--model gaussian --covariance EII --clusters 2 --no-report"
QUICK = "--draws 40 --chains 2 --no-report"


@pytest.fixture(autouse=True)
def in_a_folder_with_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("data.csv", index=False)


def run(command, code=0):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.mark.parametrize("options", [QUICK, "--model blocks --clusters 1-3 --no-report"])
def test_fit_then_predict(options):
    frame = FRAME.assign(constant=1.5, cluster="theirs")
    frame.loc[3, ["a", "b", "constant"]] = np.nan
    frame.to_csv("data.csv", index=False, sep=";", decimal=",")
    said = run(f"fit data.csv --out out {options}")
    assert f"2 {'groups' if options == QUICK else 'clusters'} in 59 rows" in said
    assert "Columns used  a, b\n" in said
    assert "id (identifier), site (text)" in said
    assert "constant (constant)" in said
    labels = pd.read_csv("out/labels.csv")
    carried = pd.read_csv("out/labels.csv", decimal=",")[list(FRAME)]
    pd.testing.assert_frame_equal(carried, frame[list(FRAME)])
    assert set(labels.input_cluster) == {"theirs"}
    assert labels.cluster.fillna(-1).tolist() == np.where(frame.a.isna(), -1, TRUTH).tolist()
    np.testing.assert_allclose(labels.filter(regex="^p_").dropna().sum(axis=1), 1, atol=1e-5)

    Path("new.csv").write_text("B,name,a\n-12,far,12\n0,near,0\n,blank,\n-11,half,\n")
    run("predict out new.csv")
    assert pd.read_csv("predictions.csv").cluster.fillna(-1).tolist() == [1, 0, -1, 1]
    Path("new.csv").write_text("a,c\n1,2\n")
    assert "no column 'b'" in run("predict out/fit.nc new.csv", code=2)


def test_predict_codes_categories_as_the_fit_did():
    rng = np.random.default_rng(2)
    cells = np.where(
        TRUTH[:, None], rng.choice(["3", "4+"], (60, 6)), rng.choice(["1", "2"], (60, 6))
    )
    cells[1] = "3"
    frame = pd.DataFrame(cells).add_prefix("v")
    frame.to_csv("data.csv", index=False)
    frame.iloc[[1], ::-1].to_csv("new.csv", index=False)
    run(f"fit data.csv --out out --model categorical {QUICK}")
    labels = pd.read_csv("out/labels.csv").cluster
    assert adjusted_rand_score(labels, TRUTH) == 1
    for name, expected in (("new.csv", labels[[1]]), ("data.csv", labels)):
        run(f"predict out {name}")
        assert pd.read_csv("predictions.csv").cluster.tolist() == expected.tolist()


def test_predict_reads_units_and_codes_as_the_fit_did():
    shares = (X[:, 0] + 30).round(1)
    FRAME.assign(a=[f"{x}%" for x in shares], b=0).to_csv("data.csv", index=False)
    run(f"fit data.csv --out out --missing -999 {CHEAP}")
    pd.DataFrame({"a": [*shares / 100, -999]}).to_excel("new.xlsx", index=False)
    run("predict out new.xlsx")
    expected = [*pd.read_csv("out/labels.csv").cluster, -1]
    assert pd.read_csv("predictions.csv").cluster.fillna(-1).tolist() == expected
    for cell in ("36", "0.36 kg"):
        Path("new.csv").write_text(f"a\n{cell}\n")
        assert "the fitted values were in '%'" in run("predict out new.csv", code=2)


def test_the_report_keeps_text_as_text_and_reproduces_the_fit():
    name, markup = "$\\frac{a$ <b>\x1b[31m 高", "<script>alert(1)</script>"
    frame = FRAME.rename(columns={"a": name, "b": "=b", "site": markup}).assign(note="@SUM(1)")
    frame.to_csv("data.csv", index=False)
    said = run("fit data.csv --out out --draws 40 --seed 7 --exclude note")
    page, written = Path("out/report.html").read_text("utf-8"), Path("out/labels.csv").read_bytes()
    assert "\x1b" not in said
    assert "<script" not in page
    assert html.escape(markup) in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(sources) >= 5
    pictures = [base64.b64decode(s.removeprefix("data:image/svg+xml;base64,")) for s in sources]
    assert name.replace("\x1b", "") in "".join(ElementTree.fromstring(pictures[0]).itertext())
    assert set(pd.read_csv("out/labels.csv").note) == {"'@SUM(1)"}
    assert b",'=b," in written

    command = html.unescape(re.search("<pre>mapmix (.*)</pre>", page)[1])
    run(f"{command} --no-report")
    assert Path("out/labels.csv").read_bytes() == written
    assert not Path("out/report.html").exists()


@pytest.mark.filterwarnings("ignore:The chains disagree")
def test_the_command_gives_the_librarys_answer():
    run(f"fit faithful --out out --seed 3 --prior pitman-yor --estimate vi {QUICK}")
    model = mm.Mixture(partition_prior=mm.PitmanYor())
    direct = mm.cluster(
        mm.datasets.load("faithful"), model, estimate="vi", draws=40, chains=2, seed=3
    )
    assert pd.read_csv("out/labels.csv").cluster.tolist() == direct.labels.tolist()
    np.testing.assert_array_equal(mm.load("out/fit.nc").posterior.labels, direct.posterior.labels)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [Model.NIW, Model.BLOCK_NIW, Model.BERNOULLI, Model.CATEGORICAL, Model.BLOCKS]
)
def test_each_kind_of_model_fits_reports_and_predicts(model):
    rng, high = np.random.default_rng(1), np.tile(TRUTH[:, None], 8) == 1
    cells = {
        "bernoulli": np.where(rng.random(high.shape) < np.where(high, 0.98, 0.02), "Yes", "No"),
        "categorical": np.where(high, rng.choice(["a", "b"], high.shape, p=[0.98, 0.02]), "none"),
    }.get(model, X)
    frame = pd.DataFrame(cells).add_prefix("v").astype(object)
    frame.iloc[5, 1] = None
    frame.to_csv("data.csv")
    run(f"fit data.csv --out out --model {model}")
    run("predict out data.csv --out out")
    for name in ("labels.csv", "predictions.csv"):
        assert adjusted_rand_score(TRUTH, pd.read_csv(f"out/{name}").cluster) > 0.9
    assert "<img" in Path("out/report.html").read_text("utf-8")
    if model not in BY_EM:
        assert "Separable" in run(f"check out/labels.csv --model {model}")


@pytest.mark.parametrize("model", sorted(set(Model) - {*BY_EM, Model.AUTO}))
def test_every_bayesian_model_is_left_to_be_learned(model):
    assert mixture_for(Method(model)).component.left_out


@pytest.mark.slow
def test_certify_says_what_was_proved():
    assert "The MAP is proved" in run(f"fit data.csv --column a --certify 60 {QUICK}")
    assert mm.load("mapmix-results/fit.nc").best.certified
    assert "was not proved" in run(f"fit data.csv --certify 60 {QUICK}")


def test_check_reads_labels_from_a_column_or_a_file():
    Path("rings.csv").write_text("x,kind\n-4,out\n-1,in\n\n0,in\n1,in\n5,out\n7,\n")
    assert "Separable" in run("check rings.csv --labels kind")
    said = run("check rings.csv --labels kind --model normal")
    assert "Not separable" in said
    assert "from line 2, 7" in said
    for header in ("", "group\n"):
        Path("theirs.txt").write_text(header + "even\nodd\n" * 30)
        assert "even and odd: linear" in run("check data.csv --labels theirs.txt")
    assert "60 labels for 6 rows" in run("check rings.csv --labels theirs.txt", code=2)
    FRAME.assign(grade=np.where(TRUTH, "None", "Severe")).to_csv("graded.csv")
    assert "None and Severe" in run("check graded.csv --labels grade")
    Path("theirs.txt").write_text("even\nodd\n" * 29 + "Even\nodd\n")
    assert "slip for 'even'" in run("check data.csv --labels theirs.txt", code=2)
    run(f"fit data.csv --out out {QUICK}")
    assert "Columns used  a, b\n" in run("check out/labels.csv")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit nothing.csv", "no file 'nothing.csv'"),
        ("fit .", "has no Parquet files"),
        ("fit data.csv --exclude sites", "did you mean 'site'"),
        ("fit data.csv --exclude a,b", "is a measurement"),
        ("fit data.csv --column site --model niw", "line 2, column 'site' holds 'north'"),
        ("fit infinite.csv", "line 4, column 'b' holds 'inf'"),
        ("fit data.csv --clusters 2-3", "--clusters must be one number for --model auto"),
        ("fit data.csv --clusters 3 --estimate map", "so --estimate cannot be map"),
        ("fit data.csv --criterion icl", "--criterion is for --model blocks"),
        ("fit data.csv --model blocks --clusters 99", "only 60 rows"),
        ("fit data.csv --model blocks --covariance xyz", "must be among"),
        ("fit data.csv --alpha -1", "--alpha must be positive"),
        ("fit data.csv --model poisson", "--model poisson needs counts"),
        ("fit data.csv --draws 999999999999", "the limit is"),
        ("fit data.csv --encoding klingon", "not klingon text"),
        ("fit data.csv --out data.csv", "not a folder"),
        ("predict data.csv data.csv", "damaged"),
        ("predict nothing.nc data.csv", "No such file"),
        ("check data.csv", "--labels must name"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(command, message):
    Path("infinite.csv").write_text("a,b\n1,2\n\n3,inf\n5,1\n")
    assert message in run(command, code=2)
    assert sorted(os.listdir()) == ["data.csv", "infinite.csv"]


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_nothing_but_an_unedited_result_of_the_same_data_is_replaced_unasked():
    shutil.copy("data.csv", "labels.csv")
    FRAME[1:].to_csv("other.csv", index=False)
    for seed in (1, 2):
        run(f"fit data.csv --out out {CHEAP} --seed {seed}")
    for data in ("data.csv", "other.csv"):
        run(f"predict out {data} --out out")
    shutil.copytree("out", "edited")
    for name in ("labels.csv", "predictions.csv"):
        Path("edited", name).write_text(Path("out", name).read_text().replace("north", "south", 1))
    before = contents()
    for command, message in {
        "fit labels.csv --out . --overwrite": "is the input",
        "predict out data.csv --out ./data.csv --overwrite": "is the input",
        "fit data.csv --out .": "not written by mapmix",
        "fit other.csv --out out": "belongs to a fit of other data",
        "predict out other.csv --out out/labels.csv": "belongs to a fit",
        "fit data.csv --out edited": "has been edited",
        "predict out data.csv --out edited": "has been edited",
    }.items():
        assert message in run(command, code=2)
        assert contents() == before
    run(f"fit other.csv --out edited {CHEAP} --overwrite")
    assert len(pd.read_csv("edited/labels.csv")) == 59


def test_an_edit_made_during_the_run_is_kept(monkeypatch):
    def fit_while_editing(*arguments):
        Path("out/labels.csv").write_text("my notes")
        return methods.fit_table(*arguments)

    run(f"fit data.csv --out out {CHEAP}")
    monkeypatch.setattr(fitting, "fit_table", fit_while_editing)
    assert "kept as" in run(f"fit data.csv --out out {CHEAP}")
    assert Path("out/labels-kept-1.csv").read_text() == "my notes"
    assert len(pd.read_csv("out/labels.csv")) == 60


def test_cells_come_back_as_written_from_standard_input():
    cells = ["-1%", "+44 20 7946 0000", "-2 °C", "1152921504606846983", " 007", "a \r\n b", "-"]
    frame = FRAME.assign(a=[f"{x:.4f}" for x in X[:, 0]], site=np.resize(cells, 60)).astype(str)
    arguments = f"fit - --out out --exclude site {CHEAP}".split()
    assert (
        CliRunner().invoke(app, arguments, input=frame.to_csv(index=False).encode()).exit_code == 0
    )
    pd.testing.assert_frame_equal(pd.read_csv("out/labels.csv", dtype=str)[list(frame)], frame)


@pytest.mark.parametrize("cell", ["=A1", "+1+1", "-2+3", "@SUM(1)", "-cmd|' /C x'!A0", " =1"])
def test_a_formula_is_guarded(cell):
    assert as_text(cell) == f"'{cell}"
    assert as_text(f"a;{cell}") == f"a;'{cell}"


@pytest.mark.parametrize(
    ("python", "command"),
    [
        ("n_components=5 exceeds the 3 rows", "--clusters 5 exceeds the 3 rows"),
        ("X has 30 rows. mm.find_map needs no proof.", "the table has 30 rows."),
        ("column 'X has' is empty; name its levels in levels=", "column 'X has' is empty"),
        (
            "line 2 holds 'a; mm.b': not a number. Mend it",
            "line 2 holds 'a; mm.b': not a number. Mend it",
        ),
    ],
)
def test_messages_name_only_the_commands_options(python, command):
    assert in_the_commands_terms(python) == command


def test_one_limit_on_columns_holds_for_python_and_the_command():
    wide = pd.DataFrame(np.resize(X, (3, 1001))).add_prefix("v")
    wide.to_csv("wide.csv", index=False)
    assert "the limit is 1,000" in run("fit wide.csv --model niw", code=2)
    for function in (mm.cluster, mm.sample, mm.find_map):
        with pytest.raises(ValueError, match="the limit is 1,000"):
            function(wide, mm.NormalInverseWishart())
    with pytest.raises(ValueError, match="the limit is 1,000"):
        mm.fit_block_mixture(wide, covariance="VVV")


def test_another_librarys_notice_is_not_shown(monkeypatch):
    def fit_with_a_notice(*arguments):
        warnings.warn("\nA major refactor is coming", FutureWarning, stacklevel=1)
        return methods.fit_table(*arguments)

    monkeypatch.setattr(fitting, "fit_table", fit_with_a_notice)
    assert "refactor" not in run(f"fit data.csv {CHEAP}")


def test_help_and_import_load_nothing_heavy():
    code = "import sys, mapmix.cli.app; print({'numba', 'pandas', 'numpy'} & set(sys.modules))"
    assert python("-c", code).stdout == "set()\n"
    assert "--exclude" in re.sub(r"\x1b\[.*?m", "", run("fit --help"))


def python(*arguments, root=Path(mm.__file__).parents[1], **variables):
    environment = os.environ | {"PYTHONPATH": str(root)} | variables
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


@pytest.mark.slow
def test_a_first_run_from_a_read_only_install(tmp_path):
    """Also lists the install's files, since permissions do not bind the superuser."""
    install = tmp_path / "install"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(mm.__file__).parent, install / "mapmix", ignore=ignored)
    files = sorted(install.rglob("*"))
    for path in files:
        path.chmod(0o555)
    command = "-B", "-X", "importtime", "-m", "mapmix", "fit", "data.csv", *QUICK.split()
    cache = {"root": install, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    first, second = python(*command, **cache), python(*command, **cache)
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
    assert "sklearn" not in second.stderr
    assert first.stdout == second.stdout
    assert sorted(install.rglob("*")) == files
    for path in files:
        path.chmod(0o755)


@pytest.mark.parametrize("options", [QUICK, "--model blocks --no-report"])
def test_a_histogram_is_read_with_its_counts(options):
    counts = np.bincount(np.random.default_rng(0).normal([9, 23] * 200, 2).round().astype(int))
    pd.DataFrame({"size": np.arange(len(counts)), "n": counts}).to_csv("sizes.csv", index=False)
    said = run(f"fit sizes.csv --counts n --out out {options}")
    assert "n (counts)" in said
    assert pd.read_csv("out/labels.csv").cluster[counts > 0].nunique() == 2


def test_a_serial_number_is_no_bin_of_a_histogram():
    FRAME.assign(number=range(60), n=1 + np.arange(60) % 3).to_csv("n.csv", index=False)
    assert "number (identifier)" in run(f"fit n.csv --counts n --out out {QUICK}")


def test_survey_weights_are_no_measurement_and_a_bad_one_is_located():
    frame = FRAME.assign(w=np.linspace(500, 5000, 60))
    frame.to_csv("data.csv", index=False)
    assert "w (weights)" in run(f"fit data.csv --weights w --out out {QUICK}")
    assert adjusted_rand_score(TRUTH, pd.read_csv("out/labels.csv").cluster) == 1
    frame.assign(w=frame.w.mask(frame.index == 3, -1)).to_csv("data.csv", index=False)
    assert "line 5" in run(f"fit data.csv --weights w --out other {QUICK}", code=2)


def test_visits_that_repeat_a_patients_numbers_are_kept_together():
    rng = np.random.default_rng(0)
    patients = FRAME[["id", "a", "b"]].assign(truth=TRUTH)
    visits = patients.loc[patients.index.repeat(6)].assign(pulse=rng.normal(70, 8, 360).round(1))
    visits.drop(columns="truth").to_csv("data.csv", index=False)
    assert "kept together as one subject" in " ".join(run(f"fit data.csv --out a {QUICK}").split())
    assert adjusted_rand_score(visits.truth, pd.read_csv("a/labels.csv").cluster) == 1
    assert "subject" not in run(f"fit data.csv --out b --exclude id {QUICK}")
