import subprocess
import sys

import numpy as np
import pytest

import rlpipe
from harness import TESTS, Lab
from rlpipe.errors import RlpipeError
from rlpipe.tensorfile import read_state, write_state


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("policy")).single("toys:Choice-v0").train().weights()


def test_acts_on_batches_and_plays_its_own_env(path):
    policy = rlpipe.load_policy(path.parent)
    assert policy.act([[-1], [1]]).tolist() == [5, 6]
    envs = policy.make_env(8, seed=0)
    observations = envs.reset()[0]
    np.testing.assert_array_equal(observations, policy.make_env(8, seed=0).reset()[0])
    assert envs.step(policy.act(observations))[1].tolist() == [1] * 8


def test_refuses_observations_that_it_would_misread(path):
    with pytest.raises(ValueError, match=r"shape \(batch, 1\), got \(1,\)"):
        rlpipe.load_policy(path).act(np.ones(1))
    with pytest.raises(ValueError, match="non-finite"):
        rlpipe.load_policy(path).act([[np.nan]])


def test_a_policy_file_imports_neither_its_env_nor_the_trainer(path):
    script = f"""
import sys, rlpipe
policy = rlpipe.load_policy({str(path)!r})
assert policy.act([[1]]).tolist() == [6]
assert not {{"toys", "gymnasium", "lightning", "mlflow"}} & sys.modules.keys()
policy.make_env(1, 0)
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=TESTS, capture_output=True, text=True
    )
    assert "if you trust it, `import toys` first" in result.stderr


def test_damaged_and_newer_files_are_refused(path, tmp_path):
    other = tmp_path / "policy.safetensors"
    other.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(RlpipeError, match="cannot read the policy file"):
        rlpipe.load_policy(other)
    write_state(other, "policy", 2, read_state(path, "policy", 1))
    with pytest.raises(RlpipeError, match="format version 2"):
        rlpipe.load_policy(other)
