"""The first layer of every network: from raw observations to centred numbers."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from rlpipe.envs.params import Spaces
from rlpipe.networks.layers import Mixed

# Less the mean frame, most pixels are 0 and a sprite differs by about a hundred levels.
_PIXEL_SCALE = 1 / 32


def _channels_last(images: Tensor) -> Tensor:
    if images.device.type != "cpu" or torch.compiler.is_exporting():
        return images.contiguous(memory_format=torch.channels_last)
    # Shuffling the channels of a one-pixel image is a transpose, and for bytes its kernel is
    # twenty times faster than the strided copy behind `contiguous`.
    batch, channels, height, width = images.shape
    pixel = images.reshape(batch, 1, 1, -1).permute(0, 3, 1, 2)
    shuffled = F.channel_shuffle(pixel, channels)
    return shuffled.view(batch, height, width, channels).permute(0, 3, 1, 2)


class Normalizer(nn.Module):
    """`observation * scale + offset`, in the precision that the later layers then follow."""

    scale: Tensor
    offset: Tensor

    def __init__(self, spaces: Spaces, convolved: bool = False) -> None:
        """With `convolved`, the pictures in a vector are set apart from its other numbers."""
        super().__init__()
        self.spaces, self.convolved = spaces, convolved
        self.precision = torch.float32
        scale = torch.tensor(1 / 255) if spaces.image else torch.ones(spaces.shape)
        self._pixels = 0  # At the start of each frame of a vector.
        if spaces.picture and not spaces.image:
            self._pixels = math.prod(spaces.picture) // spaces.stack
            scale.view(spaces.stack, -1)[:, : self._pixels] = 1 / 255
        self.register_buffer("scale", scale)
        self.register_buffer("offset", torch.zeros(1, *spaces.shape))

    def fit(self, mean: Tensor, std: Tensor) -> None:
        """Take the statistics of single, flattened frames."""
        mean, std = (x.repeat(self.spaces.stack).view(self.spaces.shape) for x in (mean, std))
        if self.spaces.image:
            # Whole grey levels and a power of two are exact in bf16, so training in bf16 and
            # acting in fp32 see the same numbers.
            mean = mean.round()
            self.scale.fill_(_PIXEL_SCALE)
        else:
            # A feature that random play never moved keeps its own units.
            self.scale.copy_(torch.where(std > 1e-6 * (1 + mean.abs()), 1 / std, 1))
            self.scale.view(self.spaces.stack, -1)[:, : self._pixels] = _PIXEL_SCALE
        self.offset.copy_(-mean.to(self.offset.device) * self.scale)

    def forward(self, observations: Tensor) -> Tensor | Mixed:
        if not self.spaces.image:
            x = torch.addcmul(self.offset, observations, self.scale).to(self.precision)
            if not self.convolved:
                return x
            frames = x.view(x.shape[0], self.spaces.stack, -1)
            pictures = frames[..., : self._pixels].reshape(-1, *self.spaces.picture or ())
            pictures = pictures.contiguous(memory_format=torch.channels_last)
            return Mixed(pictures, frames[..., self._pixels :].flatten(1))
        pixels = _channels_last(observations).to(self.precision)
        return torch.addcmul(self.offset.to(self.precision), pixels, self.scale, out=pixels)
