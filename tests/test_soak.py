"""The short version of benchmarks/soak.py."""

import soak


def test_kills_leave_no_trace(tmp_path):
    kills = [("pole", "saving"), ("pong", "training"), ("pong", "finishing")]
    kills += [("pong-pong-frozen", "saving")]
    project, suffered = soak.disturbed(tmp_path / "disturbed", 1, kills, seed=0)
    assert len(suffered) >= 3
    reference = soak.build_reference(tmp_path / "reference", 1)
    assert soak.faults(project, reference) == []
    reference.path("train", "pole", "policy.safetensors").write_bytes(b"")
    assert soak.faults(project, reference) == ["pole: weights"]
