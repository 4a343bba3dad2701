"""EM's fit to every row of a table in chunks, with a subset from which to describe and draw it."""

from dataclasses import replace
from typing import Any

import numpy as np

from mapmix.arrays import Floats
from mapmix.data.chunks import Chunks
from mapmix.data.reading import as_table
from mapmix.inference.em.reporting import outlier_note
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.many_rows.result import ManyRows, assembled, describe_subset, mark_rows
from mapmix.many_rows.sampled import SUBSET_ROWS
from mapmix.many_rows.subset import Drawn, chances_by_group, draw

# Not a seed that people use: rows that were simulated from it would share their keys' numbers.
_SEED = int.from_bytes(b"described by a subset")


def described_by_subset(chunks: Chunks, fit: BlockMixtureFit, progress: bool) -> ManyRows:
    marks, probabilities, census = mark_rows(chunks, fit.data, fit, progress)
    usual = SUBSET_ROWS / chunks.n_rows
    chances = np.append(chances_by_group(census.sizes, usual), usual)
    drawn = Drawn.together(marks.map(_draw_by_label, chances))
    given, labels = as_table(chunks.take(drawn.positions), allow_missing=True), drawn.rows["label"]
    subset = describe_subset(chunks, drawn.positions, drawn.chances, labels, census)
    values = fit.data.match(given).values[used := labels >= 0]
    data = replace(fit.data, given=given, values=values, used=used, weights=None, subset=subset)
    said = outlier_note(int(fit.outliers.sum()))
    notes = [outlier_note(census.outliers) if note == said else note for note in fit.notes]
    if len(labels) < chunks.n_rows:
        notes.append(
            f"EM fitted and labelled all {chunks.n_rows:,} rows. Profiles and pictures are of a "
            f"subset of {len(labels):,}."
        )
    fit = replace(fit, data=data, labels=labels.astype(np.int64), notes=tuple(notes))
    return assembled(chunks, fit, marks, probabilities, np.arange(fit.n_clusters))


def _draw_by_label(marks: Any, first: int, chances: Floats) -> Drawn:
    return draw(marks, first, _SEED, lambda marks: chances[marks["label"]])
