"""Where a fit's columns are among those of new rows."""

from collections.abc import Sequence

from mapmix.data.reading import Cells
from mapmix.data.table import default_names


def find_columns(cells: Cells, fitted: tuple[str, ...], needed: Sequence[int]) -> list[int]:
    """The position in ``cells`` of each of the ``needed`` columns among ``fitted``.

    Columns go by name. They go by position only if one side has no names, and there must then be
    as many as were fitted, or as are needed.
    """
    names, wanted = cells.columns, [fitted[j] for j in needed]
    if names == fitted:
        return list(needed)
    absent = [name for name in wanted if name not in names]
    if not cells.named or (absent and fitted == default_names(len(fitted))):
        if len(names) not in (len(fitted), len(needed)):
            hint = "; write a single row as [[...]]" if len(names) == 1 else ""
            raise ValueError(f"X has {len(names)} column(s), but the fit has {len(fitted)}{hint}")
        return list(needed if len(names) == len(fitted) else range(len(needed)))
    if absent:
        raise ValueError(
            f"X lacks the columns {absent}, which were fitted; it has {list(names[:30])}. "
            "Fill a column with NaN if it is unknown"
        )
    if repeated := [name for name in wanted if names.count(name) > 1 or wanted.count(name) > 1]:
        raise ValueError(f"more than one column is named {repeated[0]!r}, so none can be matched")
    return [names.index(name) for name in wanted]
