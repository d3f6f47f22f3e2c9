"""Trained policies: one file each, loadable without the environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import torch
from numpy.typing import ArrayLike

from rlpipe.algorithms.params import AgentParams
from rlpipe.algorithms.registry import ALGORITHMS, build_network, parse_agent
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.errors import RlpipeError
from rlpipe.machine import usable_cores
from rlpipe.networks.network import Network
from rlpipe.plugins import agent_references, import_trusted, named_by_project
from rlpipe.policy_files import FORMAT, VERSION, located
from rlpipe.tensorfile import read_state, write_state

if TYPE_CHECKING:
    from gymnasium.vector import VectorEnv

Observations = ArrayLike | Mapping[str, Any] | tuple[Any, ...]


class Policy:
    """Maps batches of observations to actions, on the CPU and in fp32."""

    def __init__(
        self,
        agent: AgentParams,
        env: EnvParams,
        spaces: Spaces,
        weights: dict[str, torch.Tensor],
        cost: dict[str, int],
    ) -> None:
        """`cost` counts the `env_steps` or `demonstration_steps` that it learnt from."""
        self.agent, self.env, self.spaces, self.cost = agent, env, spaces, cost
        with torch.random.fork_rng(devices=[]):  # Initialising layers draws random numbers.
            self.network: Network = build_network(agent, spaces).eval().requires_grad_(False)
        self.network.load_state_dict(weights)
        self.memory_size = self.network.memory_size
        self._memory: np.ndarray | None = None

    def act(self, observations: Observations, deterministic: bool = True) -> np.ndarray:
        """An action for each row of `observations`, as `make_env` gives them. Without a stack
        of frames, they may also be as any Gymnasium vector environment batches its own.

        A recurrent policy remembers each row's past until `reset`. Without `deterministic`, a
        stochastic policy draws its actions with torch's global generator.
        """
        observations = self._encoded(observations)
        rows = len(np.atleast_1d(observations))
        if self._memory is None or not self.memory_size:
            self._memory = np.zeros((rows, self.memory_size), np.float32)
        if rows != len(self._memory):
            raise ValueError(
                f"this recurrent policy remembers {len(self._memory)} environments and was given "
                f"{rows}; call reset() first"
            )
        actions, self._memory = self.step(observations, self._memory, deterministic)
        return actions

    def _encoded(self, observations: Observations) -> np.ndarray:
        if (parts := self.spaces.parts) and self.spaces.stack == 1:
            if (
                isinstance(observations, Mapping | tuple)
                if parts[0].path
                else (
                    np.shape(cast(ArrayLike, observations))[1:]
                    == parts[0].shape
                    != self.spaces.shape
                )
            ):
                from rlpipe.envs.observations import encode, pick

                return encode(parts, observations, pick(parts[0], observations).shape[:1] or (1,))
        return np.asarray(observations)

    def reset(self, ended: ArrayLike | None = None) -> None:
        """Forget the past of the rows where `ended` is true, or of all."""
        if ended is None:
            self._memory = None
        elif self._memory is not None:
            self._memory = np.where(np.asarray(ended, bool)[:, None], 0, self._memory)

    def step(
        self, observations: Observations, memory: np.ndarray, deterministic: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """`act` for callers that keep the [batch, `memory_size`] state; also returns the next."""
        batch = self._encoded(observations)
        if batch.shape[1:] != self.spaces.shape:
            expected = ", ".join(map(str, ("batch", *self.spaces.shape)))
            raise ValueError(f"expected observations of shape ({expected}), got {batch.shape}")
        if self.spaces.image and batch.dtype.kind not in "iu":
            raise ValueError(f"expected whole pixel values from 0 to 255, got {batch.dtype}")
        if not len(batch):
            blank = np.zeros((1, *self.spaces.shape), np.uint8)
            return self.step(blank, np.zeros((1, self.memory_size)))[0][:0], memory
        batch = np.array(batch, np.uint8 if self.spaces.image else np.float32, order="C")
        if not self.spaces.image and not np.isfinite(batch).all():
            raise ValueError("the observations hold a non-finite value")
        with torch.inference_mode():
            state = torch.from_numpy(np.array(memory, np.float32))
            actions, state = self.network.step(torch.from_numpy(batch), state, not deterministic)
        return actions.numpy(), state.numpy()

    def trusted_env(self) -> EnvParams:
        """The environment's settings, once the modules that they name may be imported."""
        import_trusted([self.env.id, *(wrapper.name for wrapper in self.env.wrappers)])
        if self.env.unity and not named_by_project(build := self.env.unity.build, "build"):
            raise RlpipeError(
                f"this policy's environment is the program {build}. A policy file alone never runs "
                "code: if you trust it, name it in the params.yaml of the current folder."
            )
        return self.env

    def make_env(self, count: int = 1, seed: int | None = None) -> "VectorEnv":
        """The training environment with its preprocessing, as a Gymnasium vector environment.

        It resets within the step that ends an episode, and its rewards are raw.
        """
        from rlpipe.envs.factory import make_envs
        from rlpipe.envs.seeds import Purpose, derive_seed

        envs = make_envs(self.trusted_env(), count, usable_cores())
        if seed is not None:
            seeds = np.array([derive_seed(seed, Purpose.USER, index) for index in range(count)])
            envs.reseed(seeds, np.ones(count, bool))
            envs.action_space.seed(seed)
        return cast("VectorEnv", envs)

    def save(self, path: Path) -> None:
        about = {
            "agent": self.agent.model_dump(mode="json"),
            "env": self.env.model_dump(mode="json"),
            "spaces": self.spaces.model_dump(mode="json"),
            "cost": self.cost,
        }
        write_state(path, FORMAT, VERSION, {"about": about, **self.network.state_dict()})


def load_policy(source: str | os.PathLike[str]) -> Policy:
    """Load a policy file, a run's folder, or a registry URI such as `models:/pong/1`."""
    with located(source) as path:
        weights = read_state(path, FORMAT, VERSION)
    about = weights.pop("about")
    import_trusted(classes := agent_references(about["agent"]))
    if about["agent"]["algorithm"] not in (*ALGORITHMS, *classes):
        raise RlpipeError(f"{source} holds an unknown algorithm, {about['agent']['algorithm']}")
    env, spaces = EnvParams(**about["env"]), Spaces(**about["spaces"])
    return Policy(parse_agent(about["agent"]), env, spaces, weights, about["cost"])
