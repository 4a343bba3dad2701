"""The first half of the page, for a reader who knows the data and not the method."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis import plots
from mapmix.analysis.groups.result import Groups, find_groups
from mapmix.analysis.profiles.wording import (
    estimate_and_interval,
    item_name,
    percent,
    share_of_rows,
)
from mapmix.data.subset import SURE
from mapmix.data.table import Table
from mapmix.data.treatments.kinds import MOST_RATINGS
from mapmix.report.account import Account
from mapmix.report.content import (
    Bullets,
    Cell,
    Part,
    Picture,
    Section,
    TextTable,
    counted,
    listed,
    sentence,
)
from mapmix.report.em import lead

_MOST_GROUPS, _MOST_PROFILED, _GROUPS_ACROSS = 40, 12, 6
_MOST_OUTLIERS, _MOST_PAIRED, _MOST_NAMES, _FEW_NAMES = 10, 4, 60, 6


def opening(account: Account) -> list[Part]:
    """What the groups are, what sets each apart, and how sure that is."""
    found, noun, used = account.profile, account.noun, account.used
    on = listed(used, _FEW_NAMES) if len(used) <= _FEW_NAMES else counted(len(used), "column")
    text = f"Rows were compared on {on}. " * bool(used) + _how_sure(account)
    if len(found.sizes) == 1:
        return [text]
    rows = []
    for k, size in enumerate(found.sizes[:_MOST_GROUPS].itertuples()):
        traits = sentence("; ".join(account.traits(k, 3)) or "no one column sets it apart")
        also = "; ".join(found.traits(k, 2, used=False))
        rows.append(
            [
                _name(noun, k, f"class {account.classes[k]}" if k in account.classes else ""),
                Cell(f"{size.rows:,}", share_of_rows(size.share)),
                Cell(traits, also and f"Also, in columns not used: {also}."),
                percent(min(size.certainty, 0.99)) + "+" * (size.certainty > 0.995)
                if size.rows
                else "",
            ]
        )
    caption = (
        f"In brackets, the {noun}'s typical value against that of all other rows. Certainty is the "
        f"average chance that a row placed in the {noun} belongs there."
    )
    if len(rows) < len(found.sizes):
        caption += f" These are the first {len(rows)} {noun}s."
    return [
        text,
        TextTable([noun.capitalize(), "Rows", "What sets it apart", "Certainty"], rows, caption),
    ]


def _name(noun: str, k: int, under: str = "") -> Cell:
    return Cell(f"{noun.capitalize()}\xa0{k}", under, cluster=k)


def _how_sure(account: Account) -> str:
    n_rows, noun, count = account.census.sizes.sum(), account.noun, account.result.n_clusters
    placed = (
        f"Every row is placed with at least {SURE:.0%} certainty."
        if not account.n_doubtful
        else f"{n_rows - account.n_doubtful:,} of the {n_rows:,} rows are placed with at least "
        f"{SURE:.0%} certainty; the rest could belong to another {noun}."
    )
    placed = placed if count > 1 else f"The rows do not fall into separate {noun}s."
    if account.em:
        return f"{placed} {lead(account.em)}"
    chances = account.result.n_clusters_posterior
    chance = f"{min(max(chances.get(count, 0.0), 0.01), 0.99):.0%}"
    chance = {"1%": "1% or less", "99%": "99% or more"}.get(chance, chance)
    text = f"The chance that the number of {noun}s is {count} is {chance}"
    if account.groups and account.groups.asked:
        text = f"{counted(count, noun)} were asked for. {text}"
    rivals = chances.drop(count, errors="ignore").nlargest(3)
    if rivals := [f"{k} ({chance:.0%})" for k, chance in rivals.items() if chance >= 0.02]:
        verb = "it could instead be" if chances.idxmax() == count else "the rows suggest"
        text += f"; {verb} {' or '.join(rivals)}"
    return f"{placed} {text}."


def warnings(account: Account) -> list[str]:
    """What any reader must know. The result's own notes are for the statistician."""
    noun, data, notes = account.noun, account.data, list(account.origin.notes)
    if account.posterior and not account.diagnosis.converged:
        notes.insert(
            0,
            f"Treat these {noun}s and chances as provisional: the computation has not been shown "
            "to settle on one answer. “Can the probabilities be trusted?”, below, says why.",
        )
    if incomplete := account.census.incomplete:
        notes.append(f"Rows with missing values ({incomplete:,}) were placed by those they have.")
    if data.subset and len(account.labels) < data.subset.n_rows:
        notes.append(
            f"Sizes count every row. Averages and pictures come from a subset of "
            f"{len(account.labels):,}. Any rare {noun} has more than its share of those rows, and "
            "the averages allow for that."
        )
    elif data.row_weights is not None and not data.subset:
        notes.append("Shares, averages and medians are weighted. Numbers of rows are not.")
    if data.known is not None:
        notes.append(f"Rows whose class was given keep it. A {noun} with no class is new.")
    if data.ids is not None:
        notes.append(f"Rows said to belong together were kept in one {noun}.")
    if unplaced := account.census.unplaced:
        notes.append(f"Rows with nothing to go by ({unplaced:,}) have no {noun}.")
    return notes


