"""A climb ends where no row's move, and no merge, raises the closed-form log joint."""

from itertools import combinations

import numpy as np
import pytest
from normal_priors import components

import mapmix as mm
from mapmix.data.labels import as_labels
from mapmix.data.reading import as_table
from mapmix.inference.state.climbing import climb
from mapmix.inference.state.partition import Partition


def neighbours(labels):
    for row, target in np.ndindex(len(labels), labels.max() + 2):
        yield np.where(np.arange(len(labels)) == row, target, labels)
    for a, b in combinations(range(labels.max() + 1), 2):
        yield np.where(labels == a, b, labels)


@pytest.mark.parametrize("family", ["Normal", "NIW"])
@pytest.mark.parametrize("seed", range(4))
def test_no_neighbour_of_the_summit_is_higher(seed, family):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 2)) + rng.normal(0, 4, (6, 2))[rng.integers(6, size=40)]
    model = mm.Mixture(components(2)[family]).for_table(as_table(X))
    climb(partition := Partition(X, model, as_labels(rng.integers(20, size=40))))
    summit = model.log_joint(X, partition.labels)
    assert partition.log_joint == pytest.approx(summit)
    assert max(model.log_joint(X, each) for each in neighbours(partition.labels)) < summit + 1e-8
