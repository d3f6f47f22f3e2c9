"""What the training loops share. None knows an algorithm."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from rlpipe.algorithms.base import Algorithm, Update
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.replay.buffer import Replay
from rlpipe.training.history import History


class Loop:
    replay: Replay | None = None

    def __init__(self, module: Algorithm, history: History, seed: int) -> None:
        self.module, self.history, self.turn_to = module, history, history.stopwatch.turn_to
        self.device = next(module.parameters()).device
        self.rng = np.random.default_rng(derive_seed(seed, Purpose.LEARN, 1))
        torch.manual_seed(derive_seed(seed, Purpose.LEARN, 3))

    def start(self) -> None:
        """Begin new episodes."""
        raise NotImplementedError

    def advance(self, until: int) -> Iterator[Update]:
        """Take some steps, but no more than it takes to reach `until`; yield the updates due."""
        raise NotImplementedError

    def cost(self) -> dict[str, int]:
        """The experience behind the policy."""
        return {"env_steps": self.history.env_steps}

    def assess(self) -> dict[str, float]:
        """Measures of the policy that need no play."""
        return {}

    def close(self) -> None:
        pass

    def state_dict(self) -> dict[str, Any]:
        generators = {"numpy": self.rng.bit_generator.state, "cpu": torch.get_rng_state()}
        if self.device.type != "cpu":
            backend = torch.get_device_module(self.device)
            generators[self.device.type] = backend.get_rng_state(self.device)
        return {
            "module": self.module.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self.module.own_optimizers],
            "history": self.history.state_dict(),
            "generators": generators,
        }

    def restore(self, state: dict[str, Any]) -> str | None:
        """Carry on from `state`, with any replay loaded. Returns why that is not exact, if so."""
        self.module.load_state_dict(state["module"])
        for optimizer, saved in zip(self.module.own_optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
            _match_layouts(optimizer)
        self.history.load_state_dict(state["history"])
        generators = state["generators"]
        self.rng.bit_generator.state = generators["numpy"]
        torch.set_rng_state(generators["cpu"])
        if self.device.type in generators.keys() - {"cpu"}:
            backend = torch.get_device_module(self.device)
            backend.set_rng_state(generators[self.device.type], self.device)
        return None


UNREPEATED = "The environments did not repeat themselves from their seeds"


def _match_layouts(optimizer: torch.optim.Optimizer) -> None:
    """Fused optimisers walk raw memory, so moments must be laid out like their parameters, and
    step counts be beside them.
    """
    for parameter, state in optimizer.state.items():
        for key, value in state.items():
            if torch.is_tensor(value):
                alike = value.shape == parameter.shape
                moved = value.to(parameter.device)
                state[key] = torch.empty_like(parameter).copy_(moved) if alike else moved
