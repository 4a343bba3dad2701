"""Ctrl-C ends the command at once, whatever it is doing.

Python answers a signal only when compiled code returns, so a thread waits for it instead. Nothing
is on the disk before the last step, so until then the process can simply end.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

EXIT_CODE_BASE = 128  # plus the signal's number, as in a shell


class _Watch:
    def __init__(self) -> None:
        self._busy = threading.Lock()
        self._is_writing = self._is_finished = False

    def start(self) -> None:
        self._heard, self._told = socket.socketpair()
        self._told.setblocking(False)
        signal.set_wakeup_fd(self._told.fileno())
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._undo_writing)
        threading.Thread(target=self._wait, daemon=True).start()

    @contextmanager
    def last_step(self) -> Iterator[None]:
        """In this block a signal is an exception, to let it clean up; after it, it is too late."""
        with self._busy:
            self._is_writing = True
            try:
                yield
                self._is_finished = True
            finally:
                self._is_writing = False

    def _undo_writing(self, number: int, _: object) -> None:
        if self._is_writing:
            self._is_writing = False  # so that a second Ctrl-C cannot cut the cleaning up short
            raise SystemExit(EXIT_CODE_BASE + number)

    def _wait(self) -> None:
        while (number := self._heard.recv(1)[0]) not in (signal.SIGINT, signal.SIGTERM):
            pass
        with self._busy:
            if not self._is_finished:
                with suppress(OSError):
                    os.write(
                        2, b"\n" * sys.stderr.isatty() + b"Interrupted; nothing was written.\n"
                    )
                os._exit(EXIT_CODE_BASE + number)


ctrl_c = _Watch()
