"""Policies as ONNX files."""

import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

from rlpipe.envs.params import Part
from rlpipe.errors import RlpipeError
from rlpipe.files import atomically
from rlpipe.plugins import users_line
from rlpipe.policy import Policy

_VERSION = 1
_EXAMPLE_BATCH = 3  # An axis of 1 would be taken for a constant.


def _example(part: Part) -> Tensor:
    raw_pixels = part.picture and not part.bounds
    kind = torch.int64 if part.choices else torch.uint8 if raw_pixels else torch.float32
    return torch.zeros(_EXAMPLE_BATCH, *part.shape, dtype=kind)


def _encoded(part: Part, value: Tensor) -> Iterator[Tensor]:
    """As `rlpipe.envs.observations.encode` does it, in operations that can be traced."""
    if part.picture and len(part.shape) == 3 and part.shape != part.picture:
        value = value.movedim(-1, 1)
    flat = value.reshape(value.shape[0], -1)
    for index, (first, count) in enumerate(part.choices):
        yield (flat[:, index, None] == torch.arange(first, first + count)).float()
    if part.bounds:
        low, high = part.bounds
        yield (flat - low) * (255 / (high - low))
    elif not part.choices:
        yield flat.float()


class _Actor(nn.Module):
    """Takes an observation's parts and then the states; gives the actions and the next states."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self.network, self.spaces = policy.network, (spaces := policy.spaces)
        whole = torch.zeros(_EXAMPLE_BATCH, *spaces.shape)
        inputs = {".".join(map(str, x.path)) or "observation": _example(x) for x in spaces.parts}
        if len(inputs) < len(spaces.parts):
            raise RlpipeError("two of the observation's keys have the same dotted name")
        self.inputs = inputs or {"observation": whole.byte() if spaces.image else whole}
        earlier = whole[0].numel() // spaces.stack * (spaces.stack - 1) if spaces.parts else 0
        sizes = {"history": earlier, "memory": policy.memory_size}
        self.states = [self._unused(name) for name, size in sizes.items() if size]
        self.outputs = [self._unused(x) for x in ("action", *(f"next_{x}" for x in self.states))]
        for name, size in zip(self.states, filter(None, sizes.values()), strict=True):
            self.inputs[name] = torch.zeros(_EXAMPLE_BATCH, size)

    def _unused(self, name: str) -> str:
        return self._unused(f"{name}_") if name in self.inputs else name

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        spaces, seen, states = self.spaces, inputs[0], []
        if spaces.parts:
            pairs = zip(spaces.parts, inputs, strict=False)
            seen = frame = torch.cat([x for pair in pairs for x in _encoded(*pair)], 1)
            if spaces.stack > 1:
                seen = torch.cat([inputs[len(spaces.parts)], frame], 1)
                states.append(seen[:, frame.shape[1] :])
            seen = seen.reshape(-1, *spaces.shape)
        recurrent = self.network.memory_size > 0
        memory = inputs[-1] if recurrent else torch.zeros(seen.shape[0], 0)
        actions, memory = self.network.step(seen, memory, False)
        return actions, *states, *[memory] * recurrent


def _duties(policy: Policy, states: list[str]) -> Iterator[str]:
    env, spaces = policy.env, policy.spaces
    for wrapper in env.wrappers:
        arguments = ", ".join(f"{key}={value!r}" for key, value in wrapper.kwargs.items())
        yield f"Apply the wrapper {wrapper.name}({arguments})."
    if atari := env.atari:
        yield (
            f"Repeat each action for {atari.frame_skip} frames, take the brighter of the last two "
            f"grey screens, and shrink it by area to {atari.size[0]}x{atari.size[1]}."
        )
    elif spaces.image and not spaces.parts:
        yield "Put an image's channels first."
    if env.variant:
        yield f"Make each frame {env.variant}."
    if spaces.stack > 1 and not spaces.parts:
        yield (
            f"Join the latest {spaces.stack} frames along the axis after the batch, oldest first. "
            "Those from before the episode are zeros."
        )
    for name in states:
        yield f"Pass zeros as {name} when an episode starts, and then the last next_{name}."


def export_onnx(policy: Policy, path: Path) -> list[str]:
    """Write the deterministic policy for batches of any size. Returns lines for its caller."""
    actor = _Actor(policy).eval()
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            batch = {0: torch.export.Dim("batch")}
            shapes = (tuple(batch for _ in actor.inputs),)
            traced = torch.export.export(actor, (*actor.inputs.values(),), dynamic_shapes=shapes)
            program = torch.onnx.export(
                traced,
                input_names=list(actor.inputs),
                output_names=actor.outputs,
                dynamic_shapes=shapes,
                verbose=False,
            )
    except Exception as error:
        raise RlpipeError(
            f"cannot export this network: {error!s:.600}{users_line(error)}\n"
            "A network of your own must read its batch size as x.shape[0], and not as len(x)."
        ) from error
    assert program
    graph, duties = program.model.graph, list(_duties(policy, actor.states))
    about = {"version": _VERSION, "env": policy.env.id, "caller_must": duties}
    program.model.metadata_props["rlpipe"] = json.dumps(about)
    for node in graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    with atomically(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
    ports = [("Input", x) for x in graph.inputs] + [("Output", x) for x in graph.outputs]
    return [f"{side} {x.name}: {str(x.dtype).lower()} {x.shape}" for side, x in ports] + duties
