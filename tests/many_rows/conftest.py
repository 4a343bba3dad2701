import pytest


@pytest.fixture
def dask():
    """Its arrays and frames, computed in this thread."""
    dask = pytest.importorskip("dask")
    pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")
    with dask.config.set(scheduler="synchronous"):
        yield dask
