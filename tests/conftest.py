import os
from pathlib import Path

import pytest

# Parallel test workers would otherwise each start a thread for every core.
if os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "2")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def reference():
    """The folder of reference data, which is not part of the project."""
    folder = os.environ.get("BAYESLIN_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYESLIN_REFERENCE_DATA is not set")
    return Path(folder)
