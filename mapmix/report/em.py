"""For the statistician: why EM chose its model, and what that model is."""

import numpy as np

from mapmix.analysis import plots
from mapmix.inference.em.result import BlockMixtureFit
from mapmix.report.content import Picture, Section, TextTable, counted, listed

_MOST_MODELS = 10
_PROPERTIES = ("Volume", "Shape", "Orientation")
_LETTERS = {"E": "equal", "V": "varies"}


def em_sections(fit: BlockMixtureFit) -> list[Section]:
    return [_choice_section(fit), _blocks_section(fit)] if fit.structure else []


def convergence(fit: BlockMixtureFit) -> str:
    ending = "converged" if fit.converged else "had not converged"
    return f"EM {ending} after {counted(fit.n_iter, 'iteration')}."


def lead(fit: BlockMixtureFit) -> str:
    """How clearly the number of clusters won, on the scale of Kass & Raftery (1995)."""
    tried = fit.table().query("status in ('fitted', 'stopped early')")
    rivals = tried[tried.n_components != fit.n_clusters]
    if rivals.empty:
        return "No other number of clusters was fitted."
    rival = rivals.loc[rivals[fit.criterion].idxmax()]
    gap = getattr(fit, fit.criterion) - rival[fit.criterion]
    strength = "clear" if gap > 10 else "fairly clear" if gap > 6 else "a close call"
    return f"The number of clusters is {strength}; the runner-up is {rival.n_components}."


def _blocks_section(fit: BlockMixtureFit) -> Section:
    rows = []
    for block in fit.structure:
        volume, shape, orientation = tuple(block.letters)
        traits = [_LETTERS.get(shape, "round"), _LETTERS.get(orientation, "along the axes")]
        names = listed([fit.columns[j] for j in block.columns], 40)
        rows.append(
            [names, block.model, _LETTERS[volume], *(traits if block.columns[1:] else ["", ""])]
        )
    pictures = [Picture(lambda: plots.ellipses(fit), "The fitted components.")]
    if np.sum(fit.block_of_column >= 0) > 2:
        caption = "Correlations within clusters, with each block outlined."
        pictures.append(Picture(lambda: plots.block_pattern(fit), caption))
    return Section(
        "Blocks of columns",
        [
            "Within a cluster, columns of different blocks are independent. In each block the "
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
    opening = (
        f"A Gaussian mixture was fitted by EM, and chosen among {counted(len(tried), 'model')} by "
        f"{fit.criterion.upper()}. {convergence(fit)} Its log likelihood is "
        f"{fit.log_likelihood:,.2f}, with {counted(fit.n_parameters, 'parameter')}."
    )
    picture = Picture(lambda: plots.bic(fit), "The models' scores, by number of clusters.")
    return Section("Why this model?", [opening, TextTable(titles, rows, caption), picture])
