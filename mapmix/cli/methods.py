"""From the command's options to the library's models and calls."""

import re
import sys
import warnings
from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import mapmix as mm
from mapmix.analysis.profiles.by_number import cut_statistics, fit_statistics, posterior_statistics
from mapmix.block_clustering import fit_block_mixture
from mapmix.cli.inputs import as_model_sees, is_category, is_yes_or_no, repeats_its_values
from mapmix.cli.options import BY_EM, FAMILIES, Method, Model, Prior
from mapmix.data.chunks import Chunks
from mapmix.data.reading import Cells, as_table
from mapmix.data.subjects import Subjects, find_subjects
from mapmix.data.table import Table
from mapmix.data.treatments.identifiers import IDENTIFIER
from mapmix.inference.mcmc.sampling import ChainsDisagreeWarning
from mapmix.many_rows.sampled import LEAST_SUBSET, MOST_ROWS
from mapmix.models.automatic import table_and_chosen_model
from mapmix.models.mixture import Mixture
from mapmix.models.priors.partition_priors import PartitionPrior
from mapmix.tables.columns import Column
from mapmix.tables.reading import Sheet
from mapmix.tables.selection import CLASS, Selection, choose_columns, find_column
from mapmix.workflow import PARSIMONIOUS, cluster

_PRIORS = {Prior.CRP: "CRP", Prior.PITMAN_YOR: "PitmanYor"}
WEIGHTINGS = ("weights", "counts")
_PLAIN_INTEGER = re.compile(r"-?(0|[1-9]\d*)(\.0)?")  # pandas writes 1.0 in a column with blanks
_EM_OPTIONS = ("covariance", "criterion")


def check_options(method: Method) -> None:
    """An option that the model would ignore is a mistake."""
    for name in (field.name for field in fields(method) if field.default is None):
        if name in ("clusters", "compare", *WEIGHTINGS) or getattr(method, name) is None:
            continue
        if (name in _EM_OPTIONS) != (method.model in BY_EM):
            kind = "--model blocks or gaussian" if name in _EM_OPTIONS else "the Bayesian models"
            raise ValueError(f"--{name} is for {kind}, not --model {method.model}")
    if (method.model == Model.REGRESSION) != (method.response is not None):
        raise ValueError("--response goes with --model regression, which it implies")
    if method.kind and method.model != Model.AUTO:
        raise ValueError(f"--kind is for --model auto, not --model {method.model}")
    _numbers_of_clusters(method.compare, sys.maxsize, "compare")
    _subset_size(method)
    if method.prior == Prior.MFM and method.alpha is not None:
        raise ValueError("--alpha is for --prior crp or pitman-yor, not mfm")


def mixture_for(method: Method) -> Mixture:
    if method.model not in FAMILIES:
        raise ValueError(f"--model must be a Bayesian one here: {', '.join(FAMILIES)}")
    family = getattr(mm, FAMILIES[method.model])(**_given(response=method.response))
    return Mixture(family, _prior_for(method))


def _prior_for(method: Method) -> PartitionPrior:
    name = method.prior or (Prior.MFM if method.alpha is None else Prior.CRP)
    if name == Prior.MFM:
        return PARSIMONIOUS
    prior: PartitionPrior = getattr(mm, _PRIORS[name])(**_given(alpha=method.alpha))
    return prior


def _kinds(options: Sequence[str] | None, names: Collection[str]) -> dict[str | int, str]:
    """From NAME=KIND, or KIND for every column. A later option overrides an earlier one."""
    kinds: dict[str | int, str] = {}
    for name, _, kind in (option.rpartition("=") for option in options or ()):
        kinds |= dict.fromkeys([find_column(name, names)] if name else names, kind.strip().lower())
    return kinds


def with_roles(
    method: Method, sheet: Sheet, columns: Sequence[str], exclude: Sequence[str]
) -> tuple[Method, Sequence[str], Sequence[str]]:
    """With the columns that options name spelt as in the file. A response is always modelled."""
    if method.counts is not None and not columns:
        # A histogram's bins run 1, 2, 3, as row numbers do.
        found = choose_columns(
            sheet, (), exclude, is_category if method.model == Model.AUTO else None
        )
        runs = [name for name, why in found.carried.items() if why == "identifier"]
        if found.used:  # Beside another axis, each bin comes up again.
            runs = [name for name in runs if repeats_its_values(sheet.columns[name])]
        if bins := [
            name for name in runs if not (IDENTIFIER.fullmatch(name) or sheet.columns[name].is_text)
        ]:
            columns = [*found.used, *bins]
    if method.response is not None:
        method = replace(method, response=(response := find_column(method.response, sheet.columns)))
        columns = [*(columns or choose_columns(sheet, (), exclude, is_category).used), response]
    return method, columns, exclude


