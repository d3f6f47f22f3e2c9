import numpy as np
import pytest
import torch
from torch import distributions

from harness import experiment, params
from rlpipe.algorithms.a3c.module import A3C
from rlpipe.algorithms.actor_critic.network import Categorical, Gaussian
from rlpipe.algorithms.params import DecayParams
from rlpipe.algorithms.registry import build_network, parse_agent
from rlpipe.errors import ParamsError
from rlpipe.losses.advantages import generalized_advantages
from rlpipe.networks.layers import LSTM
from rlpipe.training.optimizers import RMSProp
from rlpipe.training.schedules import lr_factor
from test_continuous import SPACES

A2C = {"algorithm": "a3c", "synchronous": True, "rollout_steps": 10, "lr": 1e-2}
PPO = {"algorithm": "ppo", "rollout_steps": 16, "lr": 3e-3}


def test_advantages_by_hand():
    rewards, values = torch.tensor([[1.0, 2, 4]]).T, torch.tensor([[1.0, 2, 3, 8]]).T
    ended = torch.tensor([[False, True, False]]).T
    # The errors are 1 + 1 - 1, 2 - 2 and 4 + 4 - 3; the last does not cross the episode's end.
    assert generalized_advantages(rewards, values, ended, 0.5, 0.5).T.tolist() == [[1, 0, 5]]
    unbroken = generalized_advantages(rewards, values, ended & False, 0.5, 0.5)
    assert unbroken.T.tolist() == [[1 + 2.75 / 4, 1.5 + 5 / 4, 5]]


def test_the_heads_agree_with_torchs_distributions():
    torch.manual_seed(0)
    outputs, discrete, real = torch.randn(5, 4), Categorical(1, 3, True), Gaussian(1, 3, True)
    real.log_std.data = torch.randn(3)
    normal = distributions.Independent(distributions.Normal(outputs[:, :3], real.log_std.exp()), 1)
    for head, twin in (
        (discrete, distributions.Categorical(logits=outputs[:, :3])),
        (real, normal),
    ):
        actions = head.choose(outputs, sample=True)
        expected = twin.log_prob(actions), twin.entropy().mean()
        torch.testing.assert_close(head.assess(outputs, actions), expected)
    drawn = discrete.choose(outputs[0].expand(20_000, 4), sample=True)
    torch.testing.assert_close(
        drawn.bincount() / 20_000, outputs[0, :3].softmax(0), atol=0.02, rtol=0
    )


def test_sacs_density_agrees_with_a_transformed_normal():
    torch.manual_seed(0)
    actor, states = build_network(parse_agent({"algorithm": "sac"}), SPACES), torch.randn(9, 3)
    actions, log_density = actor.draw(states)
    means, log_std = actor(states).chunk(2, 1)
    normal = distributions.Normal(means, log_std.exp())
    twin = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    torch.testing.assert_close(log_density, twin.log_prob(actions).sum(1), atol=1e-3, rtol=0)


def test_the_lstm_agrees_with_torchs_cell_and_forgets_at_an_episodes_end():
    torch.manual_seed(0)
    lstm, inputs, memory = LSTM(3, 2), torch.randn(6, 4, 3), torch.randn(4, 4)
    ended, state, expected = torch.rand(6, 4) < 0.3, memory.chunk(2, 1), []
    for row, over in zip(inputs, ended, strict=True):
        last = torch.nn.LSTMCell.forward(lstm, row, state)
        expected.append(last[0])
        state = tuple(x * ~over[:, None] for x in last)
    result = lstm(inputs.flatten(0, 1), memory, ended)
    torch.testing.assert_close(result, (torch.cat(expected), torch.cat(last, 1)))


def test_rmsprop_and_the_polynomial_rate_by_hand():
    weight = torch.nn.Parameter(torch.zeros(1))
    weight.grad = torch.tensor([5.0])
    RMSProp([{"params": [weight], "lr": 0.8}], decay=0.5, epsilon=3).step()
    assert weight.item() == pytest.approx(-0.8 * 5 / 4)  # The root of (1 + 25) / 2 + 3.
    decay = DecayParams(start=0, end=100, scale=0.2, power=2)
    assert [lr_factor(decay, x) for x in (0, 50, 999)] == pytest.approx([1, 0.4, 0.2])


