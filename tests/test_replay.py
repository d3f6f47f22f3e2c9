from contextlib import closing

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from rlpipe.envs.factory import describe_spaces, make_envs
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.envs.seeds import Purpose
from rlpipe.envs.stream import EnvStream
from rlpipe.replay.buffer import Replay
from rlpipe.replay.params import replay_bytes
from rlpipe.replay.storage import load_replay, save_replay


class Twins:
    """A replay beside a plain list of whole observations, fed from real environments."""

    def __init__(self, count, stack, capacity, longest=6):
        env = EnvParams(id="toys:Counter-v0", stack=stack, kwargs={"longest": longest})
        envs = make_envs(env, count)
        self.spaces, self.count = describe_spaces(envs, env), count
        self.stream = EnvStream(envs, 0, Purpose.TRAIN)
        self.replay = Replay(self.spaces, count, capacity)
        self.rows, self.rng = [], np.random.default_rng(0)

    def play(self, ticks, restart=True):
        if restart:
            self.stream.start()
            self.replay.begin(self.stream.observations)
            if self.rows:
                self.rows[-1][1].ended[:] = True
        for _ in range(ticks):
            before = self.stream.observations
            self.stream.send(self.rng.integers(3, size=self.count))
            step = self.stream.receive()[0]
            self.replay.add(step)
            self.rows.append((before, step))

    def expected(self, position, n_step, gamma, clip):
        row, env = divmod(position, self.count)
        reward, discount = 0.0, 1.0
        for _, step in self.rows[row : row + n_step]:
            reward += discount * (np.clip(step.rewards[env], -1, 1) if clip else step.rewards[env])
            discount *= 0 if step.terminated[env] else gamma
            if step.ended[env]:
                break
        before, first = self.rows[row]
        return before[env], first.actions[env], reward, discount, step.outcomes[env]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    count=st.integers(1, 4),
    stack=st.integers(1, 4),
    n_step=st.integers(1, 5),
    spare=st.integers(0, 60),
    longest=st.sampled_from([1, 3, 12]),
    ticks=st.lists(st.integers(5, 40), min_size=1, max_size=3),
    clip=st.booleans(),
)
def test_agrees_with_a_naive_twin(count, stack, n_step, spare, longest, ticks, clip):
    twins = Twins(count, stack, 2 * count * (stack + n_step + 1) + spare, longest)
    for number in ticks:
        twins.play(number)
    starts = twins.replay.draw(400, n_step, torch.Generator().manual_seed(0)).unique()
    batch = twins.replay.gather(starts, n_step, 0.9, clip)[:5]
    for index, position in enumerate(starts.tolist()):
        for got, wanted in zip(batch, twins.expected(position, n_step, 0.9, clip), strict=True):
            np.testing.assert_allclose(got[index], wanted, rtol=1e-6)


def test_no_transition_or_stack_mixes_two_episodes():
    twins = Twins(count=3, stack=4, capacity=100)
    twins.play(200)
    batch = twins.replay.gather(twins.replay.draw(2000, 3, torch.Generator()), 3, 0.9, False)
    frames = torch.cat([batch.observation, batch.next_observation], 1).view(2000, 8, 2)
    tags = frames[..., 0]
    assert ((tags == 0) | (tags == tags[:, -1:])).all()
    assert set((frames[:, 7, 1] - frames[:, 3, 1]).tolist()) == {1, 2, 3}


def test_every_stored_transition_is_drawn_evenly():
    twins = Twins(count=2, stack=1, capacity=60)
    twins.play(100)
    starts = twins.replay.draw(100_000, 1, torch.Generator().manual_seed(0))
    counts = starts.unique(return_counts=True)[1]
    assert len(counts) == len(twins.replay) > 35
    assert counts.max() < 1.15 * counts.min()


def test_a_frame_is_stored_once():
    spaces = Spaces(shape=(4, 84, 84), image=True, stack=4, action_kind="discrete", action_count=6)
    replay = Replay(spaces, 16, 1_000_000, "meta")
    held = sum(ring.storage.nbytes for ring in replay.rings.values())
    assert held == pytest.approx(replay_bytes(spaces, 1_000_000), rel=1e-3)
    assert held < 7.1e9


def test_saving_writes_only_new_rows_and_loads_the_same_replay(tmp_path):
    twins = Twins(count=2, stack=3, capacity=100)
    twins.play(70)
    first = save_replay(twins.replay, tmp_path)
    twins.play(5, restart=False)
    second = save_replay(twins.replay, tmp_path, first)
    assert sum(x.end - x.start for x in set(second) - set(first) if x.ring == "actions") == 10

    loaded = Replay(twins.spaces, 2, 100)
    load_replay(loaded, tmp_path, second)
    loaded.load_state_dict(twins.replay.state_dict())
    batches = [
        x.gather(x.draw(500, 3, torch.Generator().manual_seed(0)), 3, 0.9, False)
        for x in (loaded, twins.replay)
    ]
    assert all(map(torch.equal, *(batch[:5] for batch in batches)))


@pytest.mark.parametrize(("atari", "processes"), [({}, 0), ({"difficulty": 0}, 2)])
def test_a_lost_life_ends_the_return_and_not_the_game(atari, processes):
    env = EnvParams(id="ALE/Breakout-v5", atari={"size": 20, **atari})
    with closing(make_envs(env, 2, processes=processes)) as envs:
        stream = EnvStream(envs, 0, Purpose.TRAIN)
        replay, games = Replay(describe_spaces(envs, env), 2, 1000), []
        stream.start()
        replay.begin(stream.observations)
        for _ in range(300):
            stream.send(np.ones(2, int))  # Serve, and never move.
            step, over = stream.receive()
            replay.add(step)
            games += [x.length for x in over if x.env == 0]
    starts = torch.arange(games[0]) * 2
    whole, per_life = (replay.gather(starts, 3, 0.5, True, x).discount for x in (False, True))
    assert ((whole == 0).sum(), (per_life == 0).sum()) == (3, 5 * 3)
