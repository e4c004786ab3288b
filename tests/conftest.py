import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    """The folder of reference data, which is not part of the project."""
    folder = os.environ.get("BAYESLIN_REFERENCE_DATA")
    if not folder:
        pytest.skip("BAYESLIN_REFERENCE_DATA is not set")
    return Path(folder)
