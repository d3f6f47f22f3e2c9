"""Compiling the methods that training calls most: to C++ on the CPU, to graphs on CUDA."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def compilable(method: F) -> F:
    """Marks a method whose work depends only on its arguments and on tensors changed in place.

    It is compiled once for each shape of its tensors and each value of its whole numbers and flags.
    A `Scalar` arrives as a tensor, and a function that returns a tensor is called beforehand. The
    method may read no number out of a tensor, and its Python code does not run again.
    """
    method.compilable = True  # type: ignore[attr-defined]
    return method


class Scalar(float):
    """An argument that changes from call to call, such as a scheduled rate."""
