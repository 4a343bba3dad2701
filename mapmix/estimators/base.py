"""What the estimators share: reading X as scikit-learn expects, and asking the result about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mapmix.arrays import Floats, Ints
from mapmix.data.chunks import Chunks, is_chunked
from mapmix.data.reading import as_frame
from mapmix.data.table import CellError
from mapmix.inference.results import HoldsResult
from mapmix.report.described import Described


class CellTypeError(CellError, TypeError):
    """A cell is neither a number nor text, for which scikit-learn demands a TypeError."""


def _in_memory(X: Any) -> Any:
    """scikit-learn's checks would gather a Dask table, so they get its first row."""
    return Chunks.of(X).head(1) if is_chunked(X) else X


class Clusterer(Described, HoldsResult, ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """New rows' columns are matched by name, if they have names, and any others are ignored."""

    def predict(self, X: Any) -> Ints:
        """Each row's most probable cluster; -1 for a wholly empty row."""
        rows = self._new_rows(X)
        labels: Ints = self.result_.predict(rows)
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """Membership probabilities of shape (row, cluster); NaN for a wholly empty row."""
        rows = self._new_rows(X)
        probabilities: Floats = self.result_.predict_proba(rows)
        return probabilities

    def score_samples(self, X: Any) -> Floats:
        """The log density of each row's observed cells, in the columns that were modelled."""
        rows = self._new_rows(X)
        log_density: Floats = self.result_.score_samples(rows)
        return log_density

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[None]:
        """Records X's width and names, and raises the errors that scikit-learn expects."""
        frame, named = as_frame(X := _in_memory(X))
        if not named:
            self._check_bare(X)
        validate_data(self, frame if named else X, reset=True, skip_check_array=True)
        try:
            yield
        except CellError as error:
            if isinstance(error.value, str | float | int):
                raise
            reason = "the argument must be a string of digits or a number"
            raise CellTypeError(error.row, error.column, error.value, reason) from None

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        if not as_frame(rows := _in_memory(X))[1]:
            self._check_bare(rows)
            validate_data(self, rows, reset=False, skip_check_array=True)
        return X

    def _check_bare(self, X: Any) -> None:
        """Refuses vectors, and sparse, complex or empty arrays."""
        check_array(X, dtype=None, ensure_all_finite=False, estimator=self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