def table_for(
    model: Model,
    sheet: Sheet,
    columns: Sequence[str],
    exclude: Sequence[str],
    kinds: Sequence[str] | None = None,
) -> tuple[Table, Selection]:
    """The columns that suit the model, as it will see them."""
    usable_text = {Model.CATEGORICAL: repeats_its_values, Model.BERNOULLI: is_yes_or_no}
    usable_text[Model.AUTO] = is_category
    selection = choose_columns(sheet, columns, exclude, usable_text.get(model))
    if stated := _kinds([each for each in kinds or () if "=" in each], sheet.columns):
        used = tuple(name for name in sheet.columns if name in selection.used or name in stated)
        carried = {name: why for name, why in selection.carried.items() if name not in stated}
        selection = selection._replace(used=used, carried=carried)
    if not selection.used:
        raise ValueError(
            f"none of the columns {list(sheet.columns)[:20]} is a measurement. Name those to use "
            "with --column, or if the file was misread, see --delimiter and --header"
        )
    return table_of(model, selection.used, sheet), selection


def table_of(model: Model, used: tuple[str, ...], sheet: Sheet) -> Table:
    if model == Model.AUTO:
        return _numbers_and_words([sheet.columns[name] for name in used])
    component = None if model in BY_EM else mixture_for(Method(model)).component
    categories = component.categories(used) if component else {}
    cells = {
        name: as_model_sees(sheet.columns[name], j in categories) for j, name in enumerate(used)
    }
    return as_table(pd.DataFrame(cells), component, allow_missing=True)


def _numbers_and_words(columns: list[Column]) -> Table:
    """True and false are numbers, as in a frame, so that dummies written that way are found."""
    truths = {"true", "false", ""}
    in_words = [each.is_text and not set(map(str.lower, each.cells)) <= truths for each in columns]
    cells = map(as_model_sees, columns, in_words, strict=True)
    frame = pd.DataFrame(dict(zip((each.name for each in columns), cells, strict=True)))
    return Cells.of(frame).coded(dict.fromkeys(np.flatnonzero(in_words).tolist(), ()))


def weights_in(sheet: Sheet, method: Method) -> dict[str, Column]:
    """The column that --weights or --counts names, under the library's word for it."""
    asked = _given(**{option: getattr(method, option) for option in WEIGHTINGS})
    if len(asked) > 1:
        raise ValueError("give only one of --weights and --counts")
    found = {key: sheet.columns[find_column(name, sheet.columns)] for key, name in asked.items()}
    for option, column in found.items():
        values = column.numbers()
        bad = (
            ~np.isfinite(values)
            | (values < 0)
            | ((values != values.round()) & (option == "counts"))
        )
        if bad.any():
            kind = "whole numbers" if option == "counts" else "numbers"
            raise ValueError(
                f"{column.locate(int(bad.argmax()))}: --{option} needs {kind}, 0 or more"
            )
    return found


def constraints_in(sheet: Sheet, method: Method) -> dict[str, Column]:
    """The columns that --known and --together name."""
    asked = _given(known=method.known, together=method.together)
    return {
        option: sheet.columns[find_column(name, sheet.columns)] for option, name in asked.items()
    }


def subjects_in(
    sheet: Sheet, table: Table, selection: Selection, method: Method
) -> Subjects | None:
    """As ``mm.cluster`` would find them, if it were given the columns that are only carried."""
    if method.model != Model.AUTO or method.subset or len(sheet.lines) > MOST_ROWS:
        return None
    names = [name for name, why in selection.carried.items() if why in ("identifier", "text")]
    kinds = _kinds(method.kind, selection.used) or None
    return find_subjects(
        {name: sheet.columns[name].words() for name in names if not CLASS.fullmatch(name)},
        cache(lambda: table_and_chosen_model(table, PARSIMONIOUS, kinds)[0]),
    )


