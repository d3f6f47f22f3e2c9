"""What an off-policy algorithm offers the loop."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from lightning.pytorch import LightningModule
from torch import Tensor
from torch.optim import Optimizer

from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.network import Network
from rlpipe.replay.buffer import Batch


class OffPolicyAlgorithm(LightningModule):
    """Learns `network` from batches. One Lightning step holds all the updates that are due.

    `network` arrives on its device with its starting weights. `lr_scales` maps the names of its
    layers to multiples of the learning rate; frozen layers already need no gradient.
    """

    own_optimizers: list[Optimizer]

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

    def explore(self, observations: Tensor, env_steps: int, rng: np.random.Generator) -> np.ndarray:
        """Actions for collecting experience."""
        raise NotImplementedError

    def update(self, batch: Batch, env_steps: int) -> dict[str, Tensor]:
        """Learn from one batch, due at `env_steps`, without synchronising with the host.

        Returns detached scalars, `loss` among them.
        """
        raise NotImplementedError

    def schedules(self, env_steps: int) -> dict[str, float]:
        """Scheduled values worth logging."""
        return {}

    def configure_optimizers(self) -> Any:
        return self.own_optimizers

    def training_step(self, due: Iterable[tuple[Batch, int]]) -> None:
        self.update_metrics += [self.update(batch, env_steps) for batch, env_steps in due]

    def transfer_batch_to_device(self, batch: Any, *_: Any) -> Any:  # type: ignore[override]
        return batch  # The loop has done it.