def plain_sections(account: Account) -> list[Section]:
    if not account.used:
        return [_columns(account)]
    groups = find_groups(account.em) if account.em else account.groups
    tree = [_tree(account, groups)] if groups and groups.tree.n_pieces > 1 else []
    return [
        *_regressions(account),
        _differences(account),
        *_doubt(account),
        _outliers(account),
        *tree,
        _columns(account),
    ]


def _regressions(account: Account) -> list[Section]:
    if (found := account.coefficients) is None:
        return []
    rows = [
        [_name(account.noun, k), term, Cell(f"{x['mean']:.4g}", f"{x.lower:.4g} to {x.upper:.4g}")]
        for (k, term), x in found.iterrows()
    ]
    caption = (
        "A column's number is the change in the response when that column rises by 1, above its "
        "95% interval. The residual sd is how far a row typically lies from the line."
    )
    titles = [account.noun.capitalize(), "Term", "Estimate"]
    return [Section(f"Each {account.noun}'s line", [TextTable(titles, rows, caption)])]


def _differences(account: Account) -> Section:
    found, noun = account.profile, account.noun
    used = replace(found, table=found.table[found.table.used])
    caption = f"A line for each {noun}. The short bars are 95% intervals."
    if len(found.sizes) > 10:
        caption += f" These are the first ten {noun}s."
    parts: list[Part] = [Picture(lambda: plots.profile(used), caption)] * (len(found.sizes) > 1)
    if (n_shown := used.table.column.nunique()) < len(account.used):
        chosen = f"the {n_shown} that tell the {noun}s apart best"
        parts.insert(0, f"Of the {len(account.used):,} columns used, these are {chosen}.")
    parts += _profile_tables(account, used.table)
    table = _numbers(account)
    # Dots of ratings would only cover each other.
    table = table.select(
        [j for j, x in enumerate(table.values.T) if len(np.unique(x)) > MOST_RATINGS]
    )
    caption = f"Bars count the rows, in their {noun}s' colours."
    caption += " Each dot is a row." * (len(table.columns) > 1)
    if len(table.columns) > _MOST_PAIRED:
        caption += f" These four columns are among those that tell the {noun}s apart best."
    if table.columns:
        parts.append(Picture(lambda: _draw_pairs(table, account), caption))
    return Section(f"How the {noun}s differ" if len(found.sizes) > 1 else "The rows", parts)


