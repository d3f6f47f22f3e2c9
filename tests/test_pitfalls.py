"""Mistakes that give a wrong result without an error, on environments with known values."""

import math
from contextlib import closing

import numpy as np
import pytest
import torch

from rlpipe.algorithms.dqn.module import DQN
from rlpipe.envs.params import EnvParams
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.evaluation.arena import open_arena
from rlpipe.evaluation.episodes import summarize
from rlpipe.files import read_json
from rlpipe.layout import checkpoint_step, list_checkpoints

EXACT = {"gamma": 0.8, "target_every": 40, "lr": 3e-3, "network": {"normalize": False}}


class Idle:
    memory_size = 0

    def step(self, observations, memory):
        return np.zeros(len(observations), int), memory


@pytest.mark.parametrize("n_step", [1, 3])
def test_a_time_limit_bootstraps(lab, n_step):
    # Were the limit of 3 steps terminal, no value could pass 1 + 0.8 + 0.64.
    policy = lab.single("toys:Endless-v0", 2400, agent=EXACT | {"n_step": n_step}).train().policy()
    np.testing.assert_allclose(policy.network(torch.ones(1, 1)), [[5, 5]], atol=0.05)


@pytest.mark.parametrize("n_step", [1, 5])
def test_no_value_leaks_across_a_reset(lab, n_step):
    policy = lab.single("toys:Corridor-v0", 2400, agent=EXACT | {"n_step": n_step}).train().policy()
    values = policy.network(torch.eye(4)[:3])
    np.testing.assert_allclose(values, [[2.44] * 2, [1.8] * 2, [1] * 2], atol=0.05)


def test_evaluation_does_not_favour_short_episodes():
    seeds = [derive_seed(0, Purpose.EVALUATE, index) for index in range(400)]

    def returns(count, seeds):
        with closing(
            open_arena(EnvParams(id="toys:ShortOrLong-v0", count=count), len(seeds))
        ) as arena:
            return [x.total_reward for x in arena.play(Idle(), seeds)]

    assert np.mean(returns(16, seeds)) == pytest.approx(25.5, abs=3 * 24.5 / math.sqrt(400))
    assert returns(16, seeds[:20]) == returns(3, seeds[:20]) == returns(1, seeds[:20])


def test_repeated_and_capped_episodes_are_counted():
    with closing(open_arena(EnvParams(id="toys:Endless-v0"), 5)) as arena:
        scores = summarize(arena.play(Idle(), range(5)))
        explored = summarize(arena.play(Idle(), range(5), epsilon=1))
    assert (scores["distinct_episodes"], scores["capped_episodes"]) == (1, 5)
    assert explored["distinct_episodes"] > 1


def test_purposes_and_neighbouring_runs_share_no_seed():
    seeds = [derive_seed(s, p, i) for s in range(4) for p in Purpose for i in range(200)]
    assert len(set(seeds)) == len(seeds)
    assert 0 <= min(seeds) and max(seeds) < 2**31


@pytest.mark.parametrize("count", [1, 7, 48])
def test_intervals_do_not_depend_on_the_number_of_envs(lab, monkeypatch, count):
    copies, targets = [], DQN.prepare

    def spy(self, batch, env_steps):
        before = self.target_period
        values = targets(self, batch, env_steps)
        copies.extend([env_steps] * (self.target_period != before))
        return values

    monkeypatch.setattr(DQN, "prepare", spy)
    study = lab.single(
        "toys:Corridor-v0",
        1008,
        env={"count": count},
        warmup={"steps": 336},
        agent={"target_every": 100, "updates_per_step": 0.25, "epsilon_steps": 2016},
        train={"checkpoint_every": 250, "log_every": 100, "validation": {"every": 400}},
    ).train()

    def reached(steps):
        return [math.ceil(step / count) * count for step in steps]

    metrics = read_json(study.outputs("train") / "metrics.json")
    assert (metrics["env_steps"], metrics["updates"]) == (1008, 168)
    assert copies == [340, 400, 500, 600, 700, 800, 900, 1000]
    assert [x["env_steps"] for x in study.table("validation")] == [0, *reached([400, 800, 1008])]
    saved = list(map(checkpoint_step, list_checkpoints(study.checkpoints())))
    assert saved == reached([500, 750, 1000])
    progress = study.table("progress")
    assert [x["env_steps"] for x in progress] == sorted({*reached(range(400, 1001, 100)), 1008})
    assert progress[-1]["epsilon"] == pytest.approx(0.505)


def test_reported_returns_are_raw_while_learning_is_clipped(lab):
    env = {"kwargs": {"prize": 100}}
    study = lab.single("toys:Choice-v0", env=env, agent={"clip_rewards": True, "lr": 3e-3}).train()
    assert study.evaluate()["return_mean"] == 100
    assert {row["return"] for row in study.table("curve")} == {0, 100}
    assert study.policy().network(torch.ones(1, 1)).max() == pytest.approx(1, abs=0.1)


def test_evaluation_can_use_other_conditions(lab):
    study = lab.single("toys:Choice-v0", evaluate={"env": {"kwargs": {"prize": 7}}}).train()
    scores = study.evaluate()
    assert (scores["return_mean"], scores["protocol"]["kwargs"]) == (7, {"prize": 7})
