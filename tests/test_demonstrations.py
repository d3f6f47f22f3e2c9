"""Recording, and learning from datasets that rlpipe or Minari itself wrote."""

import json
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from minari.data_collector import EpisodeBuffer

from harness import experiment, params
from rlpipe.algorithms.registry import parse_agent
from rlpipe.demonstrations.dataset import Demonstrations
from rlpipe.demonstrations.recording import record
from rlpipe.envs.factory import make_envs
from rlpipe.envs.params import EnvParams
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.files import read_json
from rlpipe.monitor import Monitor
from study import Listener

pytestmark = pytest.mark.filterwarnings("ignore:::minari")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))


def cloning(lab, env_id, dataset, **sections):
    agent = {"algorithm": "bc", "dataset": dataset, "batch_size": 8} | sections.pop("agent", {})
    return lab.single(env_id, agent=agent, **sections)


def everything(study):
    spec = study.spec("train")
    data = Demonstrations(parse_agent(spec.agent), spec.env, spec.spaces, np.random.default_rng(0))
    return data.lesson(np.arange(data.steps), torch.device("cpu"))


def foreign(env, actions, seed=0):
    """The id of a one-episode dataset that Minari writes with its own defaults."""
    observations = [env.reset(seed=seed)[0]]
    _, *outcomes, _ = zip(*(steps := [env.step(action) for action in actions]), strict=True)
    observations += [step[0] for step in steps]
    if isinstance(observations[0], tuple):
        observations = tuple(map(list, zip(*observations, strict=True)))
    buffer = EpisodeBuffer(None, seed, None, observations, actions, *map(list, outcomes))
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    minari.create_dataset_from_buffers("people/play-v0", [buffer], **spaces)
    return "people/play-v0"


def test_minari_reads_a_recording_whose_episodes_replay_from_their_seeds(tmp_path):
    env = EnvParams(id="toys:Counter-v0", stack=2)
    scores = record(None, env, tmp_path / "mine-v0", 30, Monitor())
    dataset, envs = minari.load_dataset("mine-v0"), make_envs(env, 1)
    assert dataset.total_steps == 30 * scores["length_mean"]
    for episode, about in zip(
        dataset, dataset.storage.get_episode_metadata(range(30)), strict=True
    ):
        seen = [envs.reset(seed=about["seed"])[0][0]]
        for action, reward in zip(episode.actions, episode.rewards, strict=True):
            observation, paid, terminated, truncated, info = envs.step([action])
            seen.append(info.get("final_obs", observation)[0])
            assert paid == reward
        np.testing.assert_array_equal(episode.observations, seen)
        assert (episode.terminations.sum(), episode.truncations[-1]) == (terminated, truncated)


def test_a_recording_replaces_nothing_and_leaves_nothing_if_stopped(tmp_path):
    env = EnvParams(id="toys:Counter-v0")
    with pytest.raises(Interrupted):
        record(None, env, tmp_path / "mine", 30, Listener(10))
    assert not list(tmp_path.iterdir())
    with pytest.raises(RlpipeError, match="already exists"):
        record(None, env, tmp_path, 1, Monitor())


def test_lessons_hold_the_recorded_stacks_and_their_returns(lab, tmp_path):
    env = {"id": "toys:Counter-v0", "stack": 3}
    record(None, EnvParams(**env), tmp_path / "mine-v0", 20, Monitor())
    lesson = everything(cloning(lab, env["id"], "mine-v0", env=env, agent={"gamma": 0.5}))
    expected = [
        [*episode.observations[t], action, sum(x / 2**k for k, x in enumerate(episode.rewards[t:]))]
        for episode in minari.load_dataset("mine-v0")
        for t, action in enumerate(episode.actions)
    ]
    assert sorted(torch.column_stack(lesson).tolist()) == sorted(expected)


