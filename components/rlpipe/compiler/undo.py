"""Rehearsing a method without keeping what it did."""

from typing import Any

import torch
from torch import Tensor
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode


class Undo(TorchDispatchMode):
    """Takes back every change in place, and every random draw, that was made inside it."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._before: list[tuple[Tensor, Tensor]] = []
        self._generators = torch.random.fork_rng([device] * (device.type == "cuda"))

    def __enter__(self) -> "Undo":
        self._generators.__enter__()
        return super().__enter__()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        given = dict(zip((x.name for x in func._schema.arguments), args, strict=False))
        given |= kwargs or {}
        for argument in func._schema.arguments:
            # Batch norm's schema does not admit that it writes its statistics.
            if argument.is_write or argument.name.startswith("running_"):
                written = filter(torch.is_tensor, pytree.tree_leaves(given.get(argument.name)))
                self._before += [(x.detach(), x.detach().clone()) for x in written]
        return func(*args, **(kwargs or {}))

    def __exit__(self, *error: Any) -> None:
        super().__exit__(*error)
        while self._before:
            tensor, before = self._before.pop()
            tensor.copy_(before)
        self._generators.__exit__(None, None, None)
