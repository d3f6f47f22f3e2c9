"""The off-policy loop."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from rlpipe.algorithms.base import OffPolicyAlgorithm, Update
from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.devices import to_device
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.stream import EnvStream
from rlpipe.replay.buffer import Batch, Replay
from rlpipe.replay.priorities import Priorities
from rlpipe.training.helper import Helper
from rlpipe.training.history import History
from rlpipe.training.loop import UNREPEATED, Loop

_GATHER_BYTES = 1 << 20  # Small batches are gathered several at a time, up to this size.


class OffPolicyLoop(Loop):
    """Sends one action to every environment, does the updates that are due, and then stores the
    result, so that emulators run during the updates.
    """

    module: OffPolicyAlgorithm
    replay: Replay

    def __init__(
        self,
        module: OffPolicyAlgorithm,
        params: OffPolicyParams,
        stream: EnvStream,
        replay: Replay,
        history: History,
        helper: Helper,
        seed: int,
    ) -> None:
        super().__init__(module, history, seed)
        self.params, self.stream, self.replay, self.helper = params, stream, replay, helper
        self._warmup_steps = history.env_steps
        self._ratio = Fraction(params.updates_per_step).limit_denominator(10**6)
        self._sampler = torch.Generator(replay.device)
        self._sampler.manual_seed(derive_seed(seed, Purpose.LEARN, 2))
        batch_bytes = 2 * 4 * params.batch_size * math.prod(replay.spaces.shape)
        self._batches_at_once = max(1, _GATHER_BYTES // batch_bytes)
        self.priorities = None
        if alpha := params.prioritized.alpha:
            self.priorities = Priorities(replay.rings["actions"].size, alpha, replay.device)
        self._acting: Callable[[], None] | None = None
        if helper.threaded:
            for optimizer in module.own_optimizers:
                optimizer.register_step_pre_hook(lambda *_: self._start_acting()())

    def start(self) -> None:
        self.stream.start()
        self.replay.begin(self.stream.observations)

    def advance(self, until: int) -> Iterator[Update]:
        if not self.helper.threaded:
            self.turn_to("acting")
            self._start_acting()
        yield from self._due_updates()
        self.turn_to("acting")
        self._start_acting()()
        self._acting = None
        self.turn_to("environment")
        step, episodes = self.stream.receive()
        self.turn_to("sampling")
        self.replay.add(step)
        self.history.env_steps += self.stream.count
        self.history.add_episodes(episodes)

    def _explore(self, observations: np.ndarray, starts: np.ndarray) -> np.ndarray:
        seen = to_device(observations, self.device)
        return self.module.explore(seen, starts, self.history.env_steps, self.rng)

    def _start_acting(self) -> Callable[[], None]:
        self._acting = self._acting or self.helper.start(self.stream.act, self._explore)
        return self._acting

    def _due_step(self, update: int) -> int:
        """The step at which the `update`-th update (from 1) falls due, for any `env.count`."""
        return self._warmup_steps - (-update * self._ratio.denominator // self._ratio.numerator)

    def _due_updates(self) -> Iterator[Update]:
        history, module = self.history, self.module
        learning_steps = history.env_steps + self.stream.count - self._warmup_steps
        due = learning_steps * self._ratio.numerator // self._ratio.denominator
        while history.updates < due:
            self.turn_to("sampling")
            count = min(due - history.updates, self._batches_at_once)
            for positions, batch in self._draw(count):
                self.turn_to("update")
                history.updates += 1
                step = self._due_step(history.updates)
                if module.prepare:
                    module.prepared = self.helper.start(module.prepare, batch, step)
                self._start_acting()  # Second, since the update waits for `prepared` sooner.
                yield batch, step
                metrics = module.unread_metrics[-1][1]
                if self.priorities:
                    self.turn_to("sampling")
                    self.priorities.update(positions, metrics["errors"].to(positions.device))
                metrics.pop("errors", None)

    def _draw(self, batches: int) -> Iterator[tuple[torch.Tensor, Batch]]:
        params, size, weights = self.params, self.params.batch_size, None
        if self.priorities:
            self.priorities.admit(self.replay.drawable(params.n_step))
            starts = self.priorities.draw(batches * size, self._sampler)
            weights = self.priorities.weights(starts.view(-1, size), params.prioritized.beta)
            weights = weights.flatten()
        else:
            starts = self.replay.draw(batches * size, params.n_step, self._sampler)
        gathered = self.replay.gather(
            starts, params.n_step, params.gamma, params.clip_rewards, params.life_ends
        )
        present = [x.to(self.device) for x in (*gathered[:-1], weights) if x is not None]
        if batches == 1:
            return iter([(starts, Batch(*present))])
        columns = zip(*(x.split(size) for x in present), strict=True)
        return zip(starts.split(size), (Batch(*x) for x in columns), strict=True)

    def close(self) -> None:
        self.helper.close()
        self.stream.envs.close()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "stream": self.stream.state_dict(),
            "replay": self.replay.state_dict(),
            "priorities": self.priorities and self.priorities.state_dict(),
            "replay_device": self.replay.device.type,
            "sampler": self._sampler.get_state(),
        }

    def restore(self, state: dict[str, Any]) -> str | None:
        super().restore(state)
        self.replay.load_state_dict(state["replay"])
        if self.priorities:
            self.priorities.load_state_dict(state["priorities"])
        if state["replay_device"] == self.replay.device.type:
            self._sampler.set_state(state["sampler"])
        else:  # Generators of different devices share no state.
            self._sampler.manual_seed(int(self.rng.integers(2**31)))
        if self.stream.restore(state["stream"]):
            return None
        self.start()
        return UNREPEATED
