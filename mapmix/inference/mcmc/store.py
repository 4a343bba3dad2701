"""What the chains have drawn so far, kept within a budget of memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mapmix.arrays import Floats, Ints
from mapmix.inference.mcmc.chain import ACCEPTED, PROPOSED, QUANTITIES, Record


class Stretch(NamedTuple):
    """Sweeps that share one value of everything latent but the partition."""

    record: Record
    latent: Floats


class Best(NamedTuple):
    rank: tuple[float, int]  # the log joint, then minus the chain
    labels: Ints
    latent: Floats


class Draws:
    """Every draw's quantities, and every ``thin``-th draw's labels and latent values."""

    def __init__(
        self, shape: tuple[int, int, int], n_latent: int, budget: int, least_thin: int = 1
    ) -> None:
        n_chains, n_draws, n_rows = shape
        affordable = max(1, budget // (n_chains * (n_rows + 8 * n_latent)))
        self.thin = least_thin * -(-n_draws // (affordable * least_thin))
        self._handed_over = self.thin  # the spacing of what chains keep; ``thin`` may yet grow
        n_stored = -(-n_draws // self.thin)
        self.quantities = np.empty((n_chains, n_draws, len(QUANTITIES)))
        self.labels: NDArray[Any] = np.zeros((n_chains, n_stored, n_rows), dtype=np.int8)
        self.latent = np.zeros((n_chains, n_stored, n_latent))
        self.budget, self.done, self.proposed, self.accepted = budget, 0, 0, 0
        self.best: Best | None = None

    def to_store(self, n_sweeps: int) -> Ints:
        """Which of the next sweeps' labels to hand over."""
        return np.arange(-self.done % self._handed_over, n_sweeps, self._handed_over)

    def take(self, chain: int, stretches: list[Stretch], keep: bool) -> None:
        """Note a chain's best partition and, with ``keep``, store the sweeps as its next draws."""
        first = self.done
        for record, latent in stretches:
            self.proposed += int(record.tally[PROPOSED])
            self.accepted += int(record.tally[ACCEPTED])
            # A tie goes to the first chain, wherever the rounds happen to end.
            rank = (float(record.best_log_joint[0]), -chain)
            if self.best is None or rank > self.best.rank:
                self.best = Best(rank, record.best_labels, latent)
            if keep:
                self.write(
                    chain, first, record.quantities, record.labels, latent, self._handed_over
                )
                first += len(record.quantities)

    def write(
        self,
        chain: int,
        first: int,
        quantities: Floats,
        labels: NDArray[Any],
        latent: Floats,
        spacing: int,
    ) -> None:
        """Draws from number ``first`` on; the labels are those of multiples of ``spacing``."""
        self.quantities[chain, first : first + len(quantities)] = quantities
        self._widen(int(labels.max(initial=0)))
        numbers = np.arange(first + -first % spacing, first + len(quantities), spacing)
        kept = slice(None) if spacing == self.thin else numbers % self.thin == 0
        self.labels[chain, numbers[kept] // self.thin] = labels[kept]
        self.latent[chain, numbers[kept] // self.thin] = latent[kept] if latent.ndim > 1 else latent

    def _widen(self, largest_label: int) -> None:
        while largest_label > np.iinfo(self.labels.dtype).max:
            step = 2 if 2 * self.labels.nbytes + self.latent.nbytes > self.budget else 1
            self.labels = self.labels[:, ::step].astype(f"i{2 * self.labels.itemsize}")
            self.latent, self.thin = self.latent[:, ::step].copy(), self.thin * step
