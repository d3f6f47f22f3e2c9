import pytest

import rlpipe_flows  # noqa: F401  Turns telemetry off before a test imports Prefect or MLflow.
from harness import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