def test_raw_atari_screens_become_the_frames_that_the_policy_sees(lab):
    actions, atari = [step // 5 % 6 for step in range(40)], {"size": 42, "sticky": 0, "noops": 0}
    dataset = foreign(gym.make("ALE/Pong-v5", repeat_action_probability=0), actions)
    env = {"atari": atari | {"fire": False}, "max_episode_steps": 50}
    study = cloning(lab, "ALE/Pong-v5", dataset, env=env)
    envs, lesson = make_envs(study.spec("train").env, 1), everything(study)
    envs.reset(seed=0)
    seen = np.concatenate([envs.step([action])[0] for action in actions[:-1]])
    # They were stored as JPEG, and are single screens rather than the brighter of two.
    assert np.abs(lesson.observation[1:].numpy().astype(int) - seen).mean() < 1
    assert lesson.action.tolist() == actions


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1", "toys:Side-v0"])
def test_other_raw_observations_are_preprocessed_like_the_envs(lab, env_id):
    study = cloning(lab, env_id, foreign(gym.make(env_id), [0], seed=4))
    first = make_envs(study.spec("train").env, 1).reset(seed=4)[0]
    np.testing.assert_array_equal(everything(study).observation, first)


def test_accuracy_is_measured_on_steps_that_were_not_learnt(lab, tmp_path):
    # Random actions can be memorised, and cannot be predicted.
    scores = record(None, EnvParams(id="CartPole-v1"), tmp_path / "noise", 4, Monitor())
    agent = {"held_out": 0.5, "batch_size": 32, "lr": 3e-3, "network": {"hidden": [128, 128]}}
    study = cloning(lab, "CartPole-v1", "noise", steps=16000, agent=agent).train()
    metrics = read_json(study.outputs("train") / "metrics.json")
    assert study.table("progress")[-1]["accuracy"] > 0.9 and metrics["held_out_accuracy"] < 0.7
    assert study.table("validation")[-1]["held_out_accuracy"] == metrics["held_out_accuracy"]
    assert study.policy().cost == {"demonstration_steps": 4 * scores["length_mean"]}


def test_a_classifier_gives_dqn_a_perfect_start(lab):
    dataset = lab.demonstrations({"id": "toys:Side-v0"})
    agent = {"algorithm": "bc", "dataset": dataset, "batch_size": 8, "value_weight": 1}
    validation = {"validation": {"episodes": 20}}
    experiments = {
        "a": experiment("toys:Side-v0", agent=agent),
        "b": experiment("toys:Side-v0", 200, train=validation),
    }
    arms = {"x": {"copy_through": "all", "head_scale": 0.01}}
    study = lab.study(params(experiments, arms, transfer=("a", "b"))).train("a").train("a-b-x")
    assert study.table("validation", "a-b-x")[0]["return"] == 1
    assert read_json(study.outputs("train", "a") / "metrics.json")["held_out_accuracy"] == 1


def test_datasets_that_do_not_fit_are_refused(lab):
    dataset = lab.demonstrations({"id": "CartPole-v1"})
    for env_id, name, message in [
        ("CartPole-v1", "absent", "agent.dataset: there is no Minari dataset 'absent'"),
        ("toys:Corridor-v0", lab.demonstrations({"id": "toys:Side-v0"}), r"\(3, 20, 20\).*\(4,\)"),
        ("toys:Counter-v0", dataset, r"its actions are Discrete\(2\)"),
    ]:
        with pytest.raises(RlpipeError, match=message):
            cloning(lab, env_id, name).train()
    hdf5 = Path(dataset, "data", "main_data.hdf5")
    hdf5.write_bytes(hdf5.read_bytes()[:3000])
    with pytest.raises(RlpipeError, match="cannot use"):
        cloning(lab, "CartPole-v1", dataset).train()
    # Minari would make the env that the metadata names, to learn its spaces.
    path = hdf5.with_name("metadata.json")
    path.write_text(json.dumps(read_json(path) | {"action_space": None}))
    with pytest.raises(RlpipeError, match="gives no action_space"):
        cloning(lab, "CartPole-v1", dataset)
