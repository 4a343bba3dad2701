"""The recursion over subsets against a list of all partitions."""

import numpy as np
import pytest

import mapmix as mm
from mapmix.inference.subsets import best_partition


@pytest.mark.parametrize("most_parts", [None, 1, 2, 3])
@pytest.mark.parametrize("size", [1, 2, 4, 6])
def test_no_partition_scores_higher(size, most_parts):
    scores = np.random.default_rng(size).normal(size=2**size)
    totals = [
        scores[np.bincount(labels, 2 ** np.arange(size)).astype(int)].sum()
        for labels in mm.all_partitions(size)
        if labels.max() < (most_parts or size)
    ]
    parts = best_partition(scores, most_parts)
    assert sorted(np.concatenate(parts)) == list(range(size))
    assert sum(scores[(2**part).sum()] for part in parts) == pytest.approx(max(totals))
