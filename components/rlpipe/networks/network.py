"""Networks as chains of named layers, which is how transfer addresses them."""

import math
from collections import OrderedDict

import torch
from torch import Tensor, nn

from rlpipe.envs.params import Spaces
from rlpipe.networks.layers import Conv, Dense
from rlpipe.networks.normalizer import Normalizer
from rlpipe.networks.params import NetworkParams

# (filters, kernel, stride) of each convolution.
CONVOLUTIONS: dict[str, tuple[tuple[int, int, int], ...]] = {
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),  # Mnih et al. 2015
    "compact": ((16, 4, 2), (32, 4, 2), (32, 3, 1)),
    "mlp": (),
}


class Network(nn.Sequential):
    """`input`, then `conv1`... if any, then `fc1`...; an algorithm appends its head."""

    input: Normalizer

    def __init__(self, spaces: Spaces, params: NetworkParams, joined: int = 0) -> None:
        """`fc1` takes `joined` features beside the observation's."""
        layers: OrderedDict[str, nn.Module] = OrderedDict(input=Normalizer(spaces))
        shape = spaces.shape
        for number, (filters, kernel, stride) in enumerate(CONVOLUTIONS[params.encoder], 1):
            layers[f"conv{number}"] = Conv(shape[0], filters, kernel, stride)
            shape = (filters, *((side - kernel) // stride + 1 for side in shape[1:]))
        for number, units in enumerate(params.hidden, 1):
            layers[f"fc{number}"] = Dense(math.prod(shape) + joined, units, params.norm)
            shape, joined = (units,), 0
        super().__init__(layers)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def layers(self) -> dict[str, nn.Module]:
        """The layers with weights, in order."""
        return {name: layer for name, layer in self.named_children() if name != "input"}

    def act(self, observations: Tensor) -> Tensor:
        """The policy's deterministic actions."""
        raise NotImplementedError
