"""What a network's conv layers see and make of it."""

import numpy as np
import torch

from rlpipe.networks.layers import Conv, Mixed
from rlpipe.networks.network import Network


@torch.no_grad()
def look_inside(network: Network, observation: np.ndarray) -> dict[str, np.ndarray]:
    """The normalised `input`, each conv layer's activations, and the first one's `filters`.

    All are [channel, height, width]; `filters` has one more axis. Empty without conv layers.
    """
    convolutions = {name: x for name, x in network.layers().items() if isinstance(x, Conv)}
    if not convolutions:
        return {}
    x, found = torch.from_numpy(observation[None]), {}
    for name, layer in {"input": network.input, **convolutions}.items():
        x = layer(x)
        found[name] = (x.pictures if isinstance(x, Mixed) else x)[0].numpy()
    return found | {"filters": convolutions["conv1"].weight.numpy()}
