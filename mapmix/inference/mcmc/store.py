"""What the chains have drawn so far, kept within a budget of memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats, Ints
from mapmix.inference.mcmc.chain import Best, Stretch
from mapmix.inference.mcmc.sweeps import QUANTITIES
from mapmix.models.hyperpriors import Values


class Store:
    """Every draw's quantities, and every ``thin``-th draw's labels and latent parts.

    ``parts`` is an example of those, for their shapes.
    """

    def __init__(
        self, shape: tuple[int, int, int], parts: Values, budget: int, least_thin: int = 1
    ) -> None:
        n_chains, n_draws, n_rows = shape
        examples = {name: np.asarray(value) for name, value in parts.items()}
        bytes_a_draw = n_rows + sum(each.nbytes for each in examples.values())
        affordable = max(1, budget // (n_chains * bytes_a_draw))
        self.thin = least_thin * -(-n_draws // (affordable * least_thin))
        self._handed_over = self.thin  # the spacing of what chains keep; ``thin`` may yet grow
        stored = n_chains, -(-n_draws // self.thin)
        self.quantities = np.empty((n_chains, n_draws, len(QUANTITIES)))
        self.labels: NDArray[Any] = np.zeros((*stored, n_rows), dtype=np.int8)
        self.latent = {name: np.zeros(stored + x.shape, x.dtype) for name, x in examples.items()}
        self.budget, self.done, self.proposed, self.accepted = budget, 0, 0, 0
        self.bests: list[Best | None] = [None] * n_chains

    @property
    def best(self) -> Best | None:
        """A tie goes to the first chain, wherever the rounds happen to end."""
        return max(filter(None, self.bests), key=lambda best: best.log_joint, default=None)

    def drawn(self) -> tuple[dict[str, Floats], NDArray[Any], Values]:
        """The quantities by name, the labels and the latent parts, as far as they are filled."""
        quantities = np.moveaxis(self.quantities[:, : self.done], -1, 0).copy()
        n_stored = -(-self.done // self.thin)
        latent = {name: draws[:, :n_stored] for name, draws in self.latent.items()}
        return dict(zip(QUANTITIES, quantities, strict=True)), self.labels[:, :n_stored], latent

    def to_store(self, n_draws: int) -> Ints:
        """Which of the next draws' labels to hand over."""
        return np.arange(-self.done % self._handed_over, n_draws, self._handed_over)

    def take(self, chain: int, stretch: Stretch, keep: bool) -> None:
        """Note a chain's best partition and, with ``keep``, store the stretch as its next draws."""
        self.proposed += stretch.proposed
        self.accepted += stretch.accepted
        if (best := self.bests[chain]) is None or stretch.best.log_joint > best.log_joint:
            self.bests[chain] = stretch.best
        if keep:
            self._write(
                chain, stretch.quantities, stretch.labels, stretch.latent, self._handed_over
            )

    def begin_with(
        self, quantities: Floats, labels: NDArray[Any], latent: Values, thin: int
    ) -> None:
        """Earlier draws of every chain, whose labels are those of multiples of ``thin``."""
        for chain in range(len(quantities)):
            own = {name: draws[chain] for name, draws in latent.items()}
            self._write(chain, quantities[chain], labels[chain], own, thin)
        self.done = quantities.shape[1]

    def _write(
        self, chain: int, quantities: Floats, labels: NDArray[Any], latent: Values, spacing: int
    ) -> None:
        first, last = self.done, self.done + len(quantities)
        self.quantities[chain, first:last] = quantities
        self._widen(int(labels.max(initial=0)))
        numbers = np.arange(first + -first % spacing, last, spacing)
        kept = slice(None) if spacing == self.thin else numbers % self.thin == 0
        self.labels[chain, numbers[kept] // self.thin] = labels[kept]
        for name, draws in latent.items():
            self.latent[name][chain, numbers[kept] // self.thin] = draws[kept]

    def _widen(self, largest_label: int) -> None:
        while largest_label > np.iinfo(self.labels.dtype).max:
            needed = 2 * self.labels.nbytes + sum(draws.nbytes for draws in self.latent.values())
            step = 2 if needed > self.budget else 1
            self.labels = self.labels[:, ::step].astype(f"i{2 * self.labels.itemsize}")
            self.latent = {name: draws[:, ::step].copy() for name, draws in self.latent.items()}
            self.thin *= step
