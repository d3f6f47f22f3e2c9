"""Turning a whole update, with its backward pass and optimiser step, into one C++ function.

A small network spends most of an eager update between its operations. `torch.compile` would split
the update at `backward` and `step`, so it is traced whole with `make_fx` and given to Inductor.
"""

from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from rlpipe.compiler import F, Scalar

_OPTIONS = {
    "cpp_wrapper": True,
    "size_asserts": False,
    "fallback_random": True,  # Draws then come from the generator that checkpoints hold.
    "pattern_matcher": False,  # It would hand biases back to a slower `addmm`.
}


class Compiler:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.around: Callable[[], AbstractContextManager[None]] = nullcontext
        """Entered for as long as a method is being compiled."""

    def install(self, owner: object) -> None:
        """Have `owner`'s `compilable` methods compiled when first called."""
        for name in dir(type(owner)):
            if self.enabled and getattr(getattr(type(owner), name, None), "compilable", False):
                setattr(owner, name, self._wrap(getattr(owner, name)))

    def _wrap(self, function: F) -> F:
        variants: dict[Hashable, Callable[[list[Tensor]], Any]] = {}

        def call(*arguments: Any) -> Any:
            tensors: list[Tensor] = []
            key = _signature(arguments, tensors)
            if key not in variants:
                with self.around():
                    variants[key] = _compile(function, arguments, tensors)
            return variants[key](tensors)

        return cast(F, call)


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


class _Undo(TorchDispatchMode):
    """Takes back every change in place, and every random draw, that was made inside it."""

    def __enter__(self) -> "_Undo":
        self._before: list[tuple[Tensor, Tensor]] = []
        self._random = torch.get_rng_state()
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
        for tensor, before in reversed(self._before):
            tensor.copy_(before)
        torch.set_rng_state(self._random)


def _compile(
    function: Callable[..., Any], arguments: tuple[Any, ...], tensors: list[Tensor]
) -> Callable[[list[Tensor]], Any]:
    from torch._inductor import compile as inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    from rlpipe.compiler.decompositions import DECOMPOSITIONS

    structure: Any = None

    def flat(*inputs: Tensor) -> list[Tensor]:
        nonlocal structure
        remaining = iter(inputs)

        def replace(value: Any) -> Any:
            if not (isinstance(value, Tensor | Scalar) or callable(value)):
                return value
            tensor = next(remaining)
            return (lambda: tensor) if callable(value) else tensor

        outputs, structure = pytree.tree_flatten(function(*pytree.tree_map(replace, arguments)))
        return outputs

    # Tracing leaves no trace, so that a resumed run does the same arithmetic as an unbroken one.
    examples = [x.clone() for x in tensors]
    with _Undo():
        flat(*examples)  # Optimisers create their state on a first step.
    with _Undo():
        traced = make_fx(flat, DECOMPOSITIONS)(*examples)
    graph, state = _with_state_as_inputs(traced)
    deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)  # Or threads would scatter with atomic adds.
    try:
        with torch.no_grad():
            compiled: Any = inductor(graph, [*state, *examples], _OPTIONS)
    finally:
        torch.use_deterministic_algorithms(deterministic)
    return lambda inputs: structure.unflatten(compiled(*state, *inputs))


def _with_state_as_inputs(traced: fx.GraphModule) -> tuple[fx.GraphModule, list[Tensor]]:
    """Inductor may fold a graph's constants, and here those are weights that change."""
    graph = traced.graph
    inputs: dict[int, tuple[fx.Node, Tensor]] = {}
    for node in reversed(graph.nodes):
        node.meta.clear()
        if getattr(node.target, "namespace", None) == "profiler":
            graph.erase_node(node)
    first = next(iter(graph.nodes))
    for node in graph.find_nodes(op="get_attr"):
        tensor = getattr(traced, node.target)
        if id(tensor) not in inputs:
            with graph.inserting_before(first):
                inputs[id(tensor)] = graph.placeholder(f"state{len(inputs)}"), tensor.detach()
        node.replace_all_uses_with(inputs[id(tensor)][0])
    for node in graph.find_nodes(op="get_attr"):
        graph.erase_node(node)
    graph.set_codegen(fx.graph.CodeGen())
    return fx.GraphModule(torch.nn.Module(), graph), [tensor for _, tensor in inputs.values()]
