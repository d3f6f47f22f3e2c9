"""Layers that keep fp32 weights and compute in the precision of their input."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._python_dispatch import is_in_torch_dispatch_mode as _is_traced


class Mixed(NamedTuple):
    """Pictures on their way through the conv layers, and the numbers that join them at `fc1`."""

    pictures: Tensor
    numbers: Tensor


def _fold_width(x: Tensor, factor: int) -> Tensor:
    """Each `factor` neighbouring pixels of a row as one pixel; a view, for channels-last data."""
    batch, channels, height, width = x.shape
    rows = x.permute(0, 2, 3, 1).reshape(batch, height, width // factor, channels * factor)
    return rows.permute(0, 3, 1, 2)


class BatchNorm(nn.BatchNorm1d):
    """Uses and records a batch's statistics only while it is itself being trained.

    Acting, target networks and frozen layers therefore read the running statistics.
    """

    def forward(self, input: Tensor) -> Tensor:
        learning = self.training and torch.is_grad_enabled() and self.weight.requires_grad
        statistics = self.running_mean, self.running_var
        return F.batch_norm(input, *statistics, self.weight, self.bias, learning, 0.01)


_NORMS = {"layer": nn.LayerNorm, "batch": BatchNorm}


def _like(bias: Tensor | None, x: Tensor) -> Tensor | None:
    return None if bias is None else bias.to(x.dtype)


class Conv(nn.Conv2d):
    """Convolution, optional batch norm, and ReLU."""

    def __init__(
        self, channels: int, filters: int, kernel: int, stride: int, batch_norm: bool = False
    ) -> None:
        super().__init__(channels, filters, kernel, stride, bias=not batch_norm)
        self.norm = BatchNorm(filters) if batch_norm else None

    def forward(self, input: Tensor | Mixed) -> Any:
        if isinstance(input, Mixed):
            return Mixed(self.forward(input.pictures), input.numbers)
        weight = self.weight.to(input.dtype)
        down, across = self.stride
        if across > 1 and input.shape[3] % across == 0 and weight.shape[3] % across == 0:
            # The same sums without a horizontal stride, for which oneDNN's kernels are faster.
            input, weight, across = _fold_width(input, across), _fold_width(weight, across), 1
        x = F.conv2d(input, weight, _like(self.bias, input), (down, across))
        return (x if self.norm is None else self.norm(x.float()).to(x.dtype)).relu_()


class Dense(nn.Linear):
    """Linear map, optional normalisation, and ReLU. Images are flattened channels last."""

    def __init__(self, inputs: int, units: int, norm: str) -> None:
        super().__init__(inputs, units, bias=norm != "batch")
        self.norm = None if norm == "none" else _NORMS[norm](units)
        self._cast: tuple[int, Tensor] | None = None

    def _weight_like(self, x: Tensor) -> Tensor:
        recorded = x.is_cuda or _is_traced()  # What is replayed cannot look at a version.
        if self.weight.requires_grad or x.dtype == self.weight.dtype or recorded:
            return self.weight.to(x.dtype)
        # A target network's weights seldom change, and casting them costs as much as using them.
        if self._cast is None or self._cast[0] != self.weight._version:
            self._cast = self.weight._version, self.weight.to(x.dtype)
        return self._cast[1]

    def forward(self, input: Tensor | Mixed, joined: Tensor | None = None) -> Tensor:
        if isinstance(input, Mixed):
            input = torch.cat([input.pictures.movedim(1, -1).flatten(1), input.numbers], 1)
        x = input if input.dim() == 2 else input.movedim(1, -1).flatten(1)
        if joined is not None:
            x = torch.cat([x, joined.to(x.dtype)], 1)
        x = F.linear(x, self._weight_like(x), _like(self.bias, x))
        if self.norm is not None:
            x = self.norm(x.float()).to(x.dtype)
        return x.relu_()


class LSTM(nn.LSTMCell):
    """Its memory is the output and the cell side by side, and stays in fp32."""

    def forward(  # type: ignore[override]
        self, input: Tensor, memory: Tensor, ended: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """`input` is flattened from [time, environment]; `ended` wipes memory between its steps."""
        bias = (self.bias_ih + self.bias_hh).to(input.dtype)
        drives = F.linear(input, self.weight_ih.to(input.dtype), bias).float()
        (output, cell), outputs, size = memory.chunk(2, 1), [], self.hidden_size
        for time, drive in enumerate(drives.view(-1, memory.shape[0], 4 * size)):
            if time and ended is not None:
                kept = ~ended[time - 1, :, None]
                output, cell = output * kept, cell * kept
            gates = torch.addmm(drive, output, self.weight_hh.T)
            admit, keep, _, show = gates.sigmoid().chunk(4, 1)
            cell = (keep * cell).addcmul(admit, gates[:, 2 * size : 3 * size].tanh())
            outputs.append(output := show * cell.tanh())
        return torch.cat(outputs), torch.cat([output, cell], 1)


class Encoder(nn.Module):
    """A user's module, in fp32. Like `BatchNorm`, it is in training mode only while it learns."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, input: Tensor) -> Tensor:
        learning = torch.is_grad_enabled() and any(x.requires_grad for x in self.parameters())
        self.inner.train(self.training and learning)
        return self.inner(input.float().contiguous()).flatten(1).to(input.dtype)