def _by_row(option: str, column: Column) -> Any:
    """Ids and classes stay text, so that 007 is not 7, nor 1.10 1.1. Plain integers need not."""
    if option in WEIGHTINGS:
        return column.numbers()
    words = column.words()
    if option == "known" and all(_PLAIN_INTEGER.fullmatch(word) for word in words if word):
        return [word and int(word.partition(".")[0]) for word in words]
    return words


def fit_table(
    table: Table | Chunks,
    names: tuple[str, ...],
    method: Method,
    n_jobs: int,
    roles: dict[str, Column],
) -> Any:
    n_rows = table.n_rows if isinstance(table, Chunks) else len(table.values)
    by_row = {option: _by_row(option, column) for option, column in roles.items()}
    if method.model in BY_EM:
        counts = _numbers_of_clusters(method.clusters, n_rows)
        return fit_block_mixture(table, counts, **_em_options(method, n_jobs), **by_row)
    counts = _numbers_of_clusters(method.clusters, n_rows)
    if method.clusters is not None and not method.clusters.isdigit():
        raise ValueError(f"--clusters must be one number for --model {method.model}, not a range")
    # The summary gives the diagnosis, in the command's own terms.
    with warnings.catch_warnings(action="ignore", category=ChainsDisagreeWarning):
        result = cluster(
            table,
            _prior_for(method) if method.model == Model.AUTO else mixture_for(method),
            kinds=_kinds(method.kind, names) or None,
            n_clusters=counts[0] if counts else None,
            estimate=str(method.estimate or "groups"),
            subset=_subset_size(method),
            certify=method.certify,
            n_jobs=n_jobs,
            seed=method.seed,
            **by_row,
            **_given(draws=method.draws, chains=method.chains),
        )
    if result.posterior and result.posterior.interrupted:
        raise KeyboardInterrupt
    return result


def _em_options(method: Method, n_jobs: int) -> dict[str, Any]:
    return {
        "blocks": "search" if method.model == Model.BLOCKS else "single",
        "covariance": method.covariance.upper().split(",") if method.covariance else None,
        "criterion": str(method.criterion or "bic"),
        "n_jobs": n_jobs,
        "seed": method.seed,
        "progress": True,
    }


def tables_by_number(
    result: Any, table: Table, method: Method, n_jobs: int, roles: dict[str, Column]
) -> list[pd.DataFrame]:
    """What --compare asks for: EM's table, or the groups' and the components'."""
    counts = _numbers_of_clusters(method.compare, len(table.values), "compare")
    if counts is None or not result.data.screen.kept:
        return []
    if method.model in BY_EM:
        by_row = {option: _by_row(option, column) for option, column in roles.items()}
        return [fit_statistics(table, counts, **_em_options(method, n_jobs), **by_row)]
    with warnings.catch_warnings(action="ignore", category=ChainsDisagreeWarning):
        run: dict[str, Any] = {"draws": method.draws, "seed": method.seed, "n_jobs": n_jobs}
        return [cut_statistics(result, counts), posterior_statistics(result, counts, **run)]


def _subset_size(method: Method) -> int | bool | None:
    """As ``mm.cluster`` takes it."""
    if method.subset is None or method.subset == "all":
        return False if method.subset else None
    if not method.subset.isdecimal() or int(method.subset) < LEAST_SUBSET:
        raise ValueError(f"--subset must be all, or {LEAST_SUBSET} or more, not {method.subset!r}")
    for name in (*WEIGHTINGS, "known", "together"):
        if getattr(method, name) is not None:
            raise ValueError(f"--{name} needs the posterior of every row, so leave out --subset")
    return int(method.subset)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _numbers_of_clusters(text: str | None, n_rows: int, option: str = "clusters") -> range | None:
    if text is None:
        return None
    ends = re.fullmatch(r"([1-9]\d*)(?:(?:-|:|\.\.)([1-9]\d*))?", text)
    if not ends or int(ends[2] or ends[1]) < int(ends[1]):
        raise ValueError(f"--{option} must be a number or a range such as 2-6, not {text!r}")
    if int(ends[1]) > n_rows:
        raise ValueError(f"--{option} is {text}, but there are only {n_rows:,} rows")
    return range(int(ends[1]), min(int(ends[2] or ends[1]), n_rows) + 1)
