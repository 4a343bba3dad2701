"""Block-diagonal covariance structures (Galimberti & Soffritti 2013).

One partition of the variables is shared by all components. In each block, component k has

    Sigma_k = volume_k * orientation_k @ diag(shape_k) @ orientation_k'

and a model's three letters say whether volume, shape and orientation are Equal across components,
Variable, or the Identity (Celeux & Govaert 1995). A single variable has only a volume: E or V.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapmix.arrays import Floats

MODELS = (
    "EII", "VII", "EEI", "VEI", "EVI", "VVI", "EEE",
    "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV",
)  # fmt: skip
UNIVARIATE_MODELS = ("E", "V")


class Block(NamedTuple):
    """Some columns, by position, and their spectral model."""

    columns: tuple[int, ...]
    model: str

    @property
    def letters(self) -> str:
        """The model in three letters; a single variable is a diagonal block."""
        return {"E": "EEI", "V": "VVI"}.get(self.model, self.model)

    @property
    def is_diagonal(self) -> bool:
        return self.letters[2] == "I"

    def n_parameters(self, n_components: int) -> int:
        """Free parameters in the components' covariances.

        >>> Block((0, 1, 2, 3), "VEV").n_parameters(3)
        24
        """
        size, copies = len(self.columns), {"I": 0, "E": 1, "V": n_components}
        volume, shape, orientation = (copies[letter] for letter in self.letters)
        return volume + shape * (size - 1) + orientation * size * (size - 1) // 2


Structure = tuple[Block, ...]


def make_structure(blocks: Iterable[tuple[Iterable[int], str]]) -> Structure:
    """The one spelling of a structure: sorted, and with one letter for a single variable."""
    pairs = [(tuple(sorted(map(int, columns))), model) for columns, model in blocks]
    return tuple(sorted(Block(cols, model if len(cols) > 1 else model[0]) for cols, model in pairs))


def count_parameters(structure: Structure, n_components: int, equal_weights: bool = False) -> int:
    """Free parameters of the mixture: weights, means and covariances."""
    means = n_components * sum(len(block.columns) for block in structure)
    weights = 0 if equal_weights else n_components - 1
    return weights + means + sum(block.n_parameters(n_components) for block in structure)


def finest_blocks(structure: Structure) -> list[list[int]]:
    """The identifiable partition: a diagonal model leaves each of its variables independent.

    >>> finest_blocks((Block((0, 2), "VEI"), Block((1, 3), "VVV")))
    [[0], [1, 3], [2]]
    """
    alone = [[column] for block in structure if block.is_diagonal for column in block.columns]
    return sorted(alone + [list(block.columns) for block in structure if not block.is_diagonal])


def describe(structure: Structure, names: Sequence[str] | None = None) -> str:
    """A structure in one line.

    >>> describe((Block((0, 2), "VEI"), Block((1,), "E")), ["a", "b", "c"])
    'VEI(a, c) + E(b)'
    """
    return " + ".join(
        f"{model}({', '.join(str(j) if names is None else names[j] for j in columns)})"
        for columns, model in structure
    )


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Each component's covariance as volume * orientation @ diag(shape) @ orientation.T."""

    columns: tuple[int, ...]
    volume: Floats  # (component,)
    shape: Floats  # (component, axis), with product 1
    orientation: Floats  # (component, column, axis), orthonormal


def spectrum_of(covariances: Floats, columns: tuple[int, ...]) -> Spectrum:
    """The decomposition of one block, longest axis first."""
    variances, axes = np.linalg.eigh(covariances[:, columns][:, :, columns])
    volume = np.exp(np.log(variances).mean(axis=1))
    return Spectrum(columns, volume, variances[:, ::-1] / volume[:, None], axes[:, :, ::-1])


def direct_sum(spectra: Sequence[Spectrum]) -> Spectrum:
    """The whole matrix from its blocks, whose columns it lists in turn (Proposition 2).

    volume = prod volume_g^(p_g / p), shape = (+) shape_g volume_g / volume, orientation = (+) D_g.
    """
    from scipy.linalg import block_diag

    columns = tuple(column for block in spectra for column in block.columns)
    volume = np.prod([b.volume ** (len(b.columns) / len(columns)) for b in spectra], axis=0)
    shape = np.hstack([block.shape * (block.volume / volume)[:, None] for block in spectra])
    by_component = zip(*(block.orientation for block in spectra), strict=True)
    return Spectrum(columns, volume, shape, np.array([block_diag(*axes) for axes in by_component]))
