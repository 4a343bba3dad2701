"""The ``mapmix`` command. Only typer loads before a command runs, so that --help is quick."""


def main() -> None:
    from mapmix.cli.app import app

    app(prog_name="mapmix")
