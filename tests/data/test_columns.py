import numpy as np
import pytest
from hard_inputs import GENERATORS, UNUSABLE, hard_input
from hypothesis import given, settings
from hypothesis import strategies as st

from mapmix.data.screening import ColumnScreen, screen_columns

SET_ASIDE = {
    "constant_col": ColumnScreen((0, 1), constant=(2,)),
    "collinear": ColumnScreen((0, 1), dependent=(2,)),
    "all_identical": ColumnScreen((), constant=(0, 1)),
    "n1": ColumnScreen((), constant=(0, 1)),
}


@pytest.mark.parametrize("kind", [kind for kind in GENERATORS if kind not in UNUSABLE])
def test_only_redundant_columns_are_set_aside(kind):
    X = hard_input(kind).X.astype(float)
    assert screen_columns(X) == SET_ASIDE.get(kind, ColumnScreen(tuple(range(X.shape[1]))))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 999), st.sampled_from([4, 12, 40]), st.sampled_from([0, 0.1]))
def test_a_dependency_is_found_in_any_units_and_with_missing_cells(seed, n_columns, missing):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, n_columns))
    X[:, 3] = X[:, 0] - 2 * X[:, 2] + 5
    X = (X + 1e4) * 10.0 ** rng.integers(-8, 9, n_columns)
    X[rng.random(X.shape) < missing] = np.nan
    assert screen_columns(X).dependent in [(0,), (2,), (3,)]


def test_a_wild_row_is_not_a_dependency():
    X = np.vstack([hard_input("base").X, [1e15, 1e15]])
    assert screen_columns(X).kept == (0, 1)


def test_an_incomplete_row_can_disprove_a_dependency():
    X = np.random.default_rng(0).standard_normal((50, 3))
    X[:, 1] = X[:, 0]
    X[0] = [1, 2, np.nan]
    assert screen_columns(X).kept == (0, 1, 2)


def test_repeating_rows_does_not_make_them_outnumber_columns():
    X = np.tile(np.random.default_rng(0).standard_normal((4, 6)), (5, 1))
    assert screen_columns(X).dependent == ()


def test_notes_name_empty_and_copied_columns():
    X = np.array([[1, np.nan, 2], [2, np.nan, 4], [4, np.nan, 8]])
    assert screen_columns(X).notes(("a", "b", "c")) == (
        "Column 'b' was set aside: it does not vary.",
        "Column 'c' was set aside: it follows from other columns.",
    )
