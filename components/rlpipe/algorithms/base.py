"""What an off-policy algorithm offers the loop."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.optim import Optimizer

from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.network import Network
from rlpipe.replay.buffer import Batch

Update = tuple[Batch, Callable[[], Tensor], int]
"""The arguments of one call to `update`."""


class OffPolicyAlgorithm(LightningModule):
    """Learns `network` from batches. One Lightning step holds all the updates that are due.

    `network` arrives on its device with its starting weights. `lr_scales` maps the names of its
    layers to multiples of the learning rate; frozen layers already need no gradient.

    `explore` and `targets` may run on another thread while `update` works towards its first
    optimiser step, so until then it must change nothing that they read.
    """

    own_optimizers: list[Optimizer]
    errors: Tensor

    def __init__(
        self,
        params: OffPolicyParams,
        spaces: Spaces,
        network: Network,
        lr_scales: Mapping[str, float],
    ) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.spaces = spaces
        self.network = network
        self.update_metrics: list[dict[str, Tensor]] = []

    def explore(
        self, observations: Tensor, starts: np.ndarray, env_steps: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Actions for collecting experience. `starts` marks each episode's first observation."""
        raise NotImplementedError

    def targets(self, batch: Batch, env_steps: int) -> Tensor:
        """What the update that is due at `env_steps` regresses on."""
        raise NotImplementedError

    def update(
        self, batch: Batch, targets: Callable[[], Tensor], env_steps: int
    ) -> dict[str, Tensor]:
        """Learn from one batch without synchronising with the host. Call `targets` late.

        Returns detached scalars, `loss` among them.
        """
        raise NotImplementedError

    def batch_loss(self, batch: Batch, losses: Tensor, errors: Tensor) -> Tensor:
        """The weighted mean of `losses`. `errors` become the priorities; both are [batch]."""
        self.errors = errors.detach()
        return (losses if batch.weight is None else losses * batch.weight).mean()

    def schedules(self, env_steps: int) -> dict[str, float]:
        """Scheduled values worth logging."""
        return {}

    def configure_optimizers(self) -> Any:
        return self.own_optimizers

    def training_step(self, due: Iterable[Update]) -> None:
        self.update_metrics += [self.update(*update) for update in due]

    def transfer_batch_to_device(self, batch: Any, *_: Any) -> Any:
        return batch  # The loop has done it.
