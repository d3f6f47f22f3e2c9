"""Sending each call of a `compilable` method to a variant made for its arguments."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from rlpipe.compiler import F, Scalar

Flat = Callable[[list[Tensor]], list[Tensor]]
Backend = Callable[[Flat, list[Tensor]], Flat]
"""From a function and example inputs, a faster one. Making it leaves no trace in any tensor or
generator, so that a resumed run does the same arithmetic as an unbroken one."""


class Compiler:
    def __init__(self, backend: Backend | None) -> None:
        self.backend = backend
        self.around: Callable[[], AbstractContextManager[None]] = nullcontext
        """Entered for as long as a method is being compiled."""
        self._compiling = False

    def install(self, owner: object) -> None:
        """Have `owner`'s `compilable` methods compiled when first called."""
        for name in dir(type(owner)):
            if self.backend and getattr(getattr(type(owner), name, None), "compilable", False):
                setattr(owner, name, self._wrap(getattr(owner, name)))

    def _wrap(self, function: F) -> F:
        variants: dict[Hashable, Callable[[list[Tensor]], Any]] = {}

        def call(*arguments: Any) -> Any:
            if self._compiling:  # It becomes part of its caller.
                return function(*arguments)
            tensors: list[Tensor] = []
            key = _signature(arguments, tensors)
            if key not in variants:
                with self.around():
                    variants[key] = self._compile(function, arguments, tensors)
            return variants[key](tensors)

        return cast(F, call)

    def _compile(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], tensors: list[Tensor]
    ) -> Callable[[list[Tensor]], Any]:
        assert self.backend
        rebuild: Any = None

        def flat(inputs: list[Tensor]) -> list[Tensor]:
            nonlocal rebuild
            remaining = iter(inputs)

            def replace(value: Any) -> Any:
                if not (isinstance(value, Tensor | Scalar) or callable(value)):
                    return value
                tensor = next(remaining)
                return (lambda: tensor) if callable(value) else tensor

            outputs: list[Tensor] = []
            rebuild = _take_apart(function(*pytree.tree_map(replace, arguments)), outputs)
            return outputs

        self._compiling = True
        try:
            compiled = self.backend(flat, tensors)
        finally:
            self._compiling = False
        return lambda inputs: rebuild(iter(compiled(inputs)))


def _signature(value: Any, tensors: list[Tensor]) -> Hashable:
    """What selects a compiled variant. Collects the tensors on the way."""
    if isinstance(value, Tensor):
        tensors.append(value.contiguous())
        return value.shape, value.dtype
    if isinstance(value, tuple):
        return tuple([_signature(item, tensors) for item in value])
    if isinstance(value, Scalar):
        return _signature(torch.tensor(value), tensors)
    return _signature(value(), tensors) if callable(value) else value


def _take_apart(result: Any, tensors: list[Tensor]) -> Callable[[Iterator[Tensor]], Any]:
    """Collects the tensors, and returns what puts others in their place. `pytree` would take as
    long over that as a small network's pass does.
    """
    if isinstance(result, Tensor):
        tensors.append(result)
        return next
    if isinstance(result, dict):
        entries = [(key, _take_apart(x, tensors)) for key, x in result.items()]
        return lambda new: {key: part(new) for key, part in entries}
    if isinstance(result, tuple | list):
        parts, make = [_take_apart(x, tensors) for x in result], getattr(result, "_make", tuple)
        return lambda new: make([part(new) for part in parts])
    return lambda _: result
