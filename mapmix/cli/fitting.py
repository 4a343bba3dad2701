"""mapmix fit."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from mapmix.cli import files
from mapmix.cli.methods import check_options, fit_table, table_for
from mapmix.cli.options import Method, Source
from mapmix.cli.summary import column_facts, print_summary
from mapmix.cli.terminal import say, status
from mapmix.report.bayesian import bayesian_findings
from mapmix.report.content import counted
from mapmix.report.em import em_findings
from mapmix.report.page import write_report
from mapmix.storage.netcdf import save
from mapmix.tables.writing import write_rows
from mapmix.workflow import Clustering

LABELS, FIT, REPORT = "labels.csv", "fit.nc", "report.html"
_CELLS_WORTH_A_STATUS = 20_000


def run_fit(
    source: Source,
    columns: Sequence[str],
    exclude: Sequence[str],
    method: Method,
    out: Path,
    n_jobs: int,
    with_report: bool,
) -> None:
    check_options(method)
    outputs = [out / LABELS, out / FIT, out / REPORT][: 2 + with_report]
    files.check_outputs(outputs, [Path(source.data)])
    sheet = files.open_sheet(source)
    with files.cells_located_in(sheet):
        table, selection = table_for(method.model, sheet, columns, exclude)
        progress = status if table.values.size > _CELLS_WORTH_A_STATUS else lambda _: None
        progress(
            f"Fitting {len(table.values):,} rows of {counted(len(table.columns), 'column')}..."
        )
        result = fit_table(table, method, n_jobs)
    out.mkdir(parents=True, exist_ok=True)
    save(result, out / FIT)

    progress("Summarising...")
    if isinstance(result, Clustering):
        findings = bayesian_findings(result, table, sheet)
    else:
        findings = em_findings(result, table)
    results = files.result_columns(findings.labels, findings.probabilities)
    for name, labels in findings.other_labels.items():
        results[name] = files.with_blanks(labels)
    write_rows(out / LABELS, sheet, selection.used, results)
    facts = column_facts(selection, findings.set_aside) | findings.facts
    notes = (*sheet.notes, *selection.notes, *findings.notes)
    print_summary(f"{source.data}: {findings.headline}", facts, notes)

    if with_report:
        command = _command(source, columns, exclude, method, out)
        write_report(out / REPORT, Path(source.data).name, findings, facts, notes, command)
    elif (out / REPORT).is_file() and files.is_our_own(out / REPORT):
        say(f"{out / REPORT} is from an earlier fit.")
    say()
    say(f"Wrote {', '.join(map(str, outputs))}")


def _command(
    source: Source, columns: Sequence[str], exclude: Sequence[str], method: Method, out: Path
) -> str:
    settings = asdict(method) | asdict(source) | {"out": out}
    words = ["mapmix", "fit", str(settings.pop("data"))]
    chosen = [("column", name) for name in columns] + [("exclude", name) for name in exclude]
    for name, value in [*settings.items(), *chosen]:
        if value is not None:
            words += [f"--{name}", str(value)]
    return shlex.join(words)
