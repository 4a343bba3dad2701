"""Files that could be taken for another table are read rightly, or refused with the way out."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import mapmix as mm
from mapmix.tables.reading import read_sheet

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "site": [f"s{i}" for i in range(40)],
        "a": RNG.normal(5, 1, 40).round(2),
        "b": RNG.normal(60, 9, 40).round(1),
        "c": RNG.integers(500, 2000, 40).astype(float),
    }
)
NUMBERS = TABLE[["a", "b", "c"]]
HEADER, *LINES = TABLE.to_csv(index=False, float_format="%g").splitlines()


def text(*lines):
    return "\n".join(lines) + "\n"


def assert_numbers(frame, expected=NUMBERS):
    np.testing.assert_array_equal(frame.select_dtypes("number"), expected)


def line_of(label, values):
    return ",".join([label, *(f"{x:.2f}" for x in values)])


@pytest.mark.parametrize(
    ("delimiter", "grouping", "decimal"),
    [("\t", ".", ","), (";", ",", "."), (",", ".", ","), ("|", ",", ".")],
)
def test_thousands_are_never_read_as_decimals(read, delimiter, grouping, decimal):
    grouped = [f"{x:,.0f}".replace(",", grouping) for x in TABLE.c]
    content = pd.DataFrame({"age": 30, "c": grouped}).to_csv(index=False, sep=delimiter)
    with pytest.raises(ValueError, match=r"line \d+, column 'c' .* --decimal"):
        read(content)
    assert read(content, decimal=decimal).c.tolist() == TABLE.c.tolist()


@pytest.mark.parametrize("unit", ["K", "%", " kg", "€"])
@pytest.mark.parametrize("n_with_unit", [1, 20, 39])
def test_a_unit_on_some_cells_is_refused(read, unit, n_with_unit):
    cells = [f"{x}{unit * (i < n_with_unit)}" for i, x in enumerate(TABLE.b)]
    with pytest.raises(ValueError, match=r"line \d+, column 'b' .* unit"):
        read(TABLE.assign(b=cells).to_csv(index=False))


def test_percentages_money_and_ranks(read):
    frame = read('p,m,r\n36.0%,"R$ 1,200.50",1st\n0,R$ 3,2nd\n1.5%,R$ 4.25,3rd\n')
    assert_numbers(frame, [[0.36, 1200.5], [0, 3], [0.015, 4.25]])
    assert_numbers(read("a,b\n1.5,Main St 30566123\n2.5,High St 58100456\n"), [[1.5], [2.5]])


@pytest.mark.parametrize(
    "above",
    [
        ["country,1990,2005,2050"],
        ["gene,0h,2h,24h"],
        ["id,1,2,3"],
        ["site,Turbidity,N,P", ",NTU,ppm,ppb"],
    ],
)
def test_a_header_is_unlike_the_rows_under_it(read, above):
    shifted = TABLE.assign(c=TABLE.c + 5000)
    frame = read(text(*above) + shifted.to_csv(index=False, header=False))
    assert list(frame) == above[0].split(",")
    assert_numbers(frame, shifted[["a", "b", "c"]])


@pytest.mark.parametrize(
    "first", ["s,3.06,<0.5,900", "s,ND,ND,ND", "nm,400.5,401.0,401.5", "s,#DIV/0!,50,900"]
)
def test_a_first_line_in_doubt_is_refused(read, first):
    with pytest.raises(ValueError, match=r"line 1 .* --header 1 .* --header 0"):
        read(text(first, *LINES))
    assert_numbers(read(text(first, *LINES), header=1))


def test_a_spoilt_first_row_is_not_lost(read):
    content = text(HEADER, "s,ND,ND,ND", *LINES)
    with pytest.raises(ValueError, match=r"line 2, column 'a' holds 'ND'.* --missing"):
        read(content)
    assert_numbers(read(content, missing="ND"), [[np.nan] * 3, *NUMBERS.to_numpy()])
    assert_numbers(read(content, skip=2))


@pytest.mark.parametrize(
    "lines",
    [
        [*LINES, line_of("", NUMBERS.sum())],
        [*LINES, line_of("Moyenne", NUMBERS.mean()), line_of("Écart", NUMBERS.std())],
        [*LINES, line_of("Min", NUMBERS.min()), line_of("Median", NUMBERS.median())],
        [*LINES, ",,,", f"All,,,{NUMBERS.c.sum():g}", "", "Source: our own survey,,,"],
        [line_of("World", NUMBERS.sum()), *LINES],
        [
            *[*LINES[:15], line_of("East", NUMBERS[:15].sum())],
            *[*LINES[15:], line_of("West", NUMBERS[15:].sum()), line_of("", NUMBERS.sum())],
        ],
    ],
)
def test_summary_rows_are_passed_over(read, lines):
    frame = read(text(HEADER, *lines))
    assert_numbers(frame.dropna())
    assert "totals" in frame.attrs["notes"][0]


def test_ordinary_rows_are_never_taken_for_summaries_or_names(read):
    rng = np.random.default_rng(1)
    for _ in range(200):
        shape = rng.integers(4, 30), rng.integers(1, 6)
        values = rng.poisson(rng.choice([0.3, 3, 40]), shape) * rng.choice([1, 0.5])
        frame = pd.DataFrame(values).add_prefix("v").assign(name="Max")
        assert len(read(frame.to_csv(index=False), missing="blank")) == shape[0]


def test_years_over_whole_numbers_of_their_own_size_are_in_doubt(read):
    rows = [f"s{i},{100 + 97 * i},{4000 - 83 * i}" for i in range(40)]
    with pytest.raises(ValueError, match="--header 1"):
        read(text("country,1990,2000", *rows))
    assert len(read(text(*(f"s{i},{1950 + i % 9},{1990 + i % 7}" for i in range(40))))) == 40


def test_names_over_cells_split_at_their_decimal_commas_are_no_title(read):
    rows = [f"{a:.2f},{b:.1f}".replace(".", ",") for a, b in NUMBERS[["a", "b"]].to_numpy()]
    with pytest.raises(ValueError, match="line 2 has 4 cell"):
        read(text("a,b", *rows))


@pytest.mark.parametrize(
    ("column", "code"),
    [("b", -999), ("a", 99), ("c", -1), ("b", 999.9), ("b", -32768), ("c", 65535), ("a", -666)],
)
def test_a_code_for_missing_values_is_refused_until_it_is_named(read, column, code):
    coded, blank = TABLE.copy(), NUMBERS.copy()
    coded.loc[[3, 9], column], blank.loc[[3, 9], column] = code, np.nan
    content = coded.to_csv(index=False)
    with pytest.raises(ValueError, match=rf"line 5, column '{column}' .* --missing {code}"):
        read(content)
    assert_numbers(read(content, missing=[code]), blank)
    assert_numbers(read(content, missing="blank"), coded[["a", "b", "c"]])


def test_piles_and_lone_outliers_are_numbers(read):
    frame = NUMBERS.assign(b=NUMBERS.b * (np.arange(40) % 2), d=np.arange(40) % 20 - 1.0)
    frame.loc[7, "a"] = 999
    assert_numbers(read(frame.to_csv(index=False)), frame)


def test_codes_are_known_by_their_values(read):
    frame = NUMBERS.assign(
        area=RNG.choice([60614, 30301, 94110, 10001], 40),
        mouse=np.repeat(np.sort(RNG.choice(400, 10, replace=False)), 4),
        account=10**18 + RNG.integers(0, 10**9, 40),
        dose=RNG.choice([1000.0, 2500, 5000], 40),
        year=RNG.choice([2007.0, 2008, 2009], 40),
    )
    assert list(read(frame.to_csv(index=False)).select_dtypes("number")) == [*"abc", "dose", "year"]


def test_na_among_abbreviations_needs_settling(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("region,pet\nEU,dog\nNA,None\nAPAC,NA\n")
    assert read_sheet(path).columns["pet"].words() == ["dog", "None", None]
    with pytest.raises(ValueError, match=r"line 3, column 'region' .* --missing NA"):
        read_sheet(path).columns["region"].words()
    assert read_sheet(path, missing=["NA"]).columns["region"].words() == ["EU", None, "APAC"]
    assert read_sheet(path, missing=["blank"]).columns["region"].words() == ["EU", "NA", "APAC"]


def test_a_blank_line_in_a_lone_column_is_a_row(read):
    assert_numbers(read("x\r\n1.5\r\n\r\n2\r\n3\r\n\r\n"), [[1.5], [np.nan], [2], [3]])
    assert_numbers(read("x\n\n1.5\n\n2\n\n3\n\n"), [[1.5], [2], [3]])


def test_hidden_sheets_and_formulas_with_no_value(tmp_path):
    book = openpyxl.Workbook()
    for sheet, scale in ((book.active, 2), (book.create_sheet("data"), 1)):
        for row in [list(NUMBERS), *(NUMBERS * scale).to_numpy().tolist()]:
            sheet.append(row)
    book.active.sheet_state, book.active = "hidden", 1
    book.save(path := tmp_path / "t.xlsx")
    assert_numbers(mm.read_table(path))
    for row in range(2, 42):
        book["data"][f"C{row}"] = f"=A{row}*B{row}"
    book.save(path)
    with pytest.raises(ValueError, match=r"row 2, column 'c' .* no stored value"):
        mm.read_table(path)
    assert_numbers(mm.read_table(path, text="c"), NUMBERS[["a", "b"]])


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files(read, suffix, module):
    packed = module.compress(text(HEADER, *LINES).encode())
    assert_numbers(read(packed, f"t.csv.{suffix}"))
    for damaged in (packed[:-20], b"a,b\n1,2\n"):
        with pytest.raises(ValueError, match="cannot be unpacked"):
            read(damaged, f"t.csv.{suffix}")


def test_an_archive_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.parquet", TABLE.to_parquet())
        archive.writestr("__MACOSX/._t.parquet", "")
    assert_numbers(mm.read_table(path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.csv", "a\n1\n")
    with pytest.raises(ValueError, match="must hold one file"):
        mm.read_table(path)


def test_rows_that_only_resemble_notes_or_means_are_kept(read):
    assert len(read("answer\nyes\nno\nyes\nnot at all sure\n")) == 4
    ratings = np.vstack([np.random.default_rng(2).choice([1, 1, 3, 5, 5], (300, 40)), [3] * 40])
    assert_numbers(read(pd.DataFrame(ratings).add_prefix("q").to_csv(index=False)), ratings)
    with pytest.raises(ValueError, match="line 2, column 'a'"):
        read(text(",a,b,c", "s,ND,BDL,lost", *LINES))


@pytest.mark.parametrize("label", [None, False])
def test_a_header_over_row_names_and_words(read, label):
    words = pd.DataFrame({"pet": ["cat", "dog"] * 4, "owns": ["yes", "no"] * 4})
    pd.testing.assert_frame_equal(read(words.to_csv(index_label=label))[list(words)], words)


def test_a_row_that_happens_to_be_the_mean_does_not_end_the_table(read):
    values = [*(100 * TABLE.c + TABLE.b), round((100 * TABLE.c + TABLE.b).mean(), 1), 9e4, 12e4]
    assert read(text("x", *map(str, values))).x.tolist() == values
