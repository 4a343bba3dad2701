"""The short summary that each command prints."""

from collections.abc import Iterable

from mapmix.cli.terminal import say
from mapmix.report.content import listed
from mapmix.tables.selection import Selection

_LABEL_WIDTH = 14


def column_facts(selection: Selection, set_aside: Iterable[str] = ()) -> dict[str, str]:
    aside = set(set_aside)
    used = [name for name in selection.used if name not in aside]
    facts = {"Columns used": listed(used, 60) or "none"}
    if selection.carried:
        facts["Not used"] = listed(
            [f"{name} ({why})" for name, why in selection.carried.items()], 60
        )
    return facts


def print_summary(
    headline: str, facts: dict[str, str], notes: Iterable[str], remarks: Iterable[str] = ()
) -> None:
    say(headline)
    say()
    for label, text in [*facts.items(), *(("Note", note) for note in notes)]:
        say(text, label.ljust(_LABEL_WIDTH))
    for remark in remarks:
        say()
        say(remark)
