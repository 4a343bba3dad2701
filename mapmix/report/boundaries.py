"""Separability in words, with rows named by their place in the user's file."""

from mapmix.analysis.separability.results import PairSeparation, Separability
from mapmix.arrays import Ints
from mapmix.report.content import TextTable, listed

_MOST_PAIRS, _MOST_TERMS = 10, 8


def pair_table(result: Separability, lines: Ints, place: str) -> TextTable:
    """``lines`` gives the line of the file for each row that was examined."""
    many = len(result.pairs) > _MOST_PAIRS
    rows = [
        [
            " and ".join(map(str, pair.clusters)),
            pair.verdict,
            "" if pair.margin is None else f"{pair.margin:.3g}",
            _detail(pair, lines, place),
        ]
        for pair in (result.tightest(_MOST_PAIRS) if many else result.pairs)
    ]
    caption = (
        "A function is positive on the first cluster and negative on the second. Its margin runs "
        "from 0, where they touch, to 1."
    )
    if many:
        caption += f" These are the {len(rows)} tightest of {len(result.pairs):,} pairs."
    return TextTable(["Clusters", "Boundary", "Margin", "Function or reason"], rows, caption)


def _detail(pair: PairSeparation, lines: Ints, place: str) -> str:
    if pair.witness is None:
        return pair.describe(_MOST_TERMS)
    first, second = (listed(list(map(str, sorted(lines[rows]))), 8) for rows in pair.witness.rows)
    if pair.tied:
        return f"{place}s {first} and {second} are equal, but in different clusters"
    return f"no boundary of this model's kind parts {place} {first} from {place} {second}"
