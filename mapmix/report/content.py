"""The parts of a report, and those that both methods share. Every string here is plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

import mapmix as mm
from mapmix.arrays import Bools, Floats, Ints
from mapmix.data.table import Table

MOST_CLUSTERS_SHOWN, MOST_COLUMNS_SHOWN = 40, 30
SURE = 0.9


@dataclass(frozen=True)
class TextTable:
    titles: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    clusters: str = ""  # "down" or "across", if the rows or columns take the clusters' colours


@dataclass(frozen=True)
class Picture:
    """``draw`` returns one or more axes. It runs only if a page is written."""

    draw: Callable[[], Any]
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | TextTable | Picture]


@dataclass(frozen=True, eq=False)
class Findings:
    """Labels and probabilities have an entry for every row of the file."""

    headline: str
    labels: Ints
    probabilities: Floats
    facts: dict[str, str]
    notes: tuple[str, ...]
    set_aside: list[str]
    sections: list[Section]
    other_labels: dict[str, Ints] = field(default_factory=dict)
    outliers: Bools | None = None


def counted(count: int | np.integer[Any], noun: str) -> str:
    return f"{count:,} {noun}{'s' * bool(count != 1)}"


def listed(items: Sequence[str], most: int) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more


def headline(labels: Ints, n_clusters: int, noun: str = "cluster") -> str:
    return f"{counted(n_clusters, noun)} in {counted(np.sum(labels >= 0), 'row')}"


def cluster_facts(labels: Ints, probabilities: Floats, noun: str = "cluster") -> dict[str, str]:
    own = probabilities[labels >= 0, labels[labels >= 0]]
    sizes = np.bincount(labels[labels >= 0], minlength=probabilities.shape[1])
    return {
        "Sizes": listed([f"{size:,} ({noun} {k})" for k, size in enumerate(sizes)], 12),
        "Doubtful rows": f"{np.sum(own < SURE):,}, with under {SURE:.0%} for their own {noun}",
    }


def clusters_section(
    table: Table, labels: Ints, probabilities: Floats, noun: str = "cluster"
) -> Section:
    """``table`` has only the columns that were modelled."""
    used = labels >= 0
    rows, labels = replace(table, values=table.values[used]), labels[used]
    parts: list[TextTable | Picture] = [_cluster_table(rows, labels, probabilities[used], noun)]
    if table.columns and not table.levels:
        caption = f"Each row, coloured by its {noun}."
        if len(table.columns) > 4:
            caption += f" These are the four columns that tell the {noun}s apart best."
        parts.append(Picture(lambda: _draw_pairs(rows, labels), caption))
    return Section(f"The {noun}s", parts)


def _draw_pairs(table: Table, labels: Ints) -> Any:
    from mapmix.analysis.plots.rows import pick_columns

    shown = table.select(pick_columns(table, labels, None, 4))
    most = 60 // len(shown.columns)  # characters that fit beside a panel
    names = tuple(name if len(name) <= most + 3 else f"{name[:most]}…" for name in shown.columns)
    return mm.plots.pairs(replace(shown, columns=names), labels)


def _cluster_table(table: Table, labels: Ints, probabilities: Floats, noun: str) -> TextTable:
    columns, rows = table.columns[:MOST_COLUMNS_SHOWN], []
    cells_by_column = table.cells().T[: len(columns)]
    describe = _commonest if table.levels else _mean_and_deviation
    for k in range(min(int(labels.max()) + 1, MOST_CLUSTERS_SHOWN)):
        own = labels == k
        sure = f"{probabilities[own, k].mean():.1%}" if own.any() else ""
        cells = [describe(column[own]) for column in cells_by_column]
        rows.append([str(k), f"{own.sum():,}", f"{own.mean():.1%}", sure, *cells])
    caption = (
        f"Each column's {'commonest value' if table.levels else 'mean ± standard deviation'}. "
        f"Certainty is the mean probability that the {noun}'s rows belong to it."
    )
    if len(rows) <= labels.max() or len(columns) < len(table.columns):
        caption += f" Only the first {len(rows)} {noun}s and {len(columns)} columns are shown."
    lines = [[noun.capitalize(), "Rows", "Share", "Certainty", *columns], *rows]
    if len(rows) > len(lines[0]):
        return TextTable(lines[0], rows, caption, clusters="down")
    titles, *turned = zip(*lines, strict=True)  # so that the long side runs down the page
    return TextTable(titles, turned, caption, clusters="across")


def _commonest(cells: Any) -> str:
    shares = pd.Series(cells).value_counts(normalize=True)
    return f"{shares.index[0]} ({shares.iloc[0]:.0%})" if len(shares) else ""


def _mean_and_deviation(values: Floats) -> str:
    """To the digits that the spread supports."""
    values = values[~np.isnan(values)]
    if len(values) == 0 or np.ptp(values) == 0:
        return f"{values[0]:.10g}" if len(values) else ""
    mean, deviation = values.mean(), values.std(ddof=1)
    decimals = max(0, 1 - int(np.floor(np.log10(deviation or 1))))
    form = f",.{decimals}f" if decimals < 7 and abs(mean) + deviation < 1e13 else ".4g"
    return f"{mean:{form}} ± {deviation:{form}}"
