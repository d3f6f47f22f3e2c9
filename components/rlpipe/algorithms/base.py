"""What an algorithm offers the loops."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.optim import Optimizer

from rlpipe.algorithms.params import AgentParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.network import Network
from rlpipe.replay.buffer import Batch
from rlpipe.replay.rollout import Rollout

Metrics = dict[str, Tensor]
Update = tuple[Any, int]
"""The arguments of one call to `update`."""


class Algorithm(LightningModule):
    """Learns `network`. One Lightning step holds many updates.

    `network` arrives on its device with its starting weights. `lr_scales` maps the names of its
    layers to multiples of the learning rate; frozen layers already need no gradient.

    A checkpoint holds `state_dict()`, `own_optimizers`, the `rng` that methods are given and
    torch's global generator.
    """

    params_class: ClassVar[type[AgentParams]]
    """A user's algorithm names its settings here; ours are in the registry."""
    network_class: ClassVar[type[Network]]
    own_optimizers: list[Optimizer]

    def __init__(
        self, params: AgentParams, spaces: Spaces, network: Network, lr_scales: Mapping[str, float]
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.spaces = spaces
        self.network = network
        self.unread_metrics: list[tuple[int, Metrics]] = []

    def update(self, batch: Any, env_steps: int) -> Metrics:
        """Learn from one batch without synchronising with the host.

        Returns detached scalars, `loss` among them.
        """
        raise NotImplementedError

    def schedules(self, env_steps: int) -> dict[str, float]:
        """Scheduled values worth logging."""
        return {}

    def configure_optimizers(self) -> Any:
        return self.own_optimizers

    def training_step(self, due: Iterable[Update]) -> None:
        for batch, env_steps in due:
            self.unread_metrics.append((env_steps, self.update(batch, env_steps)))

    def transfer_batch_to_device(self, batch: Any, *_: Any) -> Any:
        return batch  # The loop has done it.


class OffPolicyAlgorithm(Algorithm):
    """Learns from `Batch`es of a replay.

    For prioritised replay, `update` weighs its losses by `batch.mean`, and adds `errors`, one per
    transition, to what it returns.
    """

    prepare: Callable[[Batch, int], Tensor] | None = None
    """Optional: the part of an update that needs no gradients; `prepared()` waits for its result.

    It and `explore` may then run on another thread while `update` works towards its first optimiser
    step. Until then `update` must change nothing that they read.
    """
    prepared: Callable[[], Tensor]

    def explore(
        self, observations: Tensor, starts: np.ndarray, env_steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Actions for collecting experience. `starts` marks each episode's first observation."""
        raise NotImplementedError


class OnPolicyAlgorithm(Algorithm):
    """Learns from each `Rollout` once it is complete."""

    def decide(self, observations: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Draw an action for each environment, in the network's units. Also the next memory."""
        raise NotImplementedError

    def batches(self, rollout: Rollout, rng: np.random.Generator) -> Iterable[Any]:
        """What to `update` on, in order."""
        raise NotImplementedError


class Lesson(NamedTuple):
    """Demonstrated steps; the first axis of every tensor is the batch."""

    observation: Tensor
    action: Tensor
    value: Tensor
    """The discounted return that followed."""


class OfflineAlgorithm(Algorithm):
    """Learns from `Lesson`s, and never explores."""

    def grade(self, lesson: Lesson) -> Metrics:
        """Means that say how well the policy fits steps that it has not learnt from."""
        raise NotImplementedError
