import gc

import pytest

import rlpipe_flows  # noqa: F401  Turns telemetry off before a test imports Prefect or MLflow.
from harness import Lab

LONGEST = (
    "test_shipping",
    "test_soak",
    "test_compiler",
    "test_unity",
    "test_extending",
    "test_packaging",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST)  # So that the workers end together.
    gc.freeze()  # The libraries' objects last, and each search of them takes a while.


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
