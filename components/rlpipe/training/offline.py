"""The offline loop."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import torch

from rlpipe.algorithms.base import OfflineAlgorithm, Update
from rlpipe.algorithms.params import OfflineParams
from rlpipe.demonstrations.dataset import Demonstrations
from rlpipe.envs.params import EnvParams
from rlpipe.errors import RlpipeError
from rlpipe.training.history import History
from rlpipe.training.loop import Loop

_GRADED_AT_ONCE = 512


class OfflineLoop(Loop):
    """Draws batches from demonstrations. Its steps are those drawn, `env.count` at a time.

    The last of the shuffled episodes are held out, so that their steps have no near twins among
    those learnt from.
    """

    module: OfflineAlgorithm

    def __init__(
        self,
        module: OfflineAlgorithm,
        params: OfflineParams,
        env: EnvParams,
        history: History,
        seed: int,
    ) -> None:
        super().__init__(module, history, seed)
        self.params, self._stride, self._warmup_steps = params, env.count, history.env_steps
        self.data = Demonstrations(params, env, module.spaces, self.rng)
        self._studied = self.data.steps - math.ceil(params.held_out * self.data.steps)
        if not self._studied:
            raise RlpipeError(f"agent.dataset: {params.dataset} has only one step")

    def start(self) -> None:
        pass

    def advance(self, until: int) -> Iterator[Update]:
        history, size = self.history, self.params.batch_size
        history.env_steps += self._stride
        while history.updates < (history.env_steps - self._warmup_steps) // size:
            history.updates += 1
            self.turn_to("sampling")
            lesson = self.data.lesson(self.rng.integers(self._studied, size=size), self.device)
            self.turn_to("update")
            yield lesson, history.env_steps

    def cost(self) -> dict[str, int]:
        return {"demonstration_steps": self.data.steps}

    @torch.no_grad()
    def assess(self) -> dict[str, float]:
        held_out = np.arange(self._studied, self.data.steps)
        sums: dict[str, float] = defaultdict(float)
        device = next(self.module.parameters()).device  # Lightning moves a finished module.
        for rows in np.array_split(held_out, math.ceil(len(held_out) / _GRADED_AT_ONCE)):
            for name, mean in self.module.grade(self.data.lesson(rows, device)).items():
                sums[f"held_out_{name}"] += float(mean) * len(rows)
        return {name: total / len(held_out) for name, total in sums.items()}
