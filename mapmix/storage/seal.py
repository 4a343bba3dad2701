"""A checksum after the end of an HDF5 file, where its readers do not look.

HDF5 can loop for ever on a damaged heap, so damage has to be found before it opens the file.
"""

import os
import zlib
from typing import BinaryIO

_MARK, _LENGTH = b"mapmix::", 16
_CHUNK = 2**24


def add_seal(file: BinaryIO) -> None:
    seal = _seal_of(file, file.seek(0, os.SEEK_END))
    file.seek(0, os.SEEK_END)
    file.write(seal)


def check_seal(file: BinaryIO) -> None:
    """A file with no seal passes, since a netCDF tool drops it on copying or editing."""
    size = file.seek(max(file.seek(0, os.SEEK_END) - _LENGTH, 0))
    found = file.read()
    if found.startswith(_MARK) and found != _seal_of(file, size):
        raise ValueError("its bytes have changed since it was saved")
    file.seek(0)


def _seal_of(file: BinaryIO, size: int) -> bytes:
    total = 0
    file.seek(0)
    for start in range(0, size, _CHUNK):
        total = zlib.crc32(file.read(min(_CHUNK, size - start)), total)
    return _MARK + b"%08x" % total
