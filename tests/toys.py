"""Tiny environments whose true values are known."""

import copy
import os
import random
import time

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete


class Endless(gym.Env):
    """One state that pays 1 for ever. Its value is 1 / (1 - gamma), whatever the time limit."""

    observation_space = Box(0, 1, (1,), np.float32)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, False, False, {}


class Corridor(gym.Env):
    """Three cells that pay 1 each and then end: values 1 + g + g^2, 1 + g and 1."""

    observation_space = Box(0, 1, (4,), np.float32)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return np.eye(4, dtype=np.float32)[0], {}

    def step(self, action):
        self.cell += 1
        return np.eye(4, dtype=np.float32)[self.cell], 1.0, self.cell == 3, False, {}


class Choice(gym.Env):
    """One step; the action that matches the sign pays `prize`. Actions are 5 and 6."""

    observation_space = Box(-1, 1, (1,), np.float32)
    action_space = Discrete(2, start=5)

    def __init__(self, prize=1.0):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign = int(self.np_random.integers(2))
        return np.array([2 * self.sign - 1], np.float32), {}

    def step(self, action):
        assert action in (5, 6)
        return np.zeros(1, np.float32), self.prize * (action - 5 == self.sign), True, False, {}


class Counter(gym.Env):
    """Shows (episode tag, step from 1). Episodes are of random length and end either way."""

    observation_space = Box(0, 1e7, (2,), np.float32)
    action_space = Discrete(3)

    def __init__(self, longest=6):
        self.longest = longest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tag = self.np_random.integers(1, 10**6)
        self.length = self.np_random.integers(1, self.longest + 1)
        self.time = 0
        return np.array([self.tag, 1], np.float32), {}

    def step(self, action):
        self.time += 1
        over, terminal = bool(self.time == self.length), bool(self.tag % 2)
        observation = np.array([self.tag, self.time + 1], np.float32)
        return observation, float(self.time + action), over and terminal, over and not terminal, {}


class Unseeded(Counter):
    """Ignores its seed, as a simulator in another process may."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return super().reset(seed=random.SystemRandom().randrange(2**31))


class ShortOrLong(Endless):
    """Lasts 1 step or 50, evenly, and pays 1 a step: the true mean return is 25.5."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.left = int(self.np_random.choice([1, 50]))
        return result

    def step(self, action):
        self.left -= 1
        return np.ones(1, np.float32), 1.0, self.left == 0, False, {}


class Side(gym.Env):
    """A channels-last picture with a lit half; naming the half pays 1."""

    observation_space = Box(0, 255, (20, 20, 3), np.uint8)
    action_space = Discrete(2)

    def __init__(self, note=""):
        self.note = note

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.half = int(self.np_random.integers(2))
        image = self.np_random.integers(0, 30, (20, 20, 3), np.uint8)
        image[:, 10 * self.half : 10 * self.half + 10] += 200
        return image, {}

    def step(self, action):
        return np.zeros((20, 20, 3), np.uint8), float(action == self.half), True, False, {}


def aiming(toy):
    """`toy` with two real actions in uneven ranges. (3, -15) or (5, -25) pays the most, 1."""

    class Aiming(toy):
        action_space = Box(np.array([2.0, -30]), np.array([6.0, -10]), dtype=np.float64)

        def step(self, action):
            assert self.action_space.contains(action)
            answer = self.sign if toy is Choice else self.half
            miss = (action - [3 + 2 * answer, -15 - 10 * answer]) / [2, 10]
            observation, _, *rest = super().step(5)
            return observation, float(1 - miss @ miss), *rest

    return Aiming


class Lottery(Endless):
    """One step, which pays 10 one time in ten."""

    def step(self, action):
        return np.ones(1, np.float32), 10.0 * (self.np_random.random() < 0.1), True, False, {}


