"""For the statistician: the tables with a line for each number of groups or components."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from mapmix.report.content import Cell, Section, TextTable

_FORMS = {
    "n_parameters": ",.0f",
    "probability": ".0%",
    "entropy": ".2f",
    "smallest_class": ".1%",
    "least_certainty": ".0%",
}
_TITLES = {"n_components": "Components", "n_parameters": "Parameters", "elpd_loo": "LOO"}
_ERRORS = {"log_evidence": "evidence_error", "elpd_loo": "loo_error"}
# By a column that only that kind of table has.
_CAPTIONS = {
    "BIC": "EM's best model for each number, with no noise component. Here lower is better.",
    "elpd_loo": "The model sampled again with each fixed number. A higher log evidence or "
    "leave-one-out log density (LOO) is better. A skewed group takes several components.",
    "probability": "The tree of groups, cut at each number. Entropy is 1 if every row is sure.",
}


def by_number_sections(tables: Sequence[pd.DataFrame]) -> list[Section]:
    parts = [_table(each) for each in tables if len(each)]
    return [Section("Each number in turn", parts)] if parts else []


def _table(lines: pd.DataFrame) -> TextTable:
    shown = [name for name in lines if name not in ("model", "converged", *_ERRORS.values())]
    rows = [
        [Cell(str(number), "" if line.get("converged", True) else "not converged")]
        + [_cell(line, name) for name in shown]
        for number, line in lines.iterrows()
    ]
    names = (_TITLES.get(name, name.replace("_", " ")) for name in [lines.index.name, *shown])
    caption = next(text for name, text in _CAPTIONS.items() if name in lines)
    return TextTable([name[0].upper() + name[1:] for name in names], rows, caption)


def _cell(line: Any, name: str) -> Cell:
    text = "" if pd.isna(line[name]) else f"{line[name]:{_FORMS.get(name, ',.1f')}}"
    return Cell(text, f"± {line[_ERRORS[name]]:.2g}" if name in _ERRORS else "")
