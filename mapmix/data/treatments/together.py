"""The treatments of a table's numbers, where the other columns have a say."""

from dataclasses import replace

import numpy as np

from mapmix.data.levels import as_levels
from mapmix.data.repeats import equal_rows, times_copied
from mapmix.data.scales import column_scales
from mapmix.data.table import Table
from mapmix.data.treatments import kinds
from mapmix.data.treatments.curves import lost_relations
from mapmix.data.treatments.plan import Treatment

_ROWS_COMPARED = 5000


def treat_columns(table: Table, stated: list[str | None]) -> list[Treatment]:
    """For columns that vary. ``stated`` has each one's kind, if that is known already."""
    table, repeats = _without_copying(table)
    found = [_treated(table, j, kind, repeats) for j, kind in enumerate(stated)]
    if all(each.is_plain for each in found):
        return found
    rows = table.values[:: 1 + len(table.values) // _ROWS_COMPARED]
    working = np.transpose(
        [each.scale.working(x, 0.5)[0] for each, x in zip(found, rows.T, strict=True)]
    )
    usable = np.flatnonzero(~np.isnan(working).all(axis=0))
    standard = np.nan_to_num(column_scales(working[:, usable]).standardise(working[:, usable]))
    ratings = [j for j in usable.tolist() if stated[j] is None and found[j].kind == kinds.ORDINAL]
    whole = [j for j in ratings if not (rows[:, j] % 1 > 0).any()]
    codes = [j for j in whole if kinds.is_unordered(rows[:, j], standard[:, usable != j])]
    # Where most are codes, that is how the table was written, and the rest are too.
    for j in whole if 2 * len(codes) > len(whole) else codes:
        found[j] = _treated(table, j, kinds.CATEGORY, repeats)
    for j in ratings:
        if not found[j].is_category and kinds.has_humps(table.values[:, j]):
            found[j] = _treated(table, j, kinds.MEASUREMENT, repeats)
    numbers = np.flatnonzero([not each.is_category for each in found])
    for j in numbers[lost_relations(rows[:, numbers], working[:, numbers])]:
        if stated[j] is None and found[j].kind != kinds.ORDINAL:
            found[j] = _treated(table, j, kinds.MEASUREMENT, repeats)
    return found


def _without_copying(table: Table) -> tuple[Table, bool]:
    """Ties that come of copying say nothing of the recording. Also, whether most rows repeat."""
    order, starts = equal_rows(table.values)
    counts = np.diff(starts, append=len(order))
    distinct = np.sort(table.values[order[starts]], axis=0)
    if distinct.shape[1] > 1 and (np.diff(distinct, axis=0) > 0).all():
        counts[:] = 1  # Rounding would tie some cells of rows that differ.
    elif counts.max() > 1:
        counts = np.ceil(counts / times_copied(table.values, np.ones(len(order)))).astype(int)
    # In sorted order, so that the order given plays no part.
    return replace(table, values=table.values[order[starts].repeat(counts)]), bool(
        counts.mean() >= 2
    )


def _treated(table: Table, j: int, stated: str | None, rows_repeat: bool) -> Treatment:
    column = table.select([j])
    x, levels = column.values[~np.isnan(column.values)], column.levels[0] if column.levels else ()
    blank, distinct = Treatment(table.columns[j], "", (j,), levels), np.unique(x)
    is_yes_no = len(distinct) == 2 and len(x) >= 2 * kinds.ROWS_A_LEVEL
    if stated == kinds.YES_NO and len(distinct) > 2:
        raise ValueError(f"column {blank.name!r} has {len(distinct):,} values, so is not yes/no")
    if stated in (kinds.CATEGORY, kinds.YES_NO) or (stated is None and is_yes_no):
        kind = kinds.YES_NO if len(distinct) == 2 else kinds.CATEGORY
        return replace(blank, kind=kind, levels=levels or as_levels(distinct))
    if stated in (kinds.AMOUNT, kinds.COUNT, kinds.PROPORTION):
        column.refuse(column.values < 0, f"a column of the kind {stated!r} cannot be negative")
    if stated == kinds.PROPORTION:
        column.refuse(column.values > 100, "a proportion is at most 1, or 100 as a percentage")
    kind, scale = kinds.kind_and_scale(x, stated, rows_repeat)
    return replace(blank, kind=kind, scale=scale)
