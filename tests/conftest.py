import os
from pathlib import Path

import pytest

# Parallel test workers would otherwise each start a thread for every core.
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def reference():
    """The folder that holds NIST's sets, which are not part of the project."""
    folder = os.environ.get("BAYESLIN_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYESLIN_REFERENCE_DATA is not set")
    return Path(folder)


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
