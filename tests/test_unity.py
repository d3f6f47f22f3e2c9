"""Unity's real clients, over loopback gRPC, against the stand-in player."""

import json
import socket
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from harness import TESTS, experiment, params
from projects import create, running, runs_of, wait_for, worked
from rlpipe.envs.factory import complete, describe_spaces, make_envs
from rlpipe.envs.params import EnvParams
from rlpipe.envs.seeds import Purpose
from rlpipe.envs.unity.builds import client_python
from rlpipe.envs.unity.scene import Scene
from rlpipe.envs.unity.staggered import open_stream
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.evaluation.scenes import scene_episodes, solved_at
from rlpipe.files import read_csv, read_json
from rlpipe.replay.buffer import Replay
from rlpipe_flows.commands import unity
from study import Listener

CLIENTS = ["mlagents", "unityagents"]
TOGETHER, APART = [2, 2, 2], [1, 2, 5]  # Ticks between each agent's decisions.


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Makes a player, and returns its `env` section. Afterwards none may be left running."""
    monkeypatch.setenv("RLPIPE_UNITY_DIR", str(Path(sys.prefix, "unity")))
    unity.main()

    def build(client="mlagents", periods=TOGETHER, name="Seek", settings=None, **scene):
        player, data = tmp_path / f"{name}.x86_64", tmp_path / f"{name}_Data"
        player.write_text(f"#!{client_python()} -I\n{(TESTS / 'unity_player.py').read_text()}")
        player.chmod(0o755)
        data.mkdir(exist_ok=True)
        (data / "scene.json").write_text(json.dumps(scene | {"client": client, "periods": periods}))
        return {
            "id": "unity",
            "unity": {"build": str(player), "client": client, **(settings or {})},
        }

    yield build
    wait_for(lambda: not players(tmp_path), 5)


def players(folder):
    found = []
    for path in folder.glob("*_Data/Timers/*.json"):
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(path.stem)))
    return running(found)


def opened(env):
    return closing(Scene(complete(EnvParams(**env)), 0))


def unity_experiment(env, steps=400, **sections):
    made = experiment("unity", steps, **sections)
    return made | {"env": env}


@pytest.mark.parametrize("periods", [TOGETHER, APART])
@pytest.mark.parametrize("client", CLIENTS)
def test_each_agent_is_a_stream_of_its_own(build, client, periods):
    env = EnvParams(**build(client, periods, settings={"staggered": periods == APART}))
    rng, episodes = np.random.default_rng(0), []
    with closing(make_envs(env, 3)) as envs:
        stream = open_stream(envs, 0, Purpose.TRAIN)
        stream.start()
        replay = Replay(describe_spaces(envs, env), 3, 1000)
        replay.begin(stream.observations)
        for _ in range(100):
            stream.act(lambda seen, _: 1 * ((seen[:, 0] > 0) ^ (rng.random(3) < 0.3)))
            step, finished = stream.receive()
            replay.add(step)
            episodes += finished
        assert envs.scene.staggered == (periods == APART)
    assert {(x.env, x.length) for x in episodes} == {(0, 4), (1, 5), (2, 6)}
    starts = torch.tensor(replay.drawable(3))
    one, three = (replay.gather(starts, n, 0.5, False) for n in (1, 3))
    goal, agent, time = one.observation.T
    assert torch.equal(one.reward, (one.action == (goal > 0)).float())
    assert torch.equal(one.discount == 0, (time == 3 + agent) & (agent != 1))
    assert torch.equal(three.next_observation[:, 1], agent)
    shares = torch.bincount(agent.long()) * torch.tensor(periods)
    assert shares.max() < 1.15 * shares.min()
    taken, going_on = three.next_observation[:, 2] - time, time < 1 + agent
    assert torch.equal(three.discount[going_on], 0.5 ** taken[going_on])
    assert (taken[going_on] == 3).float().mean() > 0.8


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(("sensors", "shape"), [("pixels", (6, 20, 24)), ("both", (2886,))])
def test_cameras_arrive_as_pixels(build, client, sensors, shape, tmp_path):
    with opened(
        build(client, camera=1, settings={"observations": sensors}) | {"stack": 2}
    ) as scene:
        seen = scene.asking[0].observation
    assert seen.shape == shape and not seen[: shape[0] // 2].any()
    picture = seen[shape[0] // 2 :].ravel()[:1440].reshape(3, -1)
    assert picture[0, 0] in (0, 200) and (picture[1:] == [[7], [9]]).all()
    assert "-nographics" not in next(tmp_path.glob("*/Timers/*")).read_text()


def test_branches_become_one_choice_and_a_limit_cuts_endless_episodes(build):
    with opened(build(branches=[3, 2], length=-1) | {"max_episode_steps": 1}) as scene:
        assert scene.single_action_space.n == 6
        scene.send([4 + int(agent.observation[0] > 0) for agent in scene.asking])
        assert [(x.reward, x.terminated, x.ended) for x in scene.receive()] == [
            (1, False, True)
        ] * 3


def test_a_finished_legacy_scene_is_reset_with_its_parameters(build):
    with opened(build("unityagents", length=2) | {"kwargs": {"prize": 3}}) as scene:
        moves = []
        for _ in range(4):
            scene.send([int(agent.observation[0] > 0) for agent in scene.asking])
            moves += scene.receive()
    assert [move.agent.total_reward for move in moves if move.ended] == [6] * 6


@pytest.mark.parametrize("client", CLIENTS)
def test_the_client_listens_on_loopback_only(build, client, tmp_path):
    with opened(build(client)):
        sockets = players(tmp_path)[0].parent().net_connections()
        addresses = [x.laddr.ip for x in sockets if x.status == psutil.CONN_LISTEN]
    assert addresses and all(x.endswith("127.0.0.1") for x in addresses)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"dies_at": 5}, "(?s)ended with status 1.*NullReferenceException"),
        ({"hangs_at": 5}, "silent for 0.5 s"),
    ],
)
def test_a_failing_player_is_explained(build, client, fault, message):
    with opened(build(client, **fault)) as scene, pytest.raises(RlpipeError, match=message):
        scene._player._unity = scene._player._unity.model_copy(update={"timeout": 0.5})
        for _ in range(10):
            scene.send([0] * 3)
            scene.receive()


@pytest.mark.parametrize(
    ("settings", "sections", "message"),
    [
        ({"build": "builds/None"}, {}, "no player at 'builds/None'"),
        ({"client": "unityagents"}, {}, "Is it a build for the client unityagents"),
        ({"behavior": "Other"}, {}, r"one of the scene's: \['Seeker'\]"),
        ({"observations": "pixels"}, {}, "no sensor for 'pixels'"),
        ({}, {"agent": {"algorithm": "ppo"}}, "ppo needs agents that ask for decisions together"),
    ],
)
def test_what_cannot_work_is_refused_before_training(lab, build, settings, sections, message):
    env = build(periods=APART)
    env["unity"] |= settings
    with pytest.raises(RlpipeError, match=message):
        lab.study(params({"x": unity_experiment(env, **sections)}))


def test_a_busy_port_is_named_and_a_freed_one_serves_at_once(build):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(RlpipeError, match=f"port {port} is in use"):
            opened(build(settings={"worker_id": port - 5005}))
    for client in reversed(CLIENTS):
        with opened(build(client, settings={"worker_id": port - 5005})) as scene:
            assert len(scene.asking) == 3


@pytest.mark.parametrize(("algorithm", "periods"), [("ppo", TOGETHER), ("dqn", APART)])
def test_a_resumed_run_starts_new_episodes_and_says_so(lab, build, monkeypatch, algorithm, periods):
    agent = {"algorithm": algorithm} | ({"rollout_steps": 8} if algorithm == "ppo" else {})
    chosen = unity_experiment(build(periods=periods), agent=agent)
    chosen["train"]["validation"] = {"episodes": 0}
    study, listener = lab.study(params({"x": chosen})), Listener()
    with pytest.raises(Interrupted):
        study.train(monitor=Listener(250))
    study.train(monitor=listener)
    assert "new episodes start here" in listener.notes[-1]
    with pytest.raises(RlpipeError, match="never runs code"):
        study.policy().make_env(3)
    monkeypatch.chdir(lab.folder)
    Path("params.yaml").write_text(json.dumps(chosen["env"]).replace('"build"', "build"))
    with closing(study.policy().make_env(3)) as envs:
        assert study.policy().act(envs.reset()[0]).shape == (3,)


def test_scene_episodes_average_over_agents():
    episodes = [(0, 1), (0, 3), (1, 6), (1, 0), (0, 2), (1, 9)]
    assert list(scene_episodes(episodes)) == [(2, 4), (4, 1)]
    assert [solved_at([9, 0, 4, 6, 8], x, 2) for x in (4, 5, 8)] == [2, 4, None]


def test_d4pg_and_dqn_learn_through_dvc_and_a_new_build_reruns_its_stages(build, tmp_path):
    sections = {
        "train": {"validation": {"every": 1500}},
        "evaluate": {"threshold": 3.5, "window": 10},
    }
    reach = build("unityagents", name="Reach", continuous=True)
    experiments = {
        "seek": unity_experiment(build(periods=APART), 1500, agent={"lr": 3e-3}, **sections),
        "reach": unity_experiment(reach, 1500, agent={"algorithm": "d4pg"}, **sections),
    }
    for chosen in experiments.values():
        chosen["agent"] |= {"gamma": 0.5, "updates_per_step": 0.5}
    experiments["reach"]["agent"] |= {"noise": {"sigma": 0.15}}
    project = create(tmp_path / "project", params(experiments))
    project.variables["RLPIPE_UNITY_DIR"] = str(client_python().parents[1])
    output = project.call("dvc", "repro")
    results = read_json(project.root / "models/report/summary.json")["results"]
    tracked = {run.info.run_name: run.data.metrics for run in runs_of(project)}
    for row in results:
        assert row["scene_return_mean"] > 4.5 and row["random_return"] < 3  # The best is 5.
        solved = row["scene"]["solved_at"]
        assert f"{row['run']} seed 0 solved the task at episode {solved}," in output
        assert tracked[f"{row['run']}-0"]["scene/solved_at"] == solved
    assert {x["agent"] for x in read_csv(project.path("evaluate", "seek", "episodes.csv"))} == {
        0,
        1,
        2,
    }
    assert worked(project.call("dvc", "repro")) == []

    build(periods=APART, hangs_at=5)
    dvc = project.start("dvc", "repro")
    stage = wait_for(lambda: players(tmp_path))[0].parent().parent()
    assert stage.cmdline()[-2:] == ["probe", "seek"]
    stage.kill()
    dvc.communicate()
