"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mapmix as mm
from mapmix.tables import sources

CLEAN = pd.DataFrame(
    {
        "length": [3.6, 1.85, -3.333, 2.283, 4.5, 2.9, 4.7, 0.25],
        "mass": [3750.0, 950, 12250, np.nan, 3450, 3650, 3625, 4675],
        "site": ["Åre", "a, b", "c;d", "e", "f", "g", "h", "i"],
    }
)
TEXT = CLEAN.to_csv(index=False, float_format="%g", lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)
SAME = {
    "tabs": CLEAN.to_csv(index=False, sep="\t"),
    "semicolons and decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "spaces": CLEAN.to_csv(index=False, sep=" ", na_rep="NA"),
    "byte-order mark and CRLF": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "sep line": "sep=|\n" + CLEAN.to_csv(index=False, sep="|"),
    "title": "Survey of 2024,,\nVersion,2,\n,,\n" + TEXT,
    "comment": "# made by, say, a script\n" + TEXT,
    "units row": f"{HEADER}\n(cm),g,\n{BODY}",
    "two header rows": "Size,,Place\n" + TEXT,
    "total and footnote": TEXT + "16.75,32350,Total\n\nSource: our own survey\n",
    "blank lines": TEXT.replace("\n", "\n\n  \n"),
    "trailing commas": TEXT.replace("\n", ",\n"),
    "pandas row names": CLEAN.to_csv(),
    "R row names": CLEAN.to_csv(index_label=False),
    "grouped digits": TEXT.replace("12250", '"12,250"'),
    "units in cells": re.sub(r",(\d+),", r",\1 g,", TEXT),
    "typeset minus": TEXT.replace("-", "\N{MINUS SIGN}"),
    **{f"missing as {na}": CLEAN.to_csv(index=False, na_rep=na) for na in ("NA", "#N/A", "?", ".")},
}


def assert_clean(frame):
    pd.testing.assert_frame_equal(frame.select_dtypes("number"), CLEAN[["length", "mass"]])
    assert list(frame["site"]) == list(CLEAN["site"])


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_clean_table(read, form):
    assert_clean(read(SAME[form]))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_windows_encodings(read, encoding):
    assert_clean(read(TEXT.encode(encoding)))
    assert_clean(read(TEXT.encode(encoding), encoding=encoding))


@pytest.mark.parametrize("name", ["µ", "é", "°C", "naïve", "Ø€", "温度", "вес", "😀", "Ã", "½±²"])
def test_utf_8_is_never_mistaken_for_a_code_page(read, name):
    assert list(read(f"{name},b\n1.5,2.5\n3.5,0.5\n".encode()).columns) == [name, "b"]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [("Größe", "cp1252"), ("Piešťany", "cp1250"), ("Łódź", "cp1250"), ("вес", "windows-1251"),
     ("いいえ", "cp932"), ("温度", "gbk")],
)  # fmt: skip
def test_a_code_page_is_never_guessed(read, word, encoding):
    saved = f"name,b\n{word},2.5\nx,0.5\n".encode(encoding)
    assert read(saved, encoding=encoding)["name"][0] == word
    for wrong in (None, "utf-8"):
        with pytest.raises(ValueError, match="--encoding"):
            read(saved, encoding=wrong)


def test_workbooks_and_parquet(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"About": ["a survey"]}).to_excel(book, sheet_name="Cover", index=False)
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    CLEAN.set_index("site").to_parquet(tmp_path / "t.parquet")
    assert_clean(mm.read_table(tmp_path / "t.xlsx"))
    assert_clean(mm.read_table(tmp_path / "t.parquet"))
    with pytest.raises(ValueError, match="'Cover', 'Data'"):
        mm.read_table(tmp_path / "t.xlsx", sheet="Other")
    for name in ("t.xlsx", "t.parquet"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:500])
        with pytest.raises(ValueError, match="not a readable"):
            mm.read_table(tmp_path / name)


def test_text_in_a_workbook_can_be_ambiguous(tmp_path):
    pd.DataFrame({"a": [1.125, 2.0], "b": ["3.750", "950"]}).to_excel(tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match=r"row 2, column 'b' .* --decimal"):
        mm.read_table(tmp_path / "t.xlsx")
    assert mm.read_table(tmp_path / "t.xlsx", text=["b"])["a"].tolist() == [1.125, 2]
    assert mm.read_table(tmp_path / "t.xlsx", decimal=",").iloc[0, 1:].tolist() == [1.125, 3750]


def test_no_row_is_lost_without_a_header_or_to_a_numbered_one(read):
    numbers = np.random.default_rng(0).normal(size=(12, 3)).round(4)
    for options in ({"header": False, "index": False}, {"index": False}, {}):
        frame = read(pd.DataFrame(numbers).to_csv(**options))
        np.testing.assert_array_equal(frame.select_dtypes("number"), numbers)
    assert len(read("0,1\n1,0\n1,1\n0,0\n1,0\n0,1\n1,1\n")) == 7
    assert len(read("NA,NA\n1.5,2\n3,4\n")) == 3


def test_one_column_with_decimal_commas(read):
    assert read("acidity\n2,93\n3\n3,7\n4,25\n")["acidity"].tolist() == [2.93, 3, 3.7, 4.25]


def test_a_row_of_empty_cells_stays(read):
    assert read("a,b\n1,2\n,\n3,4\n").isna().all(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1,2\n\n3,oops\n5,6\n", "line 4, column 'b' holds 'oops'"),
        ("a,b\n1,oops\n3,4\n5,6\n", "line 2, column 'b' holds 'oops'"),
        ("a\n#DIV/0!\n3\n5\n", "line 2, column 'a'"),
        ("a,b\n1,2\n3,4,5\n6,7\n8,9\n", "line 3 has 3"),
        ("a,b,c\n1,2,3\n3,4\n6,7,8\n8,9,1\n", "line 3 has 2"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3 .* quote"),
        ("a\tb\n1,250\t3\n950\t4\n", "line 2, column 'a' .* --decimal"),
        ("a;b\n1.250;3\n950;4\n", "--decimal"),
        ("a,b\n1 kg,1\n2 kg,2\n300 g,3\n", "line 4, column 'a'"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_options_settle_what_is_ambiguous(read):
    content = "a\tb\n1,250\t3\n950\t4\n"
    assert read(content, decimal=",")["a"].tolist() == [1.25, 950]
    assert read(content, decimal=".")["a"].tolist() == [1250, 950]
    assert read(content, text=["a"])["a"].tolist() == ["1,250", "950"]
    assert list(read("7,3\n1,2\n5,6\n", header=1)) == ["7", "3"]


def test_identifiers_are_not_measurements(read):
    rng = np.random.default_rng(1)
    counts = rng.integers(1, 900, 20)
    frame = pd.DataFrame(
        {
            "position": rng.permutation(20) + 100,
            "PatientID": counts,
            "area": [f"{count:04d}" for count in counts],
            "label": counts % 3,
            "visit date": 45_000 + counts,
            "lipid": counts,
            "visit number": counts % 4,
        }
    )
    found = read(frame.to_csv(index=False))
    assert list(found.select_dtypes("number")) == ["lipid", "visit number"]
    assert found["area"].tolist() == frame["area"].tolist()


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sources, "MOST_BYTES", 20)
    with pytest.raises(ValueError, match="the limit is 20"):
        read(TEXT)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text('01a#.,;\t" \n\n-', max_size=30))
def test_any_text_is_read_or_refused(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(content)
    try:
        outcome = len(mm.read_table(path)) > 0
    except ValueError as error:
        outcome = any(word in str(error) for word in ("line", "empty", "no rows"))
    assert outcome
