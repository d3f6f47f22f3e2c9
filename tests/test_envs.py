import gymnasium as gym
import numpy as np
import pytest

from rlpipe.envs.factory import complete, make_envs
from rlpipe.envs.params import EnvParams
from rlpipe.envs.seeds import Purpose
from rlpipe.envs.stream import EnvStream
from rlpipe.errors import RlpipeError


def frames_after(steps, **settings):
    envs = make_envs(EnvParams(**settings), 1)
    envs.reset(seed=0)
    return [envs.step(np.array([step % 4])) for step in range(steps)]


@pytest.mark.parametrize(
    ("settings", "sticky", "skip"),
    [
        ({"id": "ALE/Pong-v5"}, 0.25, 4),
        ({"id": "PongNoFrameskip-v4"}, 0, 1),
        ({"id": "ALE/Pong-v5", "atari": {"sticky": 0}}, 0, 4),
        ({"id": "ALE/Pong-v5", "kwargs": {"frameskip": 2}}, 0.25, 2),
    ],
)
def test_an_atari_id_means_what_gymnasium_says(settings, sticky, skip):
    env = complete(EnvParams(**settings))
    assert (env.atari.sticky, env.atari.frame_skip) == (sticky, skip)
    assert env.max_episode_steps * skip == 108_000
    assert complete(env) == env


def test_a_step_is_four_frames_and_a_game_is_whole_with_raw_rewards():
    steps = frames_after(1500, id="ALE/SpaceInvaders-v5", atari={"size": 42})
    assert steps[1][4]["episode_frame_number"] - steps[0][4]["episode_frame_number"] == 4
    assert max(reward[0] for _, reward, *_ in steps) >= 5
    end = next(index for index, step in enumerate(steps) if step[2][0])
    assert {step[4]["lives"][0] for step in steps[:end]} >= {3, 2, 1}


def test_atari_stacks_are_what_the_replay_rebuilds_and_mirror_with_their_final_frame():
    settings = {"id": "ALE/Pong-v5", "max_episode_steps": 30}
    plain, mirrored = frames_after(30, **settings), frames_after(30, **settings, variant="mirrored")
    observation, _, terminated, truncated, info = plain[-1]
    assert truncated[0] and not terminated[0]
    assert not observation[0, :3].any() and observation[0, 3].any()
    np.testing.assert_array_equal(info["final_obs"][0, :3], plain[-2][0][0, 1:])
    np.testing.assert_array_equal(mirrored[-2][0], plain[-2][0][..., ::-1])
    np.testing.assert_array_equal(mirrored[-1][4]["final_obs"], info["final_obs"][..., ::-1])


def test_images_become_channels_first_and_can_be_mirrored():
    raw = gym.make("toys:Side-v0").reset(seed=1)[0]
    envs = make_envs(EnvParams(id="toys:Side-v0", variant="mirrored", stack=2), 1)
    seen = envs.reset(seed=1)[0][0]
    np.testing.assert_array_equal(seen[3:], raw[:, ::-1].transpose(2, 0, 1))
    assert not seen[:3].any()


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "Blackjack-v1"])
def test_discrete_and_tuple_observations_train(lab, env_id):
    assert lab.single(env_id, 200).train().evaluate()["episodes"] == 30


def test_wrappers_apply(lab):
    wrappers = [{"name": "ClipReward", "kwargs": {"max_reward": 0.5}}]
    study = lab.single("toys:Corridor-v0", env={"wrappers": wrappers})
    assert study.probes["x"].random_score["return_mean"] == 1.5


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"id": "toys:Coridor-v0"}, "Did you mean 'Corridor-v0'"),
        ({"id": "CartPole-v1", "variant": "mirrored"}, "needs images"),
        ({"id": "CartPole-v1", "wrappers": ["NormalizeObservation"]}, "would not be saved"),
        ({"id": "CartPole-v1", "wrappers": ["NormalizeReward"]}, "would not be saved"),
        ({"id": "CartPole-v1", "wrappers": ["pathlib:Path"]}, "not a gymnasium.Wrapper"),
        ({"id": "ALE/Pong-v5", "atari": {"mode": 7}}, r"mode: pong has \[0, 1\], not 7"),
        ({"id": "Pong-v4"}, "random number of frames"),
    ],
)
def test_an_env_that_cannot_work_is_refused(lab, env, message):
    with pytest.raises(RlpipeError, match=message):
        lab.single(env["id"], env=env)


STILL = {"size": 42, "sticky": 0, "noops": 0}


@pytest.mark.parametrize("game", ["Pong", "SpaceInvaders"])
def test_a_game_stepped_from_python_is_the_native_one(game):
    settings = {"id": f"ALE/{game}-v5", "max_episode_steps": 200}
    native = frames_after(190, **settings, atari=STILL)
    ours = frames_after(200, **settings, atari=STILL | {"mode": 0})
    for first, second in zip(native, ours, strict=False):
        assert np.abs(first[0].astype(int) - second[0]).max() <= 1
        assert first[1] == second[1]
    assert any(step[1] for step in ours) and ours[-1][3].all() and not ours[-1][0][0, :3].any()


@pytest.mark.parametrize("change", [{"atari": STILL | {"mode": 3}}, {"kwargs": {"difficulty": 1}}])
def test_modes_and_difficulties_change_the_game(change):
    settings = {"id": "ALE/SpaceInvaders-v5", "atari": STILL}
    usual, changed = frames_after(90, **settings), frames_after(90, **settings | change)
    assert np.abs(usual[-1][0].astype(int) - changed[-1][0]).max() > 10


def test_inverted_and_noisy_frames_keep_their_place_in_the_stack():
    settings = {"id": "ALE/Pong-v5", "max_episode_steps": 6}
    plain, inverted, noisy = (
        np.concatenate([x[0] for x in frames_after(8, **settings, variant=variant)]).astype(int)
        for variant in (None, "inverted", "noisy")
    )
    shown = plain.any((2, 3))
    assert not shown.all() and not inverted[~shown].any() and not noisy[~shown].any()
    np.testing.assert_array_equal(inverted[shown], 255 - plain[shown])
    np.testing.assert_array_equal(noisy[4, :3], noisy[3, 1:])
    noise = noisy - plain
    assert (noise.min(), noise.max()) == (-16, 16) and (noise[4, 3] != noise[3, 3]).mean() > 0.9


@pytest.mark.parametrize("atari", [{}, {"mode": 1}])
def test_noise_and_sticky_actions_repeat_after_a_restore(atari):
    env = EnvParams(id="ALE/Pong-v5", variant="noisy", max_episode_steps=9, atari=atari)
    first, second = (EnvStream(make_envs(env, 2), 0, Purpose.TRAIN) for _ in range(2))
    first.envs.reseed_after = 12
    first.start()
    for step in range(31):
        first.send(np.array([step % 6, 2]))
        first.receive()
    assert second.restore(first.state_dict())
