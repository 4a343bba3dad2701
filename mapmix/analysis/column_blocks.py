"""What a block-diagonal posterior says about the columns."""

from typing import Any

import numpy as np
import pandas as pd

from mapmix.analysis.predictive.fitted import as_fit
from mapmix.models.families.gaussian.block_diagonal import BlockDiagonalNIW


def block_probabilities(post: Any) -> pd.DataFrame:
    """The posterior probability that two columns share a block, and so may be correlated.

    >>> import mapmix as mm
    >>> post = mm.sample(mm.datasets.load("iris"), mm.BlockDiagonalNIW(), draws=100, seed=1)
    >>> bool(mm.block_probabilities(post).iloc[0, 2] > 0.9)
    True
    """
    post = as_fit(post).posterior
    component, names = post.model.component, list(post.data.columns)
    if not isinstance(component, BlockDiagonalNIW):
        raise ValueError(f"blocks belong to BlockDiagonalNIW, not {type(component).__name__}")
    draws = post.latent.get("blocks", component.structure).reshape(-1, len(names))
    shared = sum(np.equal.outer(blocks, blocks).astype(int) for blocks in draws)
    return pd.DataFrame(shared / len(draws), index=names, columns=names)
