"""mapmix check."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mapmix.analysis.separability.separation import separability
from mapmix.cli.inputs import cells_located_in, open_sheet
from mapmix.cli.methods import mixture_for, table_for
from mapmix.cli.options import Method, Model, Source
from mapmix.cli.summary import column_facts, print_summary
from mapmix.cli.terminal import say
from mapmix.data.prepared import prepare_table
from mapmix.report.boundaries import pair_table
from mapmix.tables.columns import Column
from mapmix.tables.reading import Sheet
from mapmix.tables.selection import find_column, fold

_LABEL_NAMES = ("cluster", "label", "labels", "class", "classification")


def run_check(
    source: Source, labels: str, columns: Sequence[str], exclude: Sequence[str], model: Model
) -> None:
    mixture, sheet = mixture_for(Method(model)), open_sheet(source)
    if labels not in sheet.columns and Path(labels).is_file():
        given = _labels_in_file(
            Source(labels, source.encoding, missing=source.missing), len(sheet.lines)
        )
    else:
        given = _labels_in_sheet(sheet, labels)
        exclude = [*exclude, given.name]
    with cells_located_in(sheet):
        table, selection = table_for(model, sheet, columns, exclude)
        mixture.for_table(table)
        prepared = prepare_table(table, mixture)
    kept, names = prepared.with_all_rows(), _cluster_names(given)
    usable = ~np.isnan(kept.values).any(axis=1) & pd.notna(names)
    if not usable.any():
        raise ValueError("no row has both a label and a value in every column")
    rows = replace(kept, values=kept.values[usable])
    result = separability(rows, np.array(names[usable].tolist()), mixture)

    notes = [*sheet.notes, *selection.notes, *prepared.notes]
    if not usable.all():
        notes.append(f"Rows with a missing cell or label ({(~usable).sum():,}) were left out.")
    if "not separable" in {pair.verdict for pair in result.pairs}:
        notes.append("So these labels are not this model's MAP, whatever its hyperparameters.")
    facts = column_facts(selection, set(table.columns) - set(kept.columns))
    print_summary(result.verdict, facts, notes)
    pairs = pair_table(result, np.asarray(sheet.lines)[usable], sheet.place)
    for clusters, boundary, margin, detail in pairs.rows:
        say()
        say(f"{clusters}: {boundary}" + (f", margin {margin}" if margin else ""))
        say(str(detail), "    ")
    if pairs.rows:
        say()
        say(pairs.caption)


def _labels_in_sheet(sheet: Sheet, name: str) -> Column:
    try:
        return sheet.columns[find_column(name, sheet.columns)]
    except ValueError as error:
        raise ValueError(f"--labels must name a file or a column, but {error}") from None


def _labels_in_file(source: Source, n_rows: int) -> Column:
    sheet = open_sheet(source)
    if len(sheet.lines) == n_rows - 1 and len(sheet.columns) == 1:
        # Among words, only the count shows whether the first is a header.
        bare = open_sheet(replace(source, header=0))
        first, *others = next(iter(bare.columns.values())).cells
        sheet = bare if first in others else sheet
    if len(sheet.lines) != n_rows:
        raise ValueError(f"{source.data} has {len(sheet.lines):,} labels for {n_rows:,} rows")
    candidates = [name for name in sheet.columns if name != "row_name"] or list(sheet.columns)
    named = [name for word in _LABEL_NAMES for name in candidates if name.lower() == word]
    if len(candidates) > 1 and not named:
        raise ValueError(f"{source.data} has several columns; name the labels' one 'cluster'")
    return sheet.columns[(named or candidates)[0]]


def _cluster_names(column: Column) -> np.ndarray:
    """Whole numbers stay numbers, so that 1 and 1.0 are one cluster and 10 sorts after 9."""
    words = np.array(column.words(), dtype=object)
    values = column.reading.values[named := pd.notna(words)]
    if (values == values.round()).all() and (abs(values) < 2**53).all():
        words[named] = values.astype(np.int64)
    elif column.is_text:
        _refuse_slips(column, words)
    return words


def _refuse_slips(column: Column, words: np.ndarray) -> None:
    """A lone "severe" among many "Severe" would be a cluster, and could decide the verdict."""
    usual: dict[str, str] = {}
    for word, count in pd.Series(words).value_counts().items():
        twin = usual.setdefault(fold(word).rstrip("."), word)
        if twin != word and count == 1 < np.sum(words == twin):
            row = int(np.argmax(words == word))
            raise ValueError(
                f"{column.locate(row)}, which looks like a slip for {twin!r}. Mend it, or leave "
                f"its row out with --missing {shlex.quote(word)}"
            )
