import errno

import pytest
import torch

from harness import same_tensors
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.files import read_json
from rlpipe.layout import checkpoint_step, list_checkpoints
from rlpipe.replay.buffer import Replay
from rlpipe.training.checkpoints import Checkpoints
from study import Listener


def cartpole(lab):
    return lab.single("CartPole-v1", agent={"replay_capacity": 200}, train={"checkpoint_every": 80})


def stopped(study, step):
    with pytest.raises(Interrupted, match=f"stopped at step {step}"):
        study.train(monitor=Listener(step))
    return study


def steps(study):
    return list(map(checkpoint_step, list_checkpoints(study.checkpoints())))


def test_the_last_five_are_kept_with_their_policies_and_no_older_replay(lab):
    study = stopped(cartpole(lab), 300).train()
    assert steps(study) == [480, 560, 640, 720, 800]
    policies = list_checkpoints(study.outputs("train") / "extras" / "checkpoints")
    assert list(map(checkpoint_step, policies)) == steps(study)
    assert same_tensors(policies[-1], study.weights())
    oldest = min((study.checkpoints() / "replay").glob("actions-*"))
    assert 480 - 200 - 80 <= int(oldest.name.split("-")[1]) <= 480 - 200


@pytest.mark.parametrize("pattern", ["step-*", "replay/rewards-*"])
def test_a_truncated_checkpoint_gives_way_to_the_one_before(lab, pattern):
    study = stopped(cartpole(lab), 400)
    latest = max(study.checkpoints().glob(pattern))
    latest.write_bytes(latest.read_bytes()[:-20])
    study.train(monitor=(listener := Listener()))
    assert "Skipping" in listener.notes[0] and listener.notes[-1] == "Resuming from step 320."
    assert same_tensors(study.weights(), cartpole(lab).train().weights())


def test_a_full_disk_loses_no_checkpoint(lab, monkeypatch):
    study = stopped(cartpole(lab), 400)
    before = steps(study)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr("os.fsync", full)
        study.train()
    assert steps(study) == before and not list(study.checkpoints().rglob("*.partial"))
    assert same_tensors(study.train().weights(), cartpole(lab).train().weights())


def test_an_env_that_cannot_be_restored_starts_afresh_without_a_false_transition(lab):
    study = lab.single("toys:Unseeded-v0", env={"kwargs": {"longest": 50}, "stack": 2})
    assert any("not be repeatable" in text for text in study.probes["x"].warnings)
    stopped(study, 400).train(monitor=(listener := Listener()))
    assert "new episodes start here" in listener.notes[-1]
    record = read_json(study.outputs("train") / "run.json")
    assert record["resumes"] == [{"env_steps": 400, "exact": False}]

    replay = Replay(study.probes["x"].spaces, 4, 2000)
    Checkpoints(study.checkpoints()).load(replay, listener)
    batch = replay.gather(torch.arange(800 - 8), 3, 0.9, False)
    tags = torch.cat([batch.observation, batch.next_observation], 1)[:, ::2]
    assert ((tags == 0) | (tags == tags[:, -1:])).all()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("observation", r"environment 0 gave a non-finite observation \(nan\) at step 600"),
        ("reward", r"environment 0 gave a non-finite reward \(inf\) at step 600"),
        ("loss", r"training diverged: loss became (inf|nan) at step 6\d\d"),
    ],
)
def test_a_non_finite_value_stops_the_run_and_the_last_checkpoint_stays(lab, fault, message):
    env = {"kwargs": {"fault": fault, "at": 100}}
    study = lab.single("toys:Faulty-v0", env=env, train={"checkpoint_every": 290})
    with pytest.raises(RlpipeError, match=message):
        study.train()
    assert steps(study) == [292, 580]
    assert not study.weights().exists()


def test_the_best_policy_outlasts_later_ones_and_an_interruption(lab, monkeypatch):
    returns = iter([0, 5, 9, 2, 1])
    monkeypatch.setattr(
        "rlpipe.training.supervisor.summarize",
        lambda _: {"return_mean": next(returns), "return_std": 0},
    )
    train = {"checkpoint_every": 200, "validation": {"every": 200}}
    sections = {"train": train, "warmup": {"steps": 100}, "evaluate": {"policy": "best"}}
    study = lab.single("CartPole-v1", **sections)
    with pytest.raises(Interrupted):
        study.train(monitor=Listener(700))
    folder = study.train().outputs("train")
    at_400 = folder / "extras/checkpoints/step-0000000400.safetensors"
    assert (folder / "best.safetensors").read_bytes() == at_400.read_bytes()
    assert read_json(folder / "metrics.json")["best_env_steps"] == 400
    study.weights().unlink()
    assert study.evaluate()["policy"] == "best"
    with pytest.raises(RlpipeError, match="chosen by validation, which is off"):
        lab.single("CartPole-v1", **sections | {"train": {"validation": {"episodes": 0}}})
