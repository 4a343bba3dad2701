"""The search's jobs, spread over workers, with a progress bar and a prompt Ctrl-C."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from mapmix.inference.progress import progress_bar

_STEPS = 10_000  # of the progress bar


class Workers:
    def __init__(self, n_jobs: int | None) -> None:
        # Made here, since joblib's choice of backend belongs to the caller's thread.
        self._parallel = Parallel(n_jobs=n_jobs, prefer="threads", return_as="generator")
        self._left = _STEPS
        self.cancelled = np.zeros(1, dtype=bool)  # an array, so that compiled loops can watch it

    def map[Answer](
        self, job: Callable[..., Answer], cases: Sequence[Any], stages: int
    ) -> list[Answer]:
        """``job(*case)`` for each case. This is the first of about so many ``stages`` left."""
        answers, share = [], self._left // stages // max(1, len(cases))
        for answer in self._parallel(delayed(job)(*case) for case in cases):
            answers.append(answer)
            self._left -= share
            self._advance(share)
        return answers

    def run[Answer](self, work: Callable[[], Answer], progress: bool) -> Answer:
        """Python hears no signal in compiled code, so ``work`` gets a thread and this one waits."""
        outcome: Future[Answer] = Future()

        def in_background() -> None:
            try:
                with self._parallel:
                    answer = work()
                outcome.set_result(answer)
            except BaseException as error:
                outcome.set_exception(error)

        try:
            with progress_bar("Fitting mixtures", _STEPS, progress) as self._advance:
                Thread(target=copy_context().run, args=[in_background], daemon=True).start()
                while not outcome.done():
                    wait([outcome], timeout=0.1)
        except BaseException:
            self.cancelled[0] = True
            wait([outcome], timeout=0.2)  # Its loops stop at their next iteration.
            raise
        return outcome.result()
