"""What to say about a Bayesian clustering: its groups, the MAP, the posterior and the chains."""

from dataclasses import replace

import numpy as np

import mapmix as mm
from mapmix.analysis.comparison import Comparison
from mapmix.analysis.diagnostics import Diagnosis
from mapmix.analysis.separability.separation import MOST_CLUSTERS
from mapmix.arrays import Ints
from mapmix.data.table import Table
from mapmix.inference.mcmc.posterior import Posterior
from mapmix.inference.results import Estimate
from mapmix.report import content
from mapmix.report.boundaries import pair_table
from mapmix.report.content import Findings, Picture, Section, TextTable, counted
from mapmix.report.groups import doubt_picture, group_facts, groups_section
from mapmix.tables.reading import Sheet
from mapmix.workflow import Clustering

_NAMES = {"map": "MAP", "best-visited": "best visited", "vi": "VI", "binder": "Binder"}


def bayesian_findings(result: Clustering, table: Table, sheet: Sheet) -> Findings:
    kept, post, best = table.select(result.screen.kept), result.posterior, result.best
    noun = "group" if result.estimate == "groups" else "cluster"
    facts = content.cluster_facts(result.labels, result.probabilities, noun)
    sections = [content.clusters_section(kept, result.labels, result.probabilities, noun)]
    # The diagnostics say as much.
    others, doubts = {}, (post and post.doubt, result.groups and result.groups.doubt)
    if post is not None and best is not None:
        labels, diagnosis = result.data.to_used_rows(result), mm.diagnose(result)
        own = {} if result.groups else {_NAMES[result.estimate]: labels}
        comparison = mm.compare_estimates(post, {"MAP": best} | own)
        if result.groups:
            facts |= group_facts(result.groups)
            sections.append(groups_section(result.groups))
        facts |= _posterior_facts(post, best, result.estimate)
        sections.append(_posterior_section(post, labels, comparison, result.groups is None))
        if 1 < best.n_clusters <= MOST_CLUSTERS:
            lines = np.asarray(sheet.lines)
            facts["Boundaries"], section = _boundaries(post, best, labels, lines, sheet.place)
            sections.append(section)
        if blocks := getattr(post.model.component, "blocks", None):
            names = (", ".join(kept.columns[j] for j in block) for block in blocks)
            facts["Column groups"] = " | ".join(names)
        facts["Diagnostics"] = _in_the_commands_terms(diagnosis.verdict, post)
        sections += [_chains_section(post, diagnosis), _model_section(post)]
        for key, name in _NAMES.items():
            if key not in (result.estimate, "binder"):
                aligned = result.data.to_all_rows(
                    mm.aligned_labels(comparison.estimates[name][result.used], labels), -1
                )
                others[f"{key.replace('-', '_')}_cluster"] = aligned
    return Findings(
        headline=content.headline(result.labels, result.n_clusters, noun),
        labels=result.labels,
        probabilities=result.probabilities,
        facts=facts,
        notes=tuple(note for note in result.notes if note not in doubts),
        set_aside=[name for name in table.columns if name not in kept.columns],
        sections=sections,
        other_labels=others,
        outliers=result.outliers if noun == "group" else None,
    )


def _posterior_facts(post: Posterior, best: Estimate, estimate: str) -> dict[str, str]:
    chances = mm.n_clusters_posterior(post).nlargest(4).sort_index()
    odds = ", ".join(f"{k} ({chance:.0%})" for k, chance in chances.items() if chance >= 0.005)
    family, prior = type(post.model.component).__name__, post.model.partition_prior
    facts = {
        "Model": f"{family} with {prior!r}; rows are labelled by {_NAMES.get(estimate, estimate)}",
        "MAP": _scored(best),
        "Best visited": _scored(post.best_visited),
    }
    if estimate == "groups":
        facts["Model"] += ", each made of one or more of the model's clusters"
        return facts
    return facts | {"Posterior": f"numbers of clusters, however small: {odds}"}


def _scored(estimate: Estimate) -> str:
    return f"{counted(estimate.n_clusters, 'cluster')}, log joint {estimate.log_joint:,.2f}"


