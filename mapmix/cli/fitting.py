"""mapmix fit."""

import json
import shlex
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from mapmix.analysis.partitions.losses import aligned_labels
from mapmix.cli.folder_input import FolderInput, opened_if_folder
from mapmix.cli.inputs import cells_located_in, open_sheet, other_columns
from mapmix.cli.labels import (
    class_names,
    labelled_rows,
    outlier_column,
    result_columns,
    with_blanks,
)
from mapmix.cli.methods import (
    check_options,
    constraints_in,
    fit_table,
    subjects_in,
    table_for,
    table_of,
    tables_by_number,
    weights_in,
    with_roles,
)
from mapmix.cli.options import Method, Source
from mapmix.cli.outputs import FOLDER, Outputs, origin_of
from mapmix.cli.summary import print_summary
from mapmix.cli.terminal import announcing_compilation
from mapmix.cli.wording import in_the_commands_terms
from mapmix.data.labels import NO_CLUSTER
from mapmix.data.table import Table
from mapmix.inference.em.result import labels_from
from mapmix.inference.progress import progress_bar
from mapmix.inference.results import result_of
from mapmix.report.account import Account, Origin
from mapmix.report.content import counted
from mapmix.report.page import render_report
from mapmix.report.summary import summary
from mapmix.storage.netcdf import as_netcdf
from mapmix.tables.reading import Sheet
from mapmix.tables.selection import Selection, notes_on_spelling

LABELS, FIT, REPORT = "labels.csv", "fit.nc", "report.html"
COMPARISON = "comparison.csv"
READING = "reading"  # an attribute of fit.nc, so that predict reads new rows as these were read


def run_fit(
    source: Source,
    columns: Sequence[str],
    exclude: Sequence[str],
    method: Method,
    out: Path,
    overwrite: bool,
    n_jobs: int,
    with_report: bool,
) -> None:
    check_options(method)
    with ExitStack() as stack:
        folder = stack.enter_context(opened_if_folder(source, n_jobs))
        sheet = folder.sample if folder else open_sheet(source)
        labels = [out / LABELS, (out / LABELS).with_suffix(FOLDER)][:: -1 if folder else 1]
        asked = {out / COMPARISON: bool(method.compare), out / REPORT: with_report}
        paths = [labels[0], out / FIT, *filter(asked.get, asked)]
        came_from = folder.folder.checksum if folder else origin_of(sheet)
        unwanted = [path for path in (*asked, *labels) if path not in paths]
        outputs = Outputs(paths, came_from, overwrite, unwanted)
        outputs.check([Path(source.data)])
        with announcing_compilation():
            result, by_number, selection, method = _fit(
                sheet, folder, columns, exclude, method, n_jobs
            )

        fit, lines = result_of(result), range(1, folder.n_rows + 1) if folder else sheet.lines
        origin = Origin(
            title=Path(source.title).name,
            place=sheet.place,
            lines=lines,
            unused=selection.carried,
            notes=(*sheet.notes, *selection.notes),
            command=_command(source, columns, exclude, method, out),
            reworded=in_the_commands_terms,
        )
        with progress_bar("Summarising"):
            shown = folder.sheet_at(fit.data.subset.positions) if folder and with_report else sheet
            extra = other_columns(shown, selection) if with_report else None
            account = Account(fit, extra, origin, by_number)
            units = {name: sheet.columns[name].reading.unit for name in selection.used}
            reading = json.dumps({"units": units, "missing": source.missing})
            contents: list[bytes | Path] = [b"", as_netcdf(result, {READING: reading})]
            contents += [_side_by_side(by_number)] if method.compare else []
            facts = summary(account)
        if folder:
            read = partial(table_of, method.read_as, selection.used)
            label = partial(_results_of_batch, read, result.placer, _marks_outliers(account))
            contents[0] = stack.enter_context(folder.labelled(selection.used, label, paths[0]))[0]
        else:
            contents[0] = labelled_rows(sheet, _results(result, account))
        if with_report:
            with progress_bar("Drawing the report"):
                import matplotlib

                matplotlib.use("svg")
                contents.append(render_report(account))
        remarks = outputs.write(contents)
    notes = [*origin.notes, *account.notes]
    print_summary(f"{source.title}: {account.headline}", facts, notes, remarks)


