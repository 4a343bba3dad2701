"""Every kind of frame reads alike, and new rows line up with a fit by name."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import mapmix as mm
from mapmix.data.intervals import recording_step
from mapmix.data.prepared import prepare_table
from mapmix.data.reading import as_table

LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table]
COLUMNS = {"name": [1.0, 2, 4, 9], "columns": [3, None, 5, 1], "values": [True, False, True, True]}
VALUES = np.array([[1, 3, 1], [2, np.nan, 0], [4, 5, 1], [9, 1, 1]])


def data_array(_):
    return xr.DataArray(VALUES, {"quantity": list(COLUMNS)}, ("row", "quantity"), name="survey")


@pytest.mark.parametrize("library", [*LIBRARIES, data_array])
def test_frames_read_alike_whatever_their_columns_are_called(library):
    table = as_table(library(COLUMNS), allow_missing=True)
    assert table.columns == tuple(COLUMNS)
    np.testing.assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize(
    ("X", "names"),
    [
        (xr.DataArray(VALUES, name="survey"), ("x0", "x1", "x2")),
        (xr.DataArray([1.0, 2], name="depth"), ("depth",)),
        (pl.Series("depth", [1.0, 2]), ("depth",)),
        (pd.Series([1.0, 2]), ("x0",)),
    ],
)
def test_a_name_belongs_to_a_column_only_if_there_is_one(X, names):
    assert as_table(X, allow_missing=True).columns == names


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("others", [{}, {"x": [1.0, 2.0]}])
@pytest.mark.parametrize(
    "cell", [datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3), datetime.timedelta(4)]
)
def test_dates_are_not_numbers(library, others, cell):
    with pytest.raises(ValueError, match="row 0, column 'when' holds"):
        as_table(library(others | {"when": [cell, cell]}))


def untidy(seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(30, 3)), columns=["a", "b", "c"])
    frame.insert(1, "site", 7.0)
    frame["total"] = frame.a + frame.b
    frame.iloc[4] = np.nan
    return frame


def test_a_prepared_table_knows_what_it_left_out():
    table = prepare_table(untidy(), weights=np.arange(30.0)).constrained(
        together=np.arange(30) // 2
    )
    assert (table.columns, table.positions) == (("a", "b", "c"), (0, 2, 3))
    assert np.flatnonzero(table.empty).tolist() == [4]
    assert np.flatnonzero(~table.used).tolist() == [0, 4]
    assert table.weights[:4].tolist() == [1, 2, 3, 5]
    assert table.ids[:4].tolist() == [0, 1, 1, 2]
    np.testing.assert_array_equal(
        table.to_all_rows(table.values)[1:], untidy()[["a", "b", "c"]][1:]
    )
    assert prepare_table(table, mm.Normal()) is table
    with pytest.raises(ValueError, match="known must have one entry a row"):
        prepare_table(untidy()).constrained(known=[0, 1])


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.permutations(range(7)), st.sets(st.sampled_from(["site", "total", "note", "day"])))
def test_matching_ignores_order_and_columns_that_are_not_needed(order, dropped):
    new = untidy(1).assign(note="text", day=pd.Timestamp("2020-01-02"))
    found = prepare_table(untidy()).match(new.iloc[:, order].drop(columns=list(dropped)))
    np.testing.assert_array_equal(found.values, new[["a", "b", "c"]])


def test_only_unnamed_columns_go_by_position():
    table, new = prepare_table(untidy()), untidy(1)
    kept = new[["a", "b", "c"]].to_numpy()
    for found in (table.match(new.to_numpy()), table.match(kept)):
        np.testing.assert_array_equal(found.values, kept)
    np.testing.assert_array_equal(prepare_table(untidy().to_numpy()).match(new).values, kept)
    for wrong, message in [
        (new.rename(columns={"b": "B"}), r"lacks the columns \['b'\]"),
        (pd.DataFrame(new.to_numpy()), "lacks the columns"),
        (new[["a", "b", "c", "a"]], "more than one column is named 'a'"),
        (kept[:, :2], "X has 2 column"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.match(wrong)


def test_new_rows_take_the_fits_levels_and_a_named_number_is_never_a_position():
    family = mm.CategoricalDirichlet()
    table = prepare_table(
        pd.DataFrame({"rooms": ["1", "2", "3", "4+"], "pet": list("abab")}), family
    )
    new = pd.DataFrame({"pet": ["b", "b"], "rooms": [3, 1]})
    for form in (new, as_table(new, family), pl.from_pandas(new)):
        assert table.match(form).values.tolist() == [[2, 1], [0, 1]]
    with pytest.warns(mm.UnseenLevelWarning, match=r"'pet' has levels .* such as 1"):
        assert np.isnan(table.match(new.assign(pet=1)).values[:, 1]).all()


@pytest.mark.parametrize("step", [1e-3, 0.5, 20])
def test_the_step_of_recording_survives_missing_and_stray_values(step):
    column = step * np.random.default_rng(0).normal(50, 4, 300).round()
    column[:2] = np.nan, 50.01 * step
    assert recording_step(column) == pytest.approx(step)
    assert prepare_table(column).steps == pytest.approx([step])
