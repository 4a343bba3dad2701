"""Run chains side by side in short rounds, with a progress bar and a prompt Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import joblib
import numpy as np

from mapmix.inference.mcmc.chain import Chain
from mapmix.inference.mcmc.store import Store
from mapmix.inference.mcmc.sweeps import Moves
from mapmix.inference.progress import progress_bar

_ROUND_SECONDS = 0.3


class Runner:
    """How draws are cut into rounds never changes them. A draw is ``stride`` sweeps."""

    def __init__(
        self, chains: list[Chain], store: Store, stride: int, n_jobs: int, progress: bool
    ) -> None:
        self.chains, self.store, self.stride, self.progress = chains, store, stride, progress
        self.interrupted, self.sweeps = False, 0
        self._parallel = joblib.Parallel(n_jobs, prefer="threads", max_nbytes=None, batch_size=1)
        self._round = float(np.clip(200_000 // chains[0].partition.clusters.rows.size, 1, 200))

    @contextmanager
    def running(self) -> Iterator[None]:
        """While in this block, Ctrl-C ends the run after the current round."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        previous = signal.signal(signal.SIGINT, self._interrupt) if in_main_thread else None
        try:
            with self._parallel:
                yield
        finally:
            if previous is not None:
                signal.signal(signal.SIGINT, previous)

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True

    def tune(self, moves: Moves, n_sweeps: int) -> None:
        self._advance("Tuning", moves, n_sweeps, 1, keep=False)

    def draw(self, moves: Moves, n_draws: int, title: str = "Sampling") -> None:
        self._advance(title, moves, n_draws, self.stride, keep=True)

    def _advance(self, title: str, moves: Moves, n_draws: int, stride: int, keep: bool) -> None:
        advance, store = joblib.delayed(Chain.advance), self.store
        with progress_bar(title, n_draws, self.progress) as report:
            while n_draws > 0 and not self.interrupted:
                length, started = (
                    min(max(1, int(self._round / stride)), n_draws),
                    time.perf_counter(),
                )
                stored = store.to_store(length if keep else 0)
                jobs = (advance(chain, moves, length, stride, stored) for chain in self.chains)
                results = self._parallel(jobs)
                self.chains = [chain for chain, _ in results]
                for number, (_, stretch) in enumerate(results):
                    store.take(number, stretch, keep)
                store.done += length if keep else 0
                n_draws, self.sweeps = n_draws - length, self.sweeps + length * stride
                report(length)
                self._round = length * stride * _ROUND_SECONDS / (time.perf_counter() - started)
