"""Operations that compile to faster code when they are spelt out."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch._inductor import inductor_prims

_THIN = 8  # Up to this side, a product costs less than calling a library for it.


def _stored(x: Tensor) -> Tensor:
    """Computed once and contiguous. Inductor would work it out again for each element."""
    return inductor_prims.force_stride_order(x, torch.empty(x.shape, device="meta").stride())


def _mm(left: Tensor, right: Tensor) -> Any:
    (rows, inner), columns = left.shape, right.shape[1]
    if inner <= _THIN <= columns:
        terms = left.float().T[:, :, None] * _stored(right.float())[:, None]
        return _stored(reduce(torch.add, terms).to(left.dtype))
    if rows <= _THIN < columns:
        return _thin_product(left, right)
    return _stored(_thin_product(right.T, left.T).T) if columns <= _THIN else NotImplemented


def _thin_product(thin: Tensor, wide: Tensor) -> Tensor:
    return _stored((_stored(thin.float())[:, :, None] * wide.float()).sum(1).to(thin.dtype))


def _addmm(bias: Tensor, left: Tensor, right: Tensor, **scales: float) -> Any:
    return NotImplemented if scales else torch.mm(left, right) + bias


def _adam(*tensors: list[Tensor], lr: Any, beta1: float, beta2: float, **options: Any) -> Any:
    """Kingma and Ba 2015. As plain arithmetic it fuses with the gradients' casts."""
    eps = options.pop("eps")
    if any(x is not None and x for x in options.values()):
        return NotImplemented
    weights, gradients, means, squares, _, steps = tensors
    counts = torch.stack(steps)
    rates, scales = _stored(lr / (1 - beta1**counts)), _stored((1 - beta2**counts).rsqrt())
    for weight, gradient, mean, square, rate, scale in zip(
        weights, gradients, means, squares, rates, scales, strict=True
    ):
        mean.add_(gradient - mean, alpha=1 - beta1)
        square.add_(gradient * gradient - square, alpha=1 - beta2)
        weight.sub_(rate * mean / (square.sqrt() * scale + eps))
    return None


_aten = torch.ops.aten
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    _aten.mm.default: _mm,
    _aten.addmm.default: _addmm,
    _aten._fused_adam_.default: _adam,
    _aten._fused_adam_.tensor_lr: _adam,
}