def _posterior_section(
    post: Posterior, labels: Ints, comparison: Comparison, by_clusters: bool
) -> Section:
    rows = [
        [
            name[0].upper() + name[1:],
            str(each.max() + 1),
            content.listed([f"{size:,}" for size in sorted(np.bincount(each), reverse=True)], 6),
            f"{comparison.table.log_joint[name]:,.2f}",
            f"{comparison.table.expected_vi[name]:.3f}",
            f"{np.sum(mm.aligned_labels(each, labels) != labels):,}",
        ]
        for name, each in (
            (name, each[post.data.used]) for name, each in comparison.estimates.items()
        )
    ]
    titles = ["Partition", "Clusters", "Sizes", "Log joint", "Expected VI", "Rows that differ"]
    caption = (
        "A higher log joint is more probable, and a lower expected variation of information (VI) "
        "more typical. Rows that differ are counted against the cluster column of labels.csv."
    )
    return Section(
        "The MAP against the posterior",
        [
            "A cluster is one member of the model's family, such as one Gaussian. The MAP is the "
            "most probable partition into clusters that a search could find, starting from the "
            "best one that the chains visited. The VI and Binder partitions are those most like "
            "the posterior's draws as a whole. Where they agree, the choice does not matter.",
            TextTable(titles, rows, caption),
            replace(comparison, warning=None).verdict,
            *([doubt_picture(post, labels)] if by_clusters else []),
            Picture(
                lambda: mm.plots.n_clusters(post),
                "How many clusters the draws have. Some may be tiny, or parts of the MAP's.",
            ),
        ],
    )


def _boundaries(
    post: Posterior, best: Estimate, labels: Ints, lines: Ints, place: str
) -> tuple[str, Section]:
    found = mm.separability(post.data, mm.aligned_labels(best, labels), best.model)
    parts: list[str | Picture | TextTable] = [
        "Any two clusters of a MAP partition of distinct rows lie on opposite sides of a simple "
        f"boundary. {found.verdict}",
        Picture(lambda: mm.plots.clusters(found), "What separates the MAP's clusters."),
        pair_table(found, lines, place),
    ]
    return found.verdict, Section("Boundaries", parts)


def _chains_section(post: Posterior, diagnosis: Diagnosis) -> Section:
    n_chains, n_draws = post.n_clusters.shape
    numbers = diagnosis.table[["mean", "sd", "r_hat", "ess_bulk"]]
    forms = (",.2f", ",.2f", ".3f", ",.0f")
    rows = [
        [name.replace("n_", "").replace("_", " ").capitalize()]
        + ["" if np.isnan(x) else f"{x:{form}}" for x, form in zip(values, forms, strict=True)]
        for name, values in numbers.iterrows()
    ]
    return Section(
        "Can the probabilities be trusted?",
        [
            f"They rest on {counted(n_chains, 'chain')} of {counted(n_draws, 'draw')}, each after "
            f"{post.tune:,} that were discarded. {_in_the_commands_terms(diagnosis.verdict, post)}",
            TextTable(
                ["Quantity", "Mean", "SD", "R-hat", "Effective draws"],
                rows,
                "R-hat is near 1 when the chains have seen the same partitions.",
            ),
            Picture(lambda: mm.plots.trace(post), "Chains that agree overlap, and have no trend."),
        ],
    )


def _in_the_commands_terms(verdict: str, post: Posterior) -> str:
    more = f"--draws {max(4 * post.n_clusters.shape[1], 500)}"
    verdict = verdict.replace(', with moves="auto"', f" with {more}")
    verdict = verdict.replace("a larger draws=", more)
    return verdict.replace("mm.sample_more(post)", more).replace(" from mm.find_map", "")


def _model_section(post: Posterior) -> Section:
    rows = [[name, _shown(value)] for name, value in post.model.component.hyperparameters.items()]
    caption = "Learned from the table, then held fixed. fit.nc has them in full."
    rows.append(["partition prior", repr(post.model.partition_prior)])
    title = type(post.model.component).__name__
    return Section("The prior", [TextTable([title, "Value"], rows, caption)])


def _shown(value: object) -> str:
    if not isinstance(value, float | np.ndarray):
        return repr(value)
    is_covariance = np.ndim(value) == 2 and np.array_equal(value, np.transpose(value))
    numbers = np.diag(value) if is_covariance else np.ravel(value)
    text = content.listed([f"{number:.4g}" for number in numbers], 12)
    return f"diagonal: {text}" if is_covariance else text
