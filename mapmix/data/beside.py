"""Series given beside a frame, such as its rows' classes or weights. Rows go by position."""

from typing import Any

from mapmix.data.reading import as_frame


def check_order(X: Any, **beside: Any) -> None:
    """With the frame's index in another order, either position or index could be meant."""
    import pandas as pd

    if not isinstance(X, pd.DataFrame | pd.Series):
        return
    for argument, given in beside.items():
        if not isinstance(given, pd.DataFrame | pd.Series) or given.index.equals(X.index):
            continue
        if len(given) == len(X) and set(given.index) == set(X.index):
            raise ValueError(
                f"{argument} has the index of X in another order. Pass {argument}.loc[X.index] to "
                f"match rows by index, or {argument}.to_numpy() to match them by position"
            )


def source_columns(X: Any, **beside: Any) -> dict[int, str]:
    """The columns of X that these Series were taken from, each with its argument's name.

    Such a column has the Series's name, and its values wherever the Series has one.
    """
    import pandas as pd

    frame, named = as_frame(X)
    found = {}
    for argument, given in beside.items() if named else ():
        own, has_name = as_frame(given)
        if not has_name or own.shape != (len(frame), 1):
            continue
        cells = own.iloc[:, 0].to_numpy(object, na_value=None)
        stated = pd.notna(cells) & (cells != -1)
        for j in frame.columns.get_indexer_for(own.columns):
            column = frame.iloc[:, j].to_numpy(object, na_value=None)
            if j >= 0 and (column == cells)[stated].all():
                found[int(j)] = argument
    return found


def refuse_source_columns(X: Any, **beside: Any) -> None:
    """A family that is named models every column, and may refer to them by position."""
    for j, argument in source_columns(X, **beside).items():
        name = as_frame(X)[0].columns[j]
        raise ValueError(
            f"column {name!r} is given as {argument}, and would be modelled too. Pass "
            f"X.drop(columns={name!r}), or {argument}.to_numpy() if it is meant as both"
        )
