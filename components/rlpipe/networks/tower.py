"""Networks that end in a plain linear head, and those trained beside a policy."""

import copy
from typing import Self

from torch import Tensor, nn

from rlpipe.envs.params import Spaces
from rlpipe.networks.network import Network
from rlpipe.networks.params import NetworkParams


class Head(nn.Linear):
    """A last layer in fp32 that starts near zero (Lillicrap et al. 2016)."""

    def __init__(self, inputs: int, outputs: int, bound: float = 3e-3) -> None:
        super().__init__(inputs, outputs)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.float())


class Tower(Network):
    """Maps observations to `outputs` numbers; `joined` more features enter at `fc1`."""

    def __init__(
        self,
        spaces: Spaces,
        params: NetworkParams,
        outputs: int,
        joined: int = 0,
        head_init: float = 3e-3,
    ) -> None:
        super().__init__(spaces, params, joined)
        self.add_module(f"fc{len(params.hidden) + 1}", Head(params.hidden[-1], outputs, head_init))

    def beside(self, policy: Network) -> Self:
        """Takes the policy's device, precision and observation statistics."""
        self.input = copy.deepcopy(policy.input)
        return self.to(policy.input.offset.device)

    def rate(self, observations: Tensor, actions: Tensor) -> Tensor:
        x = observations
        for name, layer in self.named_children():
            x = layer(x, actions) if name == "fc1" else layer(x)
        return x

    def judge(self, observations: Tensor, actions: Tensor) -> Tensor:
        """`rate`, for training an actor. A batch's own statistics would hide any shift that all its
        actions share, so batch norm uses its running ones.
        """
        if not isinstance(self.get_submodule("fc1").norm, nn.BatchNorm1d):
            return self.rate(observations, actions)
        values = self.eval().rate(observations, actions)
        self.train()
        return values
