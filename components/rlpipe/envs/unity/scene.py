"""A scene's agents, each as a stream of experience of its own."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Tuple

from rlpipe.envs.observations import encode, frame_space, parts_of
from rlpipe.envs.params import UNITY_ID, EnvParams
from rlpipe.envs.python import stacked
from rlpipe.envs.unity.bridge import ASKS, TERMINATED
from rlpipe.envs.unity.player import UnityPlayer
from rlpipe.errors import RlpipeError

_MOST_COMBINATIONS = 4096


def complete_unity(env: EnvParams) -> EnvParams:
    if not (unity := env.unity):
        raise RlpipeError("env.unity.build: is required with the id unity")
    if env.id != UNITY_ID:
        raise RlpipeError(f"env.id: should be {UNITY_ID}, since env.unity is set")
    for key in ("wrappers", "variant", "atari"):
        if getattr(env, key):
            raise RlpipeError(f"env.{key}: does not apply to a Unity build")
    for name, value in env.kwargs.items():
        if not isinstance(value, int | float):
            raise RlpipeError(f"env.kwargs.{name}: Unity's environment parameters are numbers")
    blind = unity.observations == "vector"
    if unity.no_graphics and not blind:
        raise RlpipeError("env.unity.no_graphics: a player without graphics draws no pixels")
    if unity.no_graphics is None:
        unity = unity.model_copy(update={"no_graphics": blind})
    return env.model_copy(update={"stack": env.stack or 1, "unity": unity})


@dataclass
class Agent:
    """In one episode."""

    slot: int
    """The lowest number that was free when the episode began."""
    observation: np.ndarray
    action: Any = None
    total_reward: float = 0.0
    length: int = 0


class Move(NamedTuple):
    """An action of one agent, and what came of it."""

    agent: Agent
    observation: np.ndarray
    action: Any
    reward: float
    terminated: bool
    ended: bool
    outcome: np.ndarray


def _action_space(reals: int, branches: tuple[int, ...]) -> gym.Space:
    """Several discrete branches become one choice among their combinations."""
    if not branches:
        return Box(-1, 1, (reals,), np.float32)
    if reals:
        return Tuple([Box(-1, 1, (reals,), np.float32), MultiDiscrete(list(branches))])
    combinations = math.prod(branches)
    return (
        Discrete(combinations) if combinations <= _MOST_COMBINATIONS else MultiDiscrete([*branches])
    )


class Scene:
    """`send` answers the agents in `asking`, and `receive` runs the scene until others ask."""

    def __init__(self, env: EnvParams, seed: int) -> None:
        self._player = UnityPlayer(env, seed)
        self._limit, stack = env.max_episode_steps, env.stack or 1
        self._agents: dict[int, Agent] = {}
        self.asking: list[Agent] = []
        self.slots = 0
        """The most agents that have been in an episode at once."""
        self.staggered = False
        """Whether they have ever asked apart."""
        try:
            reals, self._branches = self._player.receive()
            if reals and self._branches:
                raise RlpipeError("env.unity: no algorithm takes reals and choices in one action")
            first = self._player.receive()
            bounds = {"u": (0, 255), "f": (-np.inf, np.inf)}
            sensors = Tuple(Box(*bounds[x.dtype.kind], x.shape[1:], x.dtype) for x in first[-1])
            self.parts = parts_of(sensors)
            self.single_observation_space = stacked(frame_space(sensors, self.parts), stack)
            self.single_action_space = _action_space(reals, self._branches)
            self._follow(*first)
        except BaseException:
            self.close()
            raise

    def send(self, actions: Any) -> None:
        for agent, action in zip(self.asking, actions, strict=True):
            agent.action = action
        rows = np.asarray(actions)
        if self._branches and rows.ndim == 1:
            rows = np.column_stack(np.unravel_index(rows, self._branches))
        self._player.send(rows.tolist())

    def receive(self) -> list[Move]:
        slots = self.slots
        moves = self._follow(*self._player.receive())
        self.staggered |= not slots == self.slots == len(moves) == len(self.asking)
        return moves

    def _follow(self, *columns: Any) -> list[Move]:
        names, kinds, rewards, sensors = columns
        frames = encode(self.parts, sensors, (len(names),))
        if not (np.isfinite(frames).all() and np.isfinite(rewards).all()):
            raise RlpipeError("the Unity player gave a non-finite observation or reward")
        moves, self.asking = [], []
        for name, kind, reward, frame in zip(names, kinds, rewards, frames, strict=True):
            # An agent that is not known has yet to act, so its reward belongs to no action.
            if agent := self._agents.get(name):
                agent.length += 1
                agent.total_reward += reward
                before, ended = agent.observation, kind != ASKS or agent.length == self._limit
                agent.observation = np.concatenate([before[len(frame) :], frame])
                result = reward, kind == TERMINATED, ended, agent.observation
                moves.append(Move(agent, before, agent.action, *result))
                if ended:
                    del self._agents[name]
            if kind == ASKS:
                self.asking.append(self._agents.get(name) or self._admit(name, frame))
        return moves

    def _admit(self, name: int, frame: np.ndarray) -> Agent:
        taken = {agent.slot for agent in self._agents.values()}
        slot = next(x for x in itertools.count() if x not in taken)
        self.slots = max(self.slots, slot + 1)
        observation = np.zeros_like(self.single_observation_space.low)
        observation[-len(frame) :] = frame
        self._agents[name] = Agent(slot, observation)
        return self._agents[name]

    def close(self) -> None:
        self._player.close()
