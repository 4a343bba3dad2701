"""Reading X as scikit-learn expects of an estimator, with errors that name the row and column."""

from typing import Any

from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mapmix.data.table import CellError, Table, as_table


class CellTypeError(CellError, TypeError):
    """A cell is neither a number nor text, for which scikit-learn demands a TypeError."""


def read_table(estimator: Any, X: Any, *, fitting: bool) -> Table:
    """X as a table. Fitting records its width and names; anything else is checked against them."""
    if not fitting:
        check_is_fitted(estimator)
    if not hasattr(X, "columns"):  # refuses vectors, and sparse, complex or empty arrays
        check_array(X, dtype=None, ensure_all_finite=False, estimator=estimator)
    validate_data(estimator, X, reset=fitting, skip_check_array=True)
    try:
        return as_table(X, allow_missing=True)
    except CellError as error:
        if isinstance(error.value, str | float):
            raise
        reason = "the argument must be a string of digits or a number"
        raise CellTypeError(error.row, error.column, error.value, reason) from None
