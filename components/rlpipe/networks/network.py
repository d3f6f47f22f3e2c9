"""Networks as chains of named layers, which is how transfer addresses them."""

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn

from rlpipe.envs.params import Spaces
from rlpipe.networks.layers import Conv, Dense, Encoder
from rlpipe.networks.normalizer import Normalizer
from rlpipe.networks.params import NetworkParams
from rlpipe.plugins import find_class

# (filters, kernel, stride) of each convolution.
CONVOLUTIONS: dict[str, tuple[tuple[int, int, int], ...]] = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al. 2015
    "compact": ((16, 4, 2), (32, 4, 2), (32, 3, 1)),
    "light": ((16, 6, 3), (32, 3, 2), (32, 3, 1)),
    "mlp": (),
}


def _initialised(layer: Conv | Dense, gain: float | None) -> nn.Module:
    if gain:
        nn.init.orthogonal_(layer.weight, gain)
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    return layer


class Network(nn.Sequential):
    """`input`, then `conv1`... or `encoder` if any, then `fc1`...; an algorithm appends its head.

    Inside an algorithm a discrete action counts from 0, and a continuous one is flat and spans
    [-1, 1]. `to_env` gives the environment's units.
    """

    input: Normalizer
    low: Tensor
    high: Tensor
    centre: Tensor
    reach: Tensor
    memory_size = 0
    """Numbers of recurrent state per environment. They are 0 at an episode's start."""

    def __init__(self, spaces: Spaces, params: NetworkParams, joined: int = 0) -> None:
        """`fc1` takes `joined` features beside the observation's."""
        convolutions, shape = CONVOLUTIONS.get(params.encoder, ()), spaces.shape
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        layers["input"] = Normalizer(spaces, bool(convolutions))
        if convolutions and spaces.picture:
            shape, joined = spaces.picture, joined + math.prod(shape) - math.prod(spaces.picture)
        for number, (filters, kernel, stride) in enumerate(convolutions, 1):
            conv = Conv(shape[0], filters, kernel, stride, params.norm == "batch")
            layers[f"conv{number}"] = _initialised(conv, params.init_gain)
            shape = (filters, *((side - kernel) // stride + 1 for side in shape[1:]))
            conv.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        if params.encoder not in CONVOLUTIONS:
            theirs = find_class(params.encoder, "torch.nn:Module")
            layers["encoder"] = Encoder(theirs(shape, **params.encoder_kwargs))
            with torch.no_grad():
                shape = layers["encoder"](torch.zeros(1, *shape)).shape[1:]
        for number, units in enumerate(params.hidden, 1):
            dense = Dense(math.prod(shape) + joined, units, params.norm)
            layers[f"fc{number}"] = _initialised(dense, params.init_gain)
            shape, joined = (units,), 0
        if spaces.image:
            layers["input"].to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        super().__init__(layers)
        self.spaces = spaces
        low, high = torch.tensor(spaces.action_low), torch.tensor(spaces.action_high)
        bounds = {"low": low, "high": high, "centre": low / 2 + high / 2}
        # Any reach serves an action with equal bounds, which the clamp decides.
        bounds["reach"] = torch.where(high > low, high / 2 - low / 2, 1)
        for name, values in bounds.items():
            self.register_buffer(name, values, persistent=False)

    def layers(self) -> dict[str, nn.Module]:
        """The layers with weights, in order."""
        return {name: layer for name, layer in self.named_children() if name != "input"}

    def to_env(self, actions: Tensor) -> Tensor:
        if self.spaces.action_kind == "discrete":
            return actions + self.spaces.action_start
        scaled = self.centre.addcmul(actions, self.reach).clamp(self.low, self.high)
        return scaled.view(-1, *self.spaces.action_shape)

    def from_env(self, actions: Tensor) -> Tensor:
        """Continuous actions as a replay holds them, in the network's units."""
        return (actions.view(len(actions), -1) - self.centre) / self.reach

    def act(self, observations: Tensor) -> Tensor:
        """The deterministic actions, in the environment's units."""
        raise NotImplementedError

    def step(self, observations: Tensor, memory: Tensor, sample: bool) -> tuple[Tensor, Tensor]:
        """Actions and the next memory. A recurrent or stochastic policy overrides this."""
        return self.act(observations), memory
