"""The short version of benchmarks/soak.py."""

import soak
from harness import TESTS
from scratch import Scratch
from study import Study


def test_kills_leave_no_trace(tmp_path):
    kills = [("pole", "saving"), ("pong", "training"), ("pong", "finishing")]
    kills += [("pong-pong-frozen", "saving")]
    project, suffered = soak.disturbed(tmp_path / "disturbed", 1, kills, seed=0)
    assert len(suffered) >= 3
    reference = Scratch(tmp_path / "reference")  # Built in this process, which is quicker.
    study = Study(reference.root / "models", soak.study(1), TESTS)
    for run in soak.STAGES:
        study.train(run).evaluate(run)
    assert soak.faults(project, reference) == []
    reference.path("train", "pole", "policy.safetensors").write_bytes(b"")
    assert soak.faults(project, reference) == ["pole: weights"]
