"""A folder of Parquet files is one table, which gets the answer of the same rows in one file."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

import mapmix as mm
from mapmix.cli import folder_input
from mapmix.cli.app import app
from mapmix.many_rows import sampled

pytest.importorskip("distributed")
TRUTH = np.arange(240) % 2
X = (np.random.default_rng(0).normal(size=(240, 2)) + 12 * TRUTH[:, None] * [1, -1]).round(3)
FRAME = pd.DataFrame({"n": np.arange(240) + 500, "a": X[:, 0], "b": X[:, 1]})
CHEAP = "--model gaussian --covariance EII --clusters 2 --no-report"


@pytest.fixture(autouse=True)
def with_a_small_sample(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(folder_input, "_SAMPLE_ROWS", 60)


def run(command, code=0):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def write(frame=FRAME, folder="data"):
    Path(folder).mkdir()
    for part in range(12):
        frame[20 * part : 20 * part + 20].to_parquet(
            f"{folder}/part-{part}.parquet", row_group_size=8
        )


def labels():
    return pd.read_parquet("mapmix-results/labels.parquet")


@pytest.mark.slow
def test_fit_then_predict_with_mixed_columns():
    frame = FRAME.assign(region=np.repeat(["north", "south", None], 80), cluster="theirs")
    frame = frame.assign(b=frame.b.mask(frame.n % 9 == 0), code=[f"{n:05}" for n in frame.n])
    write(frame)
    said = run("fit data --draws 30 --chains 2 --no-report")
    assert "2 groups in 240 rows" in said
    assert "n (identifier)" in said
    found = labels()
    assert adjusted_rand_score(found.cluster, TRUTH) == 1
    assert found.code.tolist() == frame.code.tolist()
    assert set(found.input_cluster) == {"theirs"}
    assert mm.load("mapmix-results/fit.nc").kinds["region"] == "yes/no"

    write(frame.assign(region=frame.region.mask(frame.n % 50 == 0, "east")), "new")
    assert "'east'. Those cells (5)" in run("predict mapmix-results new")
    assert pd.read_parquet("predictions.parquet").cluster.tolist() == found.cluster.tolist()
    assert "--out new.parquet" in run("predict mapmix-results new --out new.csv", 2)


def test_untidy_parts_give_the_answer_of_one_file():
    frame = FRAME.assign(a=[f"{x:.3f}%".replace(".", ",") for x in FRAME.a], b=FRAME.b.round())
    frame.loc[[3, 200], "b"] = -999
    write(frame)
    frame[20:40].astype({"b": "int16"})[["b", "a", "n"]].to_parquet(
        "data/part-1.parquet", index=True
    )
    frame[:0].to_parquet("data/part-99.parquet")
    Path("data/part-5.parquet").rename("data/part-5")
    for stray in ("_SUCCESS", ".part-0.parquet.crc", "README.txt"):
        Path("data", stray).write_text("no table")
    frame.to_parquet("one.parquet")
    run(f"fit one.parquet {CHEAP} --missing -999 --out one")
    assert "not Parquet files: README.txt." in run(f"fit data {CHEAP} --missing -999")
    one, many = mm.load("one/fit.nc"), mm.load("mapmix-results/fit.nc")
    np.testing.assert_allclose(many.means, one.means)
    assert labels().cluster.tolist() == one.labels.tolist()


def test_a_link_adds_no_rows():
    Path("data").mkdir()
    write(folder="data/day=2")
    Path("data/current").symlink_to("day=2")
    Path("data/day=2/again").symlink_to("..")
    said = run(f"fit data {CHEAP} --exclude day")
    assert "2 clusters in 240 rows" in said
    assert "link to files that are read: current/part-0.parquet" in " ".join(said.split())
    assert set(labels().day) == {"2"}


def test_columns_with_no_name_and_levels_of_an_index():
    frame = FRAME.rename(columns={"b": ""}).set_index([TRUTH * 7, np.arange(240) ** 2 % 101])
    write(frame)
    frame.to_parquet("one.parquet")
    for data in ("data", "one.parquet"):
        run(f"fit {data} {CHEAP} --overwrite")
        assert mm.load("mapmix-results/fit.nc").columns == ("a", "x2")


def test_a_column_with_no_values_in_one_file_takes_the_others_type():
    write(frame := FRAME.assign(note="x", key=2**60 + 3 * FRAME.n))
    frame[:20].assign(note=np.nan, key=np.nan).to_parquet("data/part-0.parquet")
    run(f"fit data {CHEAP}")
    found = pd.read_parquet("mapmix-results/labels.parquet", dtype_backend="pyarrow")
    assert found.note.isna().sum() == 20
    assert found.key[20:].tolist() == frame.key[20:].tolist()
    frame[:20].assign(key=0.5).to_parquet("data/part-0.parquet")
    assert "column 'key' is int64 in" in run(f"fit data {CHEAP} --overwrite", 2)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--subset all", "for a single file"),
        ("--subset 50", "1000 or more"),
        ("--subset 2000 --known n", "leave out --subset"),
        ("--subset 2000 --model gaussian", "for the Bayesian models"),
    ],
)
def test_a_subset_that_cannot_be_had_is_refused(options, cause):
    write()
    assert cause in run(f"fit data {options}", 2)


def test_hive_folders_give_columns():
    FRAME.assign(site=np.tile(["007", "a b/c", None], 80)).to_parquet(
        "data", partition_cols=["site"]
    )
    assert "n (identifier)" in run(f"fit data {CHEAP} --exclude site")
    assert labels().sort_values("n").site.fillna("").tolist()[:3] == ["007", "a b/c", ""]


@pytest.mark.parametrize(
    ("part", "cause"),
    [
        (FRAME.rename(columns={"b": "c"}), "part-7.parquet are not parts of one table: only one"),
        (FRAME.astype({"b": str}), "their types differ"),
        (FRAME.assign(b=FRAME.b.mask(FRAME.n == 503, np.inf)), "part-7.parquet, row 4, column 'b'"),
        (b"PAR1 cut short", "part-7.parquet is not a readable Parquet file"),
    ],
)
def test_a_bad_part_is_named(part, cause):
    write()
    path = Path("data/part-7.parquet")
    path.write_bytes(part) if isinstance(part, bytes) else part.to_parquet(path)
    assert cause in run(f"fit data {CHEAP}", 2)
    assert [each.name for each in Path().iterdir()] == ["data"]


def test_a_folder_with_no_table_is_refused():
    Path("data").mkdir()
    assert "has no Parquet files" in run("fit data", 2)
    FRAME[:0].to_parquet("data/part.parquet")
    assert "has no rows" in run("fit data", 2)
    Path("data/_delta_log").mkdir()
    assert "Delta table" in run("fit data", 2)


def test_results_inside_the_folder_are_no_data_and_edits_are_kept():
    write()
    for _ in range(2):
        assert "2 clusters in 240 rows" in run(f"fit data {CHEAP} --out data/results")
    Path("data/results/labels.parquet/notes.txt").write_text("mine")
    assert "has been edited" in run(f"fit data {CHEAP} --out data/results", 2)
    again = f"fit data/results/labels.parquet {CHEAP} --out data/results --overwrite"
    assert "is the input" in run(again, 2)


@pytest.mark.slow
def test_a_long_file_is_labelled_from_a_subset(monkeypatch):
    monkeypatch.setattr(sampled, "MOST_ROWS", 2000)
    monkeypatch.setattr(sampled, "SUBSET_ROWS", 1000)
    truth = np.arange(3000) % 2
    frame = pd.DataFrame(np.random.default_rng(1).normal(12 * truth, size=(2, 3000)).T)
    frame.set_axis(["a", "b"], axis=1).assign(label=truth).to_csv("data.csv", index=False)
    assert "2 groups in 3,000 rows" in run("fit data.csv --draws 30 --chains 2")
    assert adjusted_rand_score(pd.read_csv("mapmix-results/labels.csv").cluster, truth) == 1
    run("fit data.csv --draws 10 --chains 1 --no-report --subset 2000")
    assert 1900 < len(mm.load("mapmix-results/fit.nc").subset.positions) < 2100
    run("fit data.csv --draws 10 --chains 1 --no-report --subset all")
    assert "map_cluster" in pd.read_csv("mapmix-results/labels.csv")


@pytest.mark.parametrize("role", ["", "--known side"])
def test_levels_that_differ_only_in_spelling_are_noted(role):
    sides = np.where(TRUTH, "left", "right")
    FRAME.assign(side=["RIGHT.", *sides[1:]]).to_csv("data.csv", index=False)
    said = run(f"fit data.csv --draws 5 --chains 1 --no-report {role}")
    assert "'side' has both 'RIGHT.' and 'right'" in said


def test_rows_of_totals_keep_their_places_with_no_cluster():
    totals = pd.DataFrame([{"a": FRAME.a[:100].sum(), "b": FRAME.b[:100].sum()}])
    frame = pd.concat([FRAME[["a", "b"]][:100], totals, FRAME[["a", "b"]][100:]]).round(3)
    frame.to_csv("data.csv", index=False)
    run(f"fit data.csv {CHEAP}")
    found = pd.read_csv("mapmix-results/labels.csv")
    assert found.a.tolist() == frame.a.tolist()
    assert np.flatnonzero(found.cluster.isna()).tolist() == [100]
