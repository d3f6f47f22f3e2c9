import gc

import pytest
import torch

import rlpipe_flows  # noqa: F401  Turns telemetry off before a test imports Prefect or MLflow.
from harness import Lab

LONGEST = (
    "test_shipping",
    "test_cluster",
    "test_sweeps",
    "test_soak",
    "test_compiler",
    "test_unity",
    "test_extending",
    "test_packaging",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST)  # So that the workers end together.
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))
    gc.freeze()  # The libraries' objects last, and each search of them takes a while.


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)
