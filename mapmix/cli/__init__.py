"""The ``mapmix`` command. Only typer loads before a command runs, so that --help is quick."""

import gc
import logging

from mapmix.cli.interruption import ctrl_c


def main() -> None:
    ctrl_c.start()
    logging.disable(logging.WARNING)  # Other libraries' notices mean nothing to the command's user.
    # Most objects are made by imports and live until exit, so looking for garbage is wasted time.
    gc.set_threshold(200_000)
    from mapmix.cli.app import app

    try:
        app(prog_name="mapmix")
    finally:
        gc.freeze()
