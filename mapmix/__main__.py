"""``python -m mapmix`` is the ``mapmix`` command."""

from mapmix.cli import main

if __name__ == "__main__":
    main()
