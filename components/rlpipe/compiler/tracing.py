"""Turning a whole update, with its backward pass and optimiser step, into one C++ function.

A small network spends most of an eager update between its operations. `torch.compile` would split
the update at `backward` and `step`, so it is traced whole with `make_fx` and given to Inductor.
"""

from typing import Any

import torch
from torch import Tensor, fx

from rlpipe.compiler.calls import Flat
from rlpipe.compiler.undo import Undo

_OPTIONS = {
    "cpp_wrapper": True,
    "size_asserts": False,
    "fallback_random": True,  # Draws then come from the generator that checkpoints hold.
    "pattern_matcher": False,  # It would hand biases back to a slower `addmm`.
}
_SETTINGS: dict[str, Any] = {
    "dynamic_shapes": "from_example_inputs",
    "options": {"config_patches": _OPTIONS},
}


def to_cpp(function: Flat, inputs: list[Tensor]) -> Flat:
    from torch._inductor import standalone_compile  # Unlike `compile`, it uses Inductor's caches.
    from torch.fx.experimental.proxy_tensor import make_fx

    from rlpipe.compiler.decompositions import DECOMPOSITIONS

    examples, cpu = [x.clone() for x in inputs], torch.device("cpu")
    with Undo(cpu):
        function(examples)  # Optimisers create their state on a first step.
    with Undo(cpu):
        traced = make_fx(lambda *x: function(list(x)), DECOMPOSITIONS)(*examples)
    graph, state = _with_state_as_inputs(traced)
    deterministic = torch.are_deterministic_algorithms_enabled()
    torch.use_deterministic_algorithms(True)  # Or threads would scatter with atomic adds.
    try:
        with torch.no_grad():
            compiled: Any = standalone_compile(graph, [*state, *examples], **_SETTINGS)
    finally:
        torch.use_deterministic_algorithms(deterministic)
    return lambda inputs: compiled(*state, *inputs)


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
