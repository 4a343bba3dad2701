"""Normal components whose covariances share one block-diagonal pattern.

Each block of columns has an independent Normal-inverse-Wishart prior, with the same kappa0 and nu0,
so a cluster's marginal is the product of its blocks'. This is the Bayesian counterpart of
Galimberti & Soffritti's model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from mapmix.arrays import Floats, Ints
from mapmix.data.labels import as_labels
from mapmix.data.positions import as_blocks, block_positions
from mapmix.data.table import Table
from mapmix.models import arguments
from mapmix.models.algebra import NUMPY, Algebra, cluster_rows
from mapmix.models.component import Encoding
from mapmix.models.families.gaussian.column_blocks import resample_blocks
from mapmix.models.families.gaussian.gaussians import Gaussians
from mapmix.models.families.gaussian.normal_inverse_wishart import (
    NormalInverseWishart,
    encode_blocks,
)
from mapmix.models.families.gaussian.wishart_hyperpriors import WishartHypermodel
from mapmix.models.families.gaussian.wishart_steps import summarise
from mapmix.models.geometry import Curvature, Quadratic
from mapmix.models.hyperpriors import Hypermodel, Step, Values

Blocks = tuple[tuple[int, ...], ...]


@dataclass(frozen=True, eq=False, repr=False)
class BlockDiagonalNIW(NormalInverseWishart):
    """``NormalInverseWishart`` with groups of columns that are independent within each cluster.

    ``blocks`` lists the groups, by column name or position. If it is left out, ``mm.sample`` draws
    it along with the partition of the rows, and other functions use the best one found. Entries of
    ``sigma0`` between blocks play no part. MAP clusters are separated by within-block quadrics.
    """

    blocks: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        arguments.check_fields(self, blocks=as_blocks)

    def for_table(self, table: Table) -> Self:
        full = super().for_table(table)
        if self.blocks is None:
            return full
        blocks = block_positions(self.blocks, table.columns, "blocks")
        return replace(full, blocks=tuple(tuple(sorted(block)) for block in blocks))

    @staticmethod
    def formula(X: Any, labels: Any, algebra: Algebra, **prior: Any) -> Any:
        return sum(
            NormalInverseWishart.formula(X[:, columns], labels, algebra, **part)
            for columns, part in _by_block(**prior)
        )

    def _parts(self) -> list[tuple[list[int], NormalInverseWishart]]:
        parts = _by_block(**self.hyperparameters)
        return [(columns, NormalInverseWishart(**part)) for columns, part in parts]

    def encode(self, X: Floats) -> Encoding:
        parts = self._parts()
        return encode_blocks([prior for _, prior in parts], [X[:, columns] for columns, _ in parts])

    def hypermodel(self, X: Floats) -> Hypermodel:
        return WishartHypermodel(self, X, self.blocks) if self.blocks else _SampledBlocks(self, X)

    def with_values(self, values: Values) -> Self:
        """A draw of ``blocks`` gives the block of each column."""
        blocks = {"blocks": _blocks_of(values["blocks"])} if "blocks" in values else {}
        return super().with_values(values | blocks)

    def curvatures(self) -> tuple[Curvature, ...]:
        within = self.sigma0 * (self.structure[:, None] == self.structure)
        linear, elliptic, _ = NormalInverseWishart(self.mu0, sigma0=within).curvatures()
        pairs = [pair for block in self.blocks for pair in combinations_with_replacement(block, 2)]
        return linear, elliptic, Curvature("block-quadratic", products=tuple(pairs))

    def expected_log_likelihood(self, rows: Floats) -> Quadratic:
        d = rows.shape[1]
        centre, constant, quadratic = np.empty(d), 0.0, np.zeros((d, d))
        for columns, prior in self._parts():
            part = prior.expected_log_likelihood(rows[:, columns])
            centre[columns], quadratic[np.ix_(columns, columns)] = part.centre, part.quadratic
            constant += part.constant
        return Quadratic(centre, constant, np.zeros(d), quadratic)

    def draw_parameters(
        self, X: Floats, labels: Ints, n_clusters: int, rng: np.random.Generator
    ) -> Gaussians:
        d = X.shape[1]
        means, roots = np.empty((n_clusters, d)), np.zeros((n_clusters, d, d))
        for columns, prior in self._parts():
            part = prior.draw_parameters(X[:, columns], labels, n_clusters, rng)
            means[:, columns], roots[:, *np.ix_(columns, columns)] = part.means, part.roots
        return Gaussians(means, roots)

    @property
    def structure(self) -> Ints:
        """The block of each column."""
        numbers = np.empty(len(self.mu0), dtype=np.int64)
        for number, block in enumerate(self.blocks):
            numbers[list(block)] = number
        return as_labels(numbers)


class _SampledBlocks(WishartHypermodel):
    """The blocks are drawn too, under a uniform prior on the partitions of the columns."""

    def __init__(self, family: BlockDiagonalNIW, X: Floats) -> None:
        super().__init__(family, X, [range(X.shape[1])])

    def start(self) -> Values:
        return super().start() | {"blocks": np.arange(len(self.floor))}

    def hyperparameters(self, values: Values, algebra: Algebra = NUMPY) -> Values:
        return super().hyperparameters(values, algebra) | {"blocks": values["blocks"]}

    def given(self, X: Floats, labels: Ints) -> Step:
        rows, spread = self.scales.standardise(X), self.scales.spread
        _, sizes, means, scatters = summarise(rows, labels, np.array([0, X.shape[1]]))

        def step(values: Values, rng: np.random.Generator) -> Values:
            values = self.given_blocks(rows, labels, _blocks_of(values["blocks"]))(values, rng)
            prior = self.family.with_values(self.hyperparameters(values))
            weights = prior.kappa0 * sizes / (prior.kappa0 + sizes)
            offsets = np.sqrt(weights)[:, None] * (means - self.scales.standardise(prior.mu0))
            between = offsets[:, :, None] * offsets[:, None] * (1 + 1e-12 * np.eye(len(spread)))
            scale = prior.nu0 * prior.sigma0 / np.outer(spread, spread)
            scales = np.vstack([scale[None], scale + scatters + between])
            return values | {
                "blocks": resample_blocks(scales, sizes, prior.nu0, values["blocks"], rng)
            }

        return step


def _by_block(blocks: Blocks, mu0: Any, sigma0: Any, **shared: Any) -> Iterator[Any]:
    for columns in map(list, blocks):
        yield columns, {"mu0": mu0[columns], "sigma0": sigma0[columns][:, columns], **shared}


def _blocks_of(structure: Ints) -> Blocks:
    return tuple(
        tuple(each.tolist()) for each in cluster_rows(np.arange(len(structure)), structure)
    )
