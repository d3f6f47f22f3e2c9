"""The actor, which is the policy, and the towers that are trained beside it.

Inside an algorithm actions are flat and span [-1, 1]; only `Actor` knows the environment's units.
"""

import copy

import torch
from torch import Tensor, nn

from rlpipe.algorithms.continuous.params import ContinuousParams
from rlpipe.envs.params import Spaces
from rlpipe.networks.network import Network


class Head(nn.Linear):
    """A last layer in fp32 that starts near zero (Lillicrap et al. 2016)."""

    def __init__(self, inputs: int, outputs: int, bound: float) -> None:
        super().__init__(inputs, outputs)
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.float())


class Tower(Network):
    """Maps observations to `outputs` numbers; `joined` more features enter at `fc1`."""

    def __init__(
        self, params: ContinuousParams, spaces: Spaces, outputs: int, joined: int = 0
    ) -> None:
        super().__init__(spaces, params.network, joined)
        hidden = params.network.hidden
        self.add_module(f"fc{len(hidden) + 1}", Head(hidden[-1], outputs, params.head_init))

    def beside(self, actor: Network) -> "Tower":
        """Takes the actor's device, precision and observation statistics."""
        self.input = copy.deepcopy(actor.input)
        return self.to(actor.input.offset.device)

    def rate(self, observations: Tensor, actions: Tensor) -> Tensor:
        x = observations
        for name, layer in self.named_children():
            x = layer(x, actions) if name == "fc1" else layer(x)
        return x


class Actor(Tower):
    low: Tensor
    high: Tensor
    centre: Tensor
    reach: Tensor

    def __init__(self, params: ContinuousParams, spaces: Spaces) -> None:
        super().__init__(params, spaces, spaces.action_count)
        self.action_shape = spaces.action_shape
        low, high = torch.tensor(spaces.action_low), torch.tensor(spaces.action_high)
        bounds = {"low": low, "high": high, "centre": low / 2 + high / 2}
        # Any reach serves an action with equal bounds, which the clamp decides.
        bounds["reach"] = torch.where(high > low, high / 2 - low / 2, 1)
        for name, values in bounds.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return self.unsquashed(input).tanh()

    def unsquashed(self, observations: Tensor) -> Tensor:
        return super().forward(observations)

    def to_env(self, actions: Tensor) -> Tensor:
        scaled = self.centre.addcmul(actions, self.reach).clamp(self.low, self.high)
        return scaled.view(len(actions), *self.action_shape)

    def from_env(self, actions: Tensor) -> Tensor:
        return (actions.view(len(actions), -1) - self.centre) / self.reach

    def act(self, observations: Tensor) -> Tensor:
        return self.to_env(self(observations))