def _fit(
    sheet: Sheet,
    folder: FolderInput | None,
    columns: Sequence[str],
    exclude: Sequence[str],
    method: Method,
    n_jobs: int,
) -> tuple[Any, list[pd.DataFrame], Selection, Method]:
    with cells_located_in(sheet):
        by_row = weights_in(sheet, method) | constraints_in(sheet, method)
        roles = {column.name: option for option, column in by_row.items()}
        if folder and (by_row or method.compare):
            raise ValueError(
                f"--{next(iter(by_row), 'compare')} is for a single file, not a folder"
            )
        if folder and method.subset == "all":
            raise ValueError("--subset all is for a single file; for a folder, give a number")
        if folder and not columns:
            roles = dict.fromkeys(folder.row_numbers(), "identifier")
        method, wanted, unwanted = with_roles(method, sheet, columns, [*exclude, *roles])
        table, selection = table_for(method.read_as, sheet, wanted, unwanted, method.kind)
        selection.carried.update({x: why for x, why in roles.items() if x not in selection.used})
        if "known" in by_row:
            selection = selection._replace(
                notes=(*selection.notes, *notes_on_spelling(by_row["known"]))
            )
        if not (folder or by_row) and (subjects := subjects_in(sheet, table, selection, method)):
            by_row = {"together": sheet.columns[subjects.column]}
            notes = *selection.notes, subjects.note("name that column in --exclude")
            selection = selection._replace(notes=notes)
        used, n_rows = selection.used, folder.n_rows if folder else len(sheet.lines)
        with progress_bar(f"Fitting {counted(n_rows, 'row')} of {counted(len(used), 'column')}"):
            if folder is None:
                result = fit_table(table, used, method, n_jobs, by_row)
                by_number = tables_by_number(result_of(result), table, method, n_jobs, by_row)
                return result, by_number, selection, method
            with folder.locating_cells():
                chunks = folder.converted(used, partial(table_of, method.read_as, used))
                return fit_table(chunks, used, method, n_jobs, {}), [], selection, method


def _side_by_side(by_number: list[pd.DataFrame]) -> bytes:
    """Columns that are about groups, and not components, say so."""
    tables = [x.add_prefix("groups_") if x.index.name == "groups" else x for x in by_number]
    joined = pd.concat(tables or [pd.DataFrame()], axis=1).rename_axis("number")
    return str(joined.to_csv(lineterminator="\n")).encode()


def _marks_outliers(account: Account) -> bool:
    return account.noun == "group" or account.census.outliers > 0


def _results(result: Any, account: Account) -> pd.DataFrame:
    """Other estimates stand beside the labels, unless those are of a subset only."""
    data, is_whole = account.data, result is account.result
    results = result_columns(
        result.labels, account.probabilities if is_whole else result.probabilities
    )
    if data.classes:
        results.insert(1, "class", class_names(result.classes, account.labels))
    if _marks_outliers(account):
        results["outlier"] = outlier_column(result.labels, result.outliers)
    if is_whole and (post := account.posterior):
        others = {"map": result.best, "best-visited": post.best_visited, "vi": account.vi}
        for name, each in others.items():
            if name != result.estimate:
                aligned = aligned_labels(data.to_used_rows(each), data.to_used_rows(result))
                title = f"{name.replace('-', '_')}_cluster"
                results[title] = with_blanks(data.to_all_rows(aligned, NO_CLUSTER))
    return results


def _results_of_batch(
    read: Callable[[Sheet], Table], placer: Any, marks_outliers: bool, sheet: Sheet
) -> tuple[pd.DataFrame, None]:
    shares = placer.predict_proba(rows := read(sheet))
    results = result_columns(labels := labels_from(shares), shares)
    if marks_outliers:
        results["outlier"] = outlier_column(labels, placer.outlier_probability(rows) > 0.5)
    return results, None


def _command(
    source: Source, columns: Sequence[str], exclude: Sequence[str], method: Method, out: Path
) -> str:
    settings = asdict(method) | asdict(source) | {"out": out, "column": columns, "exclude": exclude}
    words = ["mapmix", "fit", str(settings.pop("data"))]
    for name, given in settings.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            words += [] if value is None else [f"--{name}", str(value)]
    return shlex.join(words)
