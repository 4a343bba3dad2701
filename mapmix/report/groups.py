"""What to say about the groups: how many, how firmly parted, and which rows belong to none."""

from typing import Any

import mapmix as mm
from mapmix.analysis.groups.result import Groups
from mapmix.arrays import Ints
from mapmix.report.content import Picture, Section


def group_facts(groups: Groups) -> dict[str, str]:
    name, number = groups.headline.split(": ", 1)
    outliers = f"{groups.outliers.sum():,}"
    if groups.outliers.any():
        outliers += ", strays or background noise; each is counted with its nearest group"
    return {name: number, "Outliers": outliers}


def groups_section(groups: Groups) -> Section:
    return Section(
        "How many groups?",
        [
            "A group is what a person would circle. A skewed or curved one takes several of the "
            "model's clusters, so clusters that run into each other are joined. This is done in "
            f"each draw, which gives every number of groups a probability. {groups.headline}.",
            Picture(
                lambda: mm.plots.tree(groups),
                "Each split is marked with its support: the probability that its two sides are "
                "different groups. --clusters K cuts this tree into K groups.",
            ),
            doubt_picture(groups),
        ],
    )


def doubt_picture(result: Any, labels: Ints | None = None) -> Picture:
    if result.data.levels:  # Categories have no places to draw.
        return Picture(lambda: mm.plots.membership(result, labels), "Each row's probabilities.")
    return Picture(
        lambda: mm.plots.uncertainty(result, labels),
        "Where the doubt lies. labels.csv has every row's probabilities.",
    )
