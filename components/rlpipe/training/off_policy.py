"""The off-policy loop. It knows no algorithm."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from rlpipe.algorithms.base import OffPolicyAlgorithm, Update
from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.stream import EnvStream
from rlpipe.replay.buffer import Batch, Replay
from rlpipe.replay.priorities import Priorities
from rlpipe.training.helper import Helper
from rlpipe.training.history import History

_GATHER_BYTES = 1 << 20  # Small batches are gathered several at a time, up to this size.


class OffPolicyLoop:
    """Lightning's data source: each item sends one action to every environment and holds the
    updates that are due. `collect` then stores the result, so emulators run during the updates.
    """

    def __init__(
        self,
        module: OffPolicyAlgorithm,
        params: OffPolicyParams,
        stream: EnvStream,
        replay: Replay,
        history: History,
        helper: Helper,
        total_steps: int,
        seed: int,
    ) -> None:
        self.module, self.params, self.stream, self.replay = module, params, stream, replay
        self.history, self.helper, self.total_steps = history, helper, total_steps
        self.device = next(module.parameters()).device
        self._warmup_steps = history.env_steps
        self._ratio = Fraction(params.updates_per_step).limit_denominator(10**6)
        self._explorer = np.random.default_rng(derive_seed(seed, Purpose.LEARN, 1))
        self._sampler = torch.Generator(replay.device)
        self._sampler.manual_seed(derive_seed(seed, Purpose.LEARN, 2))
        batch_bytes = 2 * 4 * params.batch_size * math.prod(replay.spaces.shape)
        self._batches_at_once = max(1, _GATHER_BYTES // batch_bytes)
        self._priorities = None
        if alpha := params.prioritized.alpha:
            self._priorities = Priorities(replay.rings["actions"].size, alpha, replay.device)
        self._acting: Callable[[], None] | None = None
        for optimizer in module.own_optimizers:
            optimizer.register_step_pre_hook(lambda *_: self._finish_acting())

    def start(self) -> None:
        self.stream.start()
        self.replay.begin(self.stream.observations)

    def __len__(self) -> int:
        # With a length Lightning does not fetch ahead, which would act before the last update.
        return math.ceil((self.total_steps - self.history.env_steps) / self.stream.count)

    def __iter__(self) -> Iterator[Iterator[Update]]:
        return (self._due_updates() for _ in range(len(self)))

    def _act(self) -> None:
        observations = torch.from_numpy(self.stream.observations).to(self.device)
        starts, step = self.stream.starts, self.history.env_steps
        self.stream.send(self.module.explore(observations, starts, step, self._explorer))

    def _start_acting(self) -> Callable[[], None]:
        self._acting = self._acting or self.helper.start(self._act)
        return self._acting

    def _finish_acting(self) -> None:
        self._start_acting()()

    def due_step(self, update: int) -> int:
        """The step at which the `update`-th update (from 1) falls due, for any `env.count`."""
        return self._warmup_steps - (-update * self._ratio.denominator // self._ratio.numerator)

    def _due_updates(self) -> Iterator[Update]:
        history = self.history
        learning_steps = history.env_steps + self.stream.count - self._warmup_steps
        due = learning_steps * self._ratio.numerator // self._ratio.denominator
        while history.updates < due:
            count = min(due - history.updates, self._batches_at_once)
            for positions, batch in self._draw(count):
                history.updates += 1
                step = self.due_step(history.updates)
                targets = self.helper.start(self.module.targets, batch, step)
                self._start_acting()  # Second, since the update waits for its targets sooner.
                yield batch, targets, step
                if self._priorities:
                    self._priorities.update(positions, self.module.errors.to(positions.device))

    def _draw(self, batches: int) -> Iterator[tuple[torch.Tensor, Batch]]:
        params, size, weights = self.params, self.params.batch_size, None
        if self._priorities:
            self._priorities.admit(self.replay.drawable(params.n_step))
            starts = self._priorities.draw(batches * size, self._sampler)
            weights = self._priorities.weights(starts.view(-1, size), params.prioritized.beta)
            weights = weights.flatten()
        else:
            starts = self.replay.draw(batches * size, params.n_step, self._sampler)
        gathered = self.replay.gather(starts, params.n_step, params.gamma, params.clip_rewards)
        present = (x for x in gathered._replace(weight=weights) if x is not None)
        columns = zip(*(x.to(self.device).split(size) for x in present), strict=True)
        return zip(starts.split(size), (Batch(*x) for x in columns), strict=True)

    def collect(self) -> None:
        self._finish_acting()
        self._acting = None
        step, episodes = self.stream.receive()
        self.replay.add(step)
        self.history.env_steps += self.stream.count
        self.history.add_episodes(episodes)

    def state_dict(self) -> dict[str, Any]:
        return {
            "module": self.module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.module.own_optimizers],
            "stream": self.stream.state_dict(),
            "replay": self.replay.state_dict(),
            "priorities": self._priorities and self._priorities.state_dict(),
            "replay_device": self.replay.device.type,
            "history": self.history.state_dict(),
            "explorer": self._explorer.bit_generator.state,
            "sampler": self._sampler.get_state(),
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Carry on from `state`, with the replay's rings loaded. False if that is not exact."""
        self.module.load_state_dict(state["module"])
        for optimizer, saved in zip(self.module.own_optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
            _match_layouts(optimizer)
        self.replay.load_state_dict(state["replay"])
        if self._priorities:
            self._priorities.load_state_dict(state["priorities"])
        self.history.load_state_dict(state["history"])
        self._explorer.bit_generator.state = state["explorer"]
        if state["replay_device"] == self.replay.device.type:
            self._sampler.set_state(state["sampler"])
        else:  # Generators of different devices share no state.
            self._sampler.manual_seed(int(self._explorer.integers(2**31)))
        restored = self.stream.restore(state["stream"])
        if not restored:
            self.start()
        return restored


def _match_layouts(optimizer: torch.optim.Optimizer) -> None:
    """Fused optimisers walk raw memory, so moments must be laid out like their parameters."""
    for parameter, state in optimizer.state.items():
        for key, value in state.items():
            if torch.is_tensor(value) and value.shape == parameter.shape:
                state[key] = torch.empty_like(parameter).copy_(value)