@pytest.mark.parametrize("agent", [A2C, PPO], ids=["a2c", "ppo"])
@pytest.mark.parametrize(
    ("env_id", "expected"), [("toys:Endless-v0", [5, 5, 5]), ("toys:Corridor-v0", [2.44, 1.8, 1])]
)
def test_a_time_limit_bootstraps_and_an_ending_does_not(lab, agent, env_id, expected):
    exact = {"gamma": 0.8, "scale_rewards": False, "shared_value": True, "max_grad_norm": 10}
    network = lab.single(env_id, 4000, agent=agent | exact).train().policy().network
    states = torch.eye(4)[:3] if "Corridor" in env_id else torch.ones(3, 1)
    values = network.unroll(states, torch.zeros(1, network.memory_size))[0][:, -1]
    np.testing.assert_allclose(values, expected, atol=0.15)


def test_learning_sees_the_memory_that_acting_had(lab, monkeypatch):
    acted, checked, decide, batches = [], [], A3C.decide, A3C.batches

    def spy_on_acting(self, observations, memory):
        acted.append(self.network.unroll(observations, memory))
        return decide(self, observations, memory)

    def spy_on_learning(self, rollout, rng):
        outputs, memories = map(torch.stack, zip(*acted, strict=True))
        reviewed = self.review(rollout.observation, rollout.memory, rollout.ended)[0]
        torch.testing.assert_close(reviewed[:-1], outputs)
        if cuts := rollout.cuts:
            checked.append(torch.equal(cuts.memory, memories[cuts.time, cuts.env]))
        acted.clear()
        return batches(self, rollout, rng)

    monkeypatch.setattr(A3C, "decide", spy_on_acting)
    monkeypatch.setattr(A3C, "batches", spy_on_learning)
    lab.single("toys:Counter-v0", 400, agent=A2C | {"lstm": 8}).train()
    assert checked and all(checked)


@pytest.mark.parametrize(("agent", "steps"), [(A2C, 9000), (PPO, 6000)], ids=["a2c", "ppo"])
def test_only_an_lstm_solves_a_memory_task(lab, agent, steps):
    plain, recurrent = (
        lab.single("toys:Recall-v0", steps, agent=agent | {"lstm": x}, evaluate={"episodes": 100})
        for x in (0, 32)
    )
    assert plain.train().evaluate()["return_mean"] < 0.65
    assert recurrent.train().evaluate()["return_mean"] == 1

    policy = recurrent.policy()
    envs, total = policy.make_env(8, seed=0), 0
    observations = envs.reset()[0]
    for _ in range(15):
        observations, rewards, terminated, truncated, _ = envs.step(policy.act(observations))
        policy.reset(terminated | truncated)
        total += rewards.sum()
    assert total == 8 * 3
    with pytest.raises(ValueError, match="remembers 8 environments"):
        policy.act(observations[:2])
    policy.reset()
    assert len(policy.act(observations[:2])) == 2


def test_a_policy_samples_only_when_asked(lab):
    policy = lab.single("toys:Endless-v0", 200, agent=PPO).train().policy()
    states = np.ones((100, 1))
    assert (len(set(policy.act(states))), len(set(policy.act(states, False)))) == (1, 2)


def test_dqns_convolutions_stay_frozen_in_a_recurrent_a2c(lab):
    source, target = (experiment("toys:Side-v0", 300, agent=x) for x in ({}, A2C | {"lstm": 8}))
    arms = {"frozen": {"copy_through": "conv3", "lr_scale": 0}}
    study = lab.study(params({"a": source, "b": target}, arms, transfer=("a", "b")))
    first, second = (study.train(run).policy(run).network for run in ("a", "a-b-frozen"))
    assert torch.equal(first.conv2.weight, second.conv2.weight)
    assert not torch.equal(first.fc1.weight, second.fc1.weight)


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"agent": {"algorithm": "a3c", "workers": 5}}, "each of the 5 needs one of env.count"),
        ({"agent": {"algorithm": "a3c"}, "train": {"device": "cuda"}}, "set agent.synchronous"),
        ({"agent": PPO | {"lstm": 8, "shared_value": False}}, "must be on with an LSTM"),
        ({"agent": PPO | {"rollout_steps": 200}}, "for the warm-up and one rollout"),
    ],
)
def test_contradictions_are_refused(lab, sections, message):
    with pytest.raises(ParamsError, match=message):
        lab.single("CartPole-v1", **sections)
