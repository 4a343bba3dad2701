import pytest

import mapmix as mm


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return mm.read_table(path, **options)

    return write_and_read