class Recall(gym.Env):
    """Shows a sign once. Naming it four steps later pays 1, so a memoryless policy earns 0.5."""

    observation_space = Box(-1, 1, (2,), np.float32)
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sign, self.left = int(self.np_random.integers(2)), 5
        return np.array([2 * self.sign - 1, 0], np.float32), {}

    def step(self, action):
        self.left -= 1
        reward = float(self.left == 0 and action == self.sign)
        return np.array([0, self.left == 1], np.float32), reward, self.left == 0, False, {}


class Unbounded(Endless):
    action_space = Box(-np.inf, np.inf, (1,), np.float32)


class Faulty(Corridor):
    """Goes wrong on its `at`-th step, unless TOYS_MENDED is set."""

    def __init__(self, fault, at):
        self.fault, self.left = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left == 0 and not os.environ.get("TOYS_MENDED"):
            if self.fault == "crash":
                raise ZeroDivisionError("the simulator fell over")
            if self.fault == "observation":
                observation = observation * np.nan
            reward = {"reward": np.inf, "loss": 1e39}.get(self.fault, reward)
        return observation, reward, *rest


class Steered(Counter):
    """Slows down or crashes when its process is told to, and is otherwise a `Counter`."""

    steps = 0

    def step(self, action):
        self.steps += 1
        time.sleep(float(os.environ.get("TOYS_PAUSE", 0)))
        if str(self.steps) == os.environ.get("TOYS_CRASH"):
            raise ZeroDivisionError("the simulator fell over")
        return super().step(action)


gym.register("Endless-v0", Endless, max_episode_steps=3)
gym.register("Unbounded-v0", Unbounded, max_episode_steps=3)
for toy in (Corridor, Choice, Counter, Unseeded, ShortOrLong, Side, Faulty, Steered, Lottery):
    gym.register(f"{toy.__name__}-v0", toy)
gym.register("Recall-v0", Recall)
for toy in (Choice, Side):
    gym.register(f"Aiming{toy.__name__}-v0", aiming(toy))


def _picture(shape, dtype=np.uint8, high=255):
    return Box(0, high, shape, dtype)


SIGHTS = {
    "float64": Box(-1, 1, (2, 3), np.float64),
    "int": Box(0, 9, (3,), np.int16),
    "bool": Box(0, 1, (3,), bool),
    "scalar": Box(0, 1, ()),
    "discrete": Discrete(3, start=-1),
    "multi_discrete": gym.spaces.MultiDiscrete([2, 3], start=[1, 0]),
    "multi_binary": gym.spaces.MultiBinary([2, 2]),
    "grey": _picture((20, 22)),
    "channels_first": _picture((3, 20, 22)),
    "float_picture": _picture((20, 22, 2), np.float32, 1),
    "cameras": gym.spaces.Dict(left=_picture((20, 22, 3)), right=_picture((20, 22))),
    "nested": gym.spaces.Dict(
        a=Box(-1, 1, (2,)),
        b=gym.spaces.Tuple([Discrete(2), _picture((20, 22, 3)), _picture((4, 4))]),
    ),
    "text": gym.spaces.Dict(note=gym.spaces.Text(4)),
    "sequence": gym.spaces.Sequence(Discrete(2)),
}


class Sights(gym.Env):
    """Shows one of two fixed observations of any kind, and pays for saying which."""

    def __init__(self, kind, continuous=False):
        self.observation_space = space = SIGHTS[kind]
        self.action_space = Box(-1, 1, (1,)) if continuous else Discrete(2)
        space.seed(1)
        first = space.sample()
        self.shown = (
            first,
            next(x for x in (space.sample() for _ in range(99)) if repr(x) != repr(first)),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = int(self.np_random.integers(2))
        return copy.deepcopy(self.shown[self.which]), {}

    def step(self, action):
        reward = float((np.sum(action) > 0) == self.which)
        return copy.deepcopy(self.shown[0]), reward, True, False, {"which": self.which}


gym.register("Sights-v0", Sights)
