"""The on-policy loop."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rlpipe.algorithms.base import OnPolicyAlgorithm, Update
from rlpipe.algorithms.params import OnPolicyParams
from rlpipe.devices import to_device
from rlpipe.envs.stream import EnvStream
from rlpipe.replay.rollout import RolloutBuffer
from rlpipe.training.history import History
from rlpipe.training.loop import UNREPEATED, Loop


class OnPolicyLoop(Loop):
    """Steps every environment once, and learns whenever that completes a rollout."""

    module: OnPolicyAlgorithm

    def __init__(
        self,
        module: OnPolicyAlgorithm,
        params: OnPolicyParams,
        stream: EnvStream,
        history: History,
        seed: int,
    ) -> None:
        super().__init__(module, history, seed)
        self.params, self.stream = params, stream
        self._buffer = RolloutBuffer(params.clip_rewards, self.device)
        self._blank = torch.zeros(stream.count, module.network.memory_size, device=self.device)
        self._memory = self._first_memory = self._blank

    def start(self) -> None:
        self.stream.start()
        self._buffer.clear()
        self._memory = self._first_memory = self._blank

    def _observations(self) -> Tensor:
        return to_device(self.stream.observations, self.device)

    def advance(self, until: int) -> Iterator[Update]:
        self.turn_to("acting")
        observations, history = self._observations(), self.history
        with torch.no_grad():
            actions, memory = self.module.decide(observations, self._memory)
            self.stream.send(self.module.network.to_env(actions).cpu().numpy())
        self.turn_to("environment")
        step, episodes = self.stream.receive()
        self.turn_to("sampling")
        self._buffer.add(observations, actions, step, memory)
        if episodes and memory.shape[1]:
            memory = memory.masked_fill(torch.from_numpy(step.ended[:, None]).to(self.device), 0)
        self._memory = memory
        history.env_steps += self.stream.count
        history.add_episodes(episodes)
        if len(self._buffer) == self.params.rollout_steps:
            rollout = self._buffer.take(self._first_memory, self._observations())
            self._first_memory = memory
            self.turn_to("update")
            for batch in self.module.batches(rollout, self.rng):
                history.updates += 1
                yield batch, history.env_steps

    def close(self) -> None:
        self.stream.envs.close()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "stream": self.stream.state_dict(),
            "rollout": self._buffer.state_dict(),
            "memories": torch.stack([self._first_memory, self._memory]),
        }

    def restore(self, state: dict[str, Any]) -> str | None:
        super().restore(state)
        self._buffer.load_state_dict(state["rollout"])
        self._first_memory, self._memory = state["memories"].to(self.device)
        if self.stream.restore(state["stream"]):
            return None
        self.start()
        return UNREPEATED
