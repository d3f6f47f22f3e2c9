"""Recording a whole update as a CUDA graph, whose hundreds of kernels then start with one call."""

import gc
from functools import cache

import torch
from torch import Tensor

from rlpipe.compiler.calls import Flat
from rlpipe.compiler.undo import Undo


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """The default stream cannot be recorded, and cuBLAS keeps a workspace for each other."""
    return torch.cuda.Stream(device)


def to_cuda_graph(function: Flat, inputs: list[Tensor]) -> Flat:
    device = torch.device("cuda", torch.cuda.current_device())
    # A graph reads and writes fixed addresses, so inputs are copied in and outputs out.
    slots = [x.to(device, copy=True) for x in inputs]
    graph, stream = torch.cuda.CUDAGraph(), _side_stream(device)
    gc.collect()  # Freeing an earlier run's graph later would take this one's workspace along.
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), Undo(device):
        function(slots)  # Libraries choose their kernels and take their workspaces.
    with torch.cuda.graph(graph, stream=stream):
        outputs = [x.detach() for x in function(slots)]

    def replay(inputs: list[Tensor]) -> list[Tensor]:
        for slot, value in zip(slots, inputs, strict=True):
            slot.copy_(value, non_blocking=True)
        graph.replay()
        return [x.clone() for x in outputs]

    return replay
