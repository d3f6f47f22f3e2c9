import pytest
from hypothesis import settings

import rlpipe_flows  # noqa: F401  Turns telemetry off before a test imports Prefect or MLflow.
from harness import Lab

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
