"""For the statistician: the MAP against the posterior, its boundaries, the chains and the model."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from mapmix.analysis import plots
from mapmix.analysis.partitions.losses import aligned_labels, expected_loss, partition_distance
from mapmix.analysis.separability.separation import separability
from mapmix.data.prepared import PreparedTable
from mapmix.data.table import Table
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.models.families.product import Product
from mapmix.models.mixture import Mixture
from mapmix.report.account import Account
from mapmix.report.boundaries import pair_table
from mapmix.report.content import Part, Picture, Section, TextTable, counted, listed

_MOST_SEPARATED = 10  # clusters; the work grows with the square of their number
_MOST_QUANTITIES, _MOST_NAMES = 10, 40


def bayesian_sections(account: Account) -> list[Section]:
    if (post := account.posterior) is None:
        return []
    boundaries = [_boundaries(account)] if account.result.best.n_clusters > 1 else []
    sections = [_estimates(account, post), *boundaries, _chains(account, post), _model(post)]
    return sections + _treatments(account.data)


def _treatments(data: PreparedTable) -> list[Section]:
    if data.treatments is None:
        return []
    names: dict[tuple[str, str], list[str]] = {}
    for each in data.treatments.modelled:
        names.setdefault((each.kind, each.details or "as recorded"), []).append(each.name)
    rows = [[listed(own, _MOST_NAMES), *treatment] for treatment, own in names.items()]
    caption = (
        "Under “intervals”, a rounded value stands for its range. Boundaries and hyperparameters "
        "are on these scales, as z(column); the groups' descriptions are in the table's own units."
    )
    table = TextTable(["Columns", "Kind", "Treatment"], rows, caption)
    return [Section("How each column was treated", [table])]


def _estimates(account: Account, post: Posterior) -> Section:
    data, draws = account.data, account.draws
    best = data.to_used_rows(account.result.best)
    estimates = {
        "MAP": best,
        "Best visited": data.to_used_rows(post.best_visited),
        "VI": account.vi,
        "Binder": account.least_loss("binder"),
    }
    rows = [
        [
            name,
            str(labels.max() + 1),
            listed([f"{size:,}" for size in sorted(np.bincount(labels), reverse=True)], 5),
            f"{post.model.log_joint(data, labels):,.2f}",
            f"{expected_loss(draws, labels, 'vi'):.3f}",
            f"{partition_distance(labels, best):.3f}",
        ]
        for name, labels in estimates.items()
    ]
    titles = ["Partition", "Clusters", "Sizes", "Log joint", "Expected VI", "VI to the MAP"]
    caption = (
        "A higher log joint is more probable, and a lower expected variation of information (VI, "
        f"in bits) more typical. The losses and their searches use {draws.n_draws} of the draws."
    )
    if len(post.imputed) or "blocks" in post.latent:
        caption += " Log joints hold missing cells and blocks at values that suit the best visited."
    joined = (
        " A skewed or curved group takes several, so clusters that run into each other were "
        "joined, in each draw, into the groups above."
    )
    return Section(
        "The MAP against the posterior",
        [
            "A cluster is one member of the model's family, such as one Gaussian."
            + joined * (account.groups is not None),
            "The MAP is the most probable partition into clusters that a search could find, from "
            "the best one that the chains visited. The VI and Binder partitions are those most "
            "like the posterior's draws as a whole. Where they agree, the choice does not matter.",
            TextTable(titles, rows, caption),
            Picture(
                lambda: plots.n_clusters(post, ax=_low_axes()),
                "How many clusters the draws have. Some may be tiny, or parts of the MAP's.",
            ),
        ],
    )


def _low_axes() -> Any:
    from mapmix.analysis.plots.style import axes_or_new

    return axes_or_new(None, (6.0, 2.6))


def _boundaries(account: Account) -> Section:
    data, best = account.data, account.result.best
    if data.constraints:
        why = (
            "Known classes, or rows that belong together, free the MAP from having to be separable."
        )
        return Section("A check on the MAP", [why])
    labels = aligned_labels(data.to_used_rows(best), data.to_used_rows(account.result))
    kept = np.isin(labels, np.argsort(-np.bincount(labels), kind="stable")[:_MOST_SEPARATED])
    rows = PreparedTable.of(Table(data.values[kept], data.columns, data.levels))
    rows = replace(rows, treatments=data.treatments)  # so that plots mark the recorded values
    found = separability(rows, labels[kept], Mixture(best.model.component))
    which = "its clusters" if kept.all() else f"its {_MOST_SEPARATED} largest clusters"
    outcome = {
        True: f"This MAP passes: each pair of {which} has a boundary.",
        False: f"Here some pair of {which} has none, for the reason in the table.",
        None: f"For some pair of {which}, that could not be decided.",
    }[found.separable]
    lines = data.to_used_rows(account.lines)[kept]
    parts: list[Part] = [
        "A theorem says that no two clusters of a MAP partition of distinct rows interleave: a "
        "simple boundary runs between them. Every MAP has this separability, even one whose "
        "clusters touch, so it checks the search and is no evidence that the clusters are far "
        f"apart. {outcome}",
        Picture(lambda: _draw_boundaries(found), "The boundaries between the MAP's clusters."),
        pair_table(found, lines, account.origin.place),
    ]
    return Section("A check on the MAP", parts)


def _draw_boundaries(found: Any) -> Any:
    ax = plots.clusters(found, max_pairs=6)
    ax.set_title("", loc="left")
    return ax


def _chains(account: Account, post: Posterior) -> Section:
    n_chains, n_draws = post.n_clusters.shape
    numbers = account.diagnosis.table[["mean", "sd", "r_hat", "ess_bulk"]]
    caption = "R-hat is near 1 when the chains have seen the same partitions. "
    caption += "ESS is the effective number of draws."
    if len(numbers) > _MOST_QUANTITIES:
        worst = numbers.r_hat[4:].nlargest(_MOST_QUANTITIES - 4).index
        numbers = numbers.loc[[*numbers.index[:4], *worst]]
        caption += " Of the hyperparameters, these mixed worst."
    forms = (",.5g", ",.3g", ".3f", ",.0f")
    rows = [
        [name.replace("n_clusters", "clusters").replace("_", " ")]
        + [
            "" if np.isnan(x) else f"{x:{form if abs(x) < 999 else ',.0f'}}"
            for x, form in zip(values, forms, strict=True)
        ]
        for name, values in numbers.iterrows()
    ]
    return Section(
        "Can the probabilities be trusted?",
        [
            f"They rest on {counted(n_chains, 'chain')} of {counted(n_draws, 'draw')}, each after "
            f"{counted(post.tune, 'discarded sweep')}. "
            + account.origin.reworded(account.diagnosis.verdict),
            TextTable(["Quantity", "Mean", "SD", "R-hat", "ESS"], rows, caption),
            Picture(lambda: plots.trace(post), "Chains that agree overlap, and have no trend."),
        ],
    )


def _model(post: Posterior) -> Section:
    component, prior = post.model.component, post.model.partition_prior
    families = component.parts if isinstance(component, Product) else (component,)
    settings: list[tuple[Any, dict[str, Any]]] = [(each, each.hyperparameters) for each in families]
    settings += [(prior, {x.name: getattr(prior, x.name) for x in fields(prior)})]
    rows = [
        [f"{type(owner).__name__}: {name}", _shown(value)]
        for owner, values in settings
        for name, value in values.items()
        if value is not None and name != "levels"
    ]
    caption = "Those that were sampled are at typical values."
    parts: list[Part] = [
        f"Each cluster has the family {' times '.join(type(each).__name__ for each in families)}, "
        f"and the partition has the prior {type(prior).__name__}.",
        TextTable(["Hyperparameter", "Value"], rows, caption),
    ]
    if blocks := getattr(component, "blocks", None):
        names = (", ".join(post.data.columns[j] for j in block) for block in blocks)
        parts.append(f"Blocks of columns, independent within a cluster: {' | '.join(names)}.")
    return Section("The model", parts)


def _shown(value: object) -> str:
    if isinstance(value, tuple | list):
        return listed([f"({_shown(x)})" if np.ndim(x) else _shown(x) for x in value], 12)
    if not isinstance(value, float | np.ndarray):
        return str(value)
    is_covariance = np.ndim(value) == 2 and np.array_equal(value, np.transpose(value))
    numbers = np.diag(value) if is_covariance else np.ravel(value)
    text = listed([f"{number:.4g}" for number in numbers], 12)
    return f"diagonal: {text}" if is_covariance else text