def _profile_tables(account: Account, lines: pd.DataFrame) -> list[TextTable]:
    """Several tables if there are many groups, so that none is wider than a page."""
    sizes, noun = account.profile.sizes, account.noun
    items = [lines[at : at + len(sizes)] for at in range(0, len(lines), len(sizes))]
    shown = np.arange(min(len(sizes), _MOST_PROFILED))
    tables = []
    for some in np.array_split(shown, -(-len(shown) // _GROUPS_ACROSS)):
        titles = [_name(noun, k, counted(sizes.rows[k], "row")) for k in some.tolist()]
        rows: list[list[str | Cell]] = []
        for item in items:
            own = list(item.iloc[some].itertuples())
            cells = [
                Cell(*estimate_and_interval(x), contrast=np.nan_to_num(x.contrast)) for x in own
            ]
            rows.append([item_name(own[0]), *cells])
        tables.append(TextTable(["Column", *titles], rows))
    caption = (
        f"Each {noun}'s average, median or share, above its 95% interval, which allows for rows "
        f"whose {noun} is in doubt. Orange is above the other rows, and blue below."
    )
    caption += " Outliers are left out." * bool(account.result.outliers.any())
    if len(shown) < len(sizes):
        caption += f" These are the first {len(shown)} {noun}s."
    return [*tables[:-1], replace(tables[-1], caption=caption)]


def _numbers(account: Account) -> Table:
    """The columns of numbers that were used, as recorded, in the rows that have a group."""
    given = account.data.given
    kept = [j for j in account.data.screen.kept if not (given.levels and given.levels[j])]
    table = given.select(kept)
    return Table(table.values[account.labels >= 0], table.columns)


def _draw_pairs(table: Table, account: Account) -> Any:
    from mapmix.analysis.plots.style import short

    labels = account.labels[account.labels >= 0]
    lines = account.profile.table
    lines = lines[lines.column.isin(table.columns)].sort_values("contrast", key=lambda x: -x.abs())
    # Each group's best column, from the largest group down, and then each one's second best.
    in_turn = lines.assign(turn=lines.groupby("group").cumcount()).sort_values(["turn", "group"])
    names = list(dict.fromkeys([*in_turn.column, *table.columns]))[:_MOST_PAIRED]
    shown = table.select(sorted(map(table.columns.index, names)))
    most = 48 // len(shown.columns)  # characters that fit beside a panel
    axes = plots.pairs(
        replace(shown, columns=tuple(short(x, most) for x in shown.columns)), labels, log=True
    )
    for panel in axes.flat if len(axes) > 2 else ():  # These are about an inch wide.
        panel.tick_params("x", labelrotation=90)
        panel.xaxis.label.set_size("small")
        panel.yaxis.label.set_size("small")
    axes[0, -1].get_legend().set_title(account.noun)
    return axes


def _doubt(account: Account) -> list[Section]:
    """Which groups are mistaken for each other."""
    noun, placed = account.noun, account.labels >= 0
    if not account.n_doubtful:
        return []
    labels, shares = account.labels[placed], account.probabilities[placed].copy()
    in_doubt = shares[np.arange(len(labels)), labels] < SURE
    shares[np.arange(len(labels)), labels] = -1
    pairs = np.sort(np.column_stack([labels, shares.argmax(axis=1)])[in_doubt], axis=1)
    counts = pd.DataFrame(pairs).value_counts()
    scale = account.n_doubtful / max(len(pairs), 1)  # 1, unless these rows are a subset
    between = [
        f"{'about ' * (scale != 1)}{n * scale:,.0f} between {noun}s {a} and {b}"
        for (a, b), n in counts.head(5).items()
    ]
    text = (
        f"Rows with less than a {SURE:.0%} chance of belonging to their own {noun}: "
        f"{account.n_doubtful:,}. The doubt lies{' chiefly' * (len(counts) > 5)} here:"
    )
    return [Section("Which rows are in doubt?", [text, Bullets(between)])] * bool(between)


def _outliers(account: Account) -> Section:
    rows, noun, place = np.flatnonzero(account.result.outliers), account.noun, account.origin.place
    if not (count := account.census.outliers):
        looked = account.groups or account.em
        return Section("Outliers", ["None was found." if looked else "None was looked for."])
    text = (
        f"Rows that fit no {noun} well: {count:,}. They may be errors or rare cases. Each is "
        f"counted with its nearest {noun}."
    )
    if not len(rows):  # None is in the subset.
        return Section("Outliers", [text])
    table = _numbers(account)
    if not table.columns:
        numbers = listed(list(map(str, account.lines[rows])), _MOST_NAMES)
        return Section("Outliers", [text, f"Their {place}s: {numbers}."])
    frame = pd.DataFrame(table.values, np.flatnonzero(account.labels >= 0))
    typical = frame.groupby(account.labels[frame.index]).transform("median")
    deviations = (frame - typical).abs()
    oddness = (deviations / deviations.mean()).fillna(0).loc[rows]
    lines: list[list[str | Cell]] = []
    for row in oddness.max(axis=1).nlargest(_MOST_OUTLIERS).index:
        j = oddness.loc[row].idxmax()
        values = (f"{each[j][row]:,.7g}" for each in (frame, typical))
        lines.append(
            [str(account.lines[row]), _name(noun, account.labels[row]), table.columns[j], *values]
        )
    titles = [place.capitalize(), "Nearest", "Oddest column", "Its value", "Usual there"]
    caption = f"The {len(lines)} farthest out{' in the subset' * (count != len(rows))}. "
    caption *= len(lines) < count
    caption += "Rows count from 0." if account.origin.lines is None else "The labels mark them all."
    return Section("Outliers", [text, TextTable(titles, lines, caption)])


def _tree(account: Account, groups: Groups) -> Section:
    reading = (
        "Read this tree from the left, where all rows are together. The clearest divisions "
        "come first, and each is marked with the chance that its two sides are really "
        "different groups. Dotted branches are the next divisions that could be made. "
        "The further right a division stands, the more its sides run into each other."
    )
    caption = "In brackets, the rows at the core of each branch."
    if not account.em:
        cut = "--clusters\xa0K" if account.origin.command else "result.cut(K)"
        picture = Picture(lambda: plots.tree(groups), f"{caption} For K groups: {cut}")
        return Section("Could there be fewer groups, or more?", [reading, picture])
    placed = account.labels >= 0
    owners = pd.crosstab(account.labels[placed], groups.labels[placed]).idxmax(axis=1)
    parts = [
        f"Group {group}: cluster{'s' * (len(own) > 1)} {listed(list(map(str, own)), _MOST_NAMES)}"
        for group, own in owners.groupby(owners).groups.items()
    ]
    text = (
        "A skewed or curved population takes several clusters. Joined where they run into each "
        f"other, the clusters make {counted(groups.n_clusters, 'group')}."
    )
    picture = Picture(lambda: plots.tree(groups), f"{caption} Colours are those of the groups.")
    return Section("Do some clusters make one group?", [text, Bullets(parts), reading, picture])


def _columns(account: Account) -> Section:
    found = account.profile
    others = found.table[~found.table.used]
    reasons = [f"{name} ({why})" for name, why in account.unused.items()]
    reasons += [name for name in others.column.unique() if name not in account.unused]
    parts: list[Part] = ["Every column was used."]
    if reasons:
        parts = [f"Rows were not compared on these: {listed(reasons, _MOST_NAMES)}."]
    if len(others):
        parts += _profile_tables(account, others)
    return Section("Columns that were not used", parts)
