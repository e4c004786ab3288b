"""A real Dask cluster: two worker processes on loopback."""

import pytest


@pytest.fixture(scope="session")
def cluster():
    """A `distributed.LocalCluster`. Use `with cluster.get_client():` to make it the current scheduler."""
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as running:
        yield running
