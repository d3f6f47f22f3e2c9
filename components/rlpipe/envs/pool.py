"""Slow Python environments, stepped in worker processes. No result depends on that."""

import os
import time
from contextlib import closing
from typing import Any

import numpy as np
from gymnasium.vector.utils import batch_space

from rlpipe.envs.params import EnvParams
from rlpipe.envs.python import Maker, PythonEnvs
from rlpipe.errors import RlpipeError
from rlpipe.machine import usable_cores
from rlpipe.processes import Child, Server, dismiss, replies

_VARIABLE = "RLPIPE_ENV_PROCESSES"
_SLOW_STEP = 3e-4  # Seconds; a few times what a message there and back costs.
_WORTH_STARTING = 5  # Seconds of stepping in all; a process takes about one to start.
_MOST_WAITING = 16


def processes_for(env: EnvParams, make: Maker, steps: int) -> int:
    """How many processes would speed up `steps` steps, from timing a few. 0 is for none."""
    if chosen := os.environ.get(_VARIABLE, "").strip():
        if not chosen.isdecimal():
            raise RlpipeError(f"{_VARIABLE} should be a whole number; got '{chosen}'")
        return int(chosen)
    timings: list[tuple[float, float]] = []
    with closing(PythonEnvs(env, 1, make)) as envs:
        envs.reset(seed=0)
        while len(timings) < 9 and sum(wall for wall, _ in timings) < 0.5:
            actions = envs.action_space.sample()
            wall, busy = time.perf_counter(), time.process_time()
            envs.step(actions)
            timings.append((time.perf_counter() - wall, time.process_time() - busy))
    wall, busy = np.median(timings, axis=0)
    if wall < _SLOW_STEP or wall * steps < _WORTH_STARTING:
        return 0
    cores = usable_cores()
    # One that mostly waits, for a simulator or a socket, needs no core of its own.
    return max(cores, _MOST_WAITING) if busy < wall / 2 else cores * (cores > 1)


def _serve(env: EnvParams, count: int, make: Maker) -> Server:
    with closing(PythonEnvs(env, count, make)) as envs:
        request = yield envs.single_observation_space, envs.single_action_space, envs.parts
        while True:
            if isinstance(request, tuple):
                request = yield envs.reseed(*request)
            else:
                *result, info = envs.step(request)
                request = yield *result, _sendable(info)


def _sendable(info: dict[str, Any]) -> dict[str, Any]:
    """An `info` may hold anything, such as a handle to the simulator."""
    for key, values in info.items():
        if isinstance(values, dict):
            _sendable(values)
        elif values.dtype == object and key != "final_obs":
            info[key] = list(map(str, values))
    return info


class PooledEnvs:
    """`PythonEnvs` shared out among processes, which step between `send` and `recv`."""

    has_lives = False
    reseed_after = PythonEnvs.reseed_after

    def __init__(self, env: EnvParams, count: int, make: Maker, processes: int) -> None:
        self.num_envs = count
        self._shares = np.array_split(np.arange(count), min(processes, count))
        self._children = [
            Child(f"environment process {index}", _serve, env, len(share), make)
            for index, share in enumerate(self._shares)
        ]
        try:
            found = replies(self._children)[0]
        except BaseException:
            self.close()
            raise
        self.single_observation_space, self.single_action_space, self.parts = found
        self.action_space = batch_space(self.single_action_space, count)

    def reseed(self, seeds: np.ndarray, mask: np.ndarray) -> np.ndarray:
        space = self.single_observation_space
        observations = np.zeros((self.num_envs, *space.shape), space.dtype)
        asked = [x for x in zip(self._children, self._shares, strict=True) if mask[x[1]].any()]
        for child, share in asked:
            child.ask((seeds[share], mask[share]))
        for child, share in asked:
            observations[share] = child.reply()
        return observations

    def send(self, actions: np.ndarray) -> None:
        for child, share in zip(self._children, self._shares, strict=True):
            child.ask(actions[share])

    def recv(self) -> Any:
        """Of several processes' `info`, only the final observations and lives are kept."""
        results = replies(self._children)
        if len(results) == 1:
            return results[0]
        *columns, infos = zip(*results, strict=True)
        finals: list[Any] = []
        for info, share in zip(infos, self._shares, strict=True):
            finals.extend(info.get("final_obs", [None] * len(share)))
        lives = np.concatenate([info["lives"] for info in infos]) if self.has_lives else None
        return *map(np.concatenate, columns), {"final_obs": finals, "lives": lives}

    def close(self) -> None:
        dismiss(self._children, 3)
