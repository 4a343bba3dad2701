"""Hyperparameters of the Normal-inverse-Wishart prior."""

from mapmix.models.normal_learning import NormalLearner


class WishartLearner(NormalLearner):
    pass
