"""Which release this is."""

from importlib import metadata


def version() -> str:
    try:
        return metadata.version("mapmix")
    except metadata.PackageNotFoundError:
        return "(source tree)"
