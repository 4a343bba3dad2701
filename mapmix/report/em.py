"""What to say about a block-diagonal mixture fitted by EM."""

import numpy as np

import mapmix as mm
from mapmix.data.table import Table
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.models.covariance_structure import describe
from mapmix.report import content
from mapmix.report.content import Findings, Picture, Section, TextTable, counted

_MOST_MODELS = 10
_PROPERTIES = ("Volume", "Shape", "Orientation")
_LETTERS = {"E": "equal", "V": "varies"}


def em_findings(fit: BlockMixtureFit, table: Table) -> Findings:
    probabilities, kept = fit.predict_proba(table), np.flatnonzero(fit.block_of_column >= 0)
    modelled = table.select(kept.tolist())
    facts = content.cluster_facts(fit.labels, probabilities)
    sections = [content.clusters_section(modelled, fit.labels, probabilities)]
    if len(kept):
        ending = "converged" if fit.converged else "had not converged"
        facts |= {
            "Model": f"Gaussian mixture by EM: {describe(fit.structure, fit.columns)}",
            "BIC": f"{fit.bic:,.2f}, from log likelihood {fit.log_likelihood:,.2f} and "
            f"{counted(fit.n_parameters, 'parameter')}",
            "Diagnostics": f"EM {ending} after {counted(fit.n_iter, 'iteration')}. {_lead(fit)}",
        }
        sections += [_blocks_section(fit, table), _choice_section(fit)]
    return Findings(
        headline=content.headline(fit.labels, fit.n_clusters),
        labels=fit.labels,
        probabilities=probabilities,
        facts=facts,
        notes=fit.notes,
        set_aside=[name for name in table.columns if name not in modelled.columns],
        sections=sections,
    )


def _lead(fit: BlockMixtureFit) -> str:
    """How clearly the number of clusters won, on the scale of Kass & Raftery (1995)."""
    tried = fit.table().query("status in ('fitted', 'stopped early')")
    rivals = tried[tried.n_components != fit.n_clusters]
    if rivals.empty:
        return "No other number of clusters was fitted."
    rival = rivals.loc[rivals[fit.criterion].idxmax()]
    gap = getattr(fit, fit.criterion) - rival[fit.criterion]
    strength = "clear" if gap > 10 else "fairly clear" if gap > 6 else "a close call"
    return (
        f"The number of clusters is {strength}: the best rival has {rival.n_components}, with "
        f"{fit.criterion.upper()} {abs(gap):,.1f} {'lower' if gap >= 0 else 'higher'}."
    )


def _blocks_section(fit: BlockMixtureFit, table: Table) -> Section:
    rows = []
    for block in fit.structure:
        volume, shape, orientation = tuple(block.letters)
        traits = [_LETTERS.get(shape, "round"), _LETTERS.get(orientation, "along the axes")]
        names = content.listed([fit.columns[j] for j in block.columns], 40)
        rows.append(
            [names, block.model, _LETTERS[volume], *(traits if block.columns[1:] else ["", ""])]
        )
    pictures = [Picture(lambda: mm.plots.ellipses(fit, table), "The fitted components.")]
    if np.sum(fit.block_of_column >= 0) > 2:
        caption = "Correlations within clusters, with each group outlined."
        pictures.append(Picture(lambda: mm.plots.block_pattern(fit), caption))
    return Section(
        "Groups of columns",
        [
            "Within a cluster, columns of different groups are independent. In each group the "
            "clusters' volume, shape and orientation are either equal or free to vary.",
            TextTable(["Columns", "Model", *_PROPERTIES], rows),
            *pictures,
        ],
    )


def _choice_section(fit: BlockMixtureFit) -> Section:
    tried = fit.table()
    best_of_each = tried.drop_duplicates("n_components").head(_MOST_MODELS)
    rows = [
        [
            str(m.n_components),
            m.model,
            str(m.n_parameters),
            f"{m.bic:,.1f}",
            f"{m.icl:,.1f}",
            m.status,
        ]
        for m in best_of_each.itertuples()
    ]
    titles = ["Clusters", "Model", "Parameters", "BIC", "ICL", "Status"]
    caption = "The best model for each number of clusters. A higher BIC or ICL is better."
    opening = f"The search tried {counted(len(tried), 'model')}. {_lead(fit)}"
    picture = Picture(lambda: mm.plots.bic(fit), "The models' scores, by number of clusters.")
    return Section("Why this model?", [opening, TextTable(titles, rows, caption), picture])
