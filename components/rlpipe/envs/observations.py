"""From any observation of fixed size to the one array that networks and replays take."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import getitem
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from rlpipe.envs.params import Part
from rlpipe.errors import RlpipeError

_LEAST_SIDE = 18  # Of what the smallest conv encoder takes.
_MOST_NUMBERS = 1 << 24


def is_image(space: gym.Space) -> bool:
    """A uint8 box of two or three axes that spans 0 to 255."""
    return (
        isinstance(space, Box)
        and space.dtype == np.uint8
        and len(space.shape) in (2, 3)
        and bool((space.high == 255).all())
    )


def channels_first(image: np.ndarray, lead: int = 0) -> np.ndarray:
    """`lead` axes of a batch come before the image's own."""
    if image.ndim == lead + 2:
        return np.expand_dims(image, lead)
    return np.moveaxis(image, -1, lead) if image.shape[-1] < image.shape[lead] else image


def _name(path: Sequence[str | int]) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


def _leaves(space: gym.Space, path: tuple[str | int, ...]) -> Iterator[Part]:
    if isinstance(space, Dict | Tuple):
        for key, inner in space.items() if isinstance(space, Dict) else enumerate(space):
            yield from _leaves(inner, (*path, key))
    elif isinstance(space, Discrete | MultiDiscrete):
        counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
        choices = zip(np.ravel(space.start).tolist(), counts.tolist(), strict=True)
        yield Part(path=path, shape=space.shape or (), choices=tuple(choices))
    elif isinstance(space, Box | MultiBinary):
        part = Part(path=path, shape=space.shape)
        if isinstance(space, Box) and (is_image(space) or len(space.shape) == 3):
            shape, bounds = channels_first(space.low).shape, (space.low.min(), space.high.max())
            low, high = map(float, bounds)
            if min(shape[1:]) >= _LEAST_SIDE and 0 < high - low <= 2**16:
                given = None if is_image(space) else (low, high)
                part = part.model_copy(update={"picture": shape, "bounds": given})
        yield part
    else:
        raise RlpipeError(
            f"env: {_name(path)} is a {type(space).__name__} space, which no algorithm takes. "
            "A wrapper can drop it, or turn it into a Box, Discrete, MultiDiscrete or MultiBinary."
        )


def _numbers(part: Part) -> int:
    return sum(count for _, count in part.choices) or math.prod(part.shape)


def parts_of(space: gym.Space) -> tuple[Part, ...]:
    """Pictures of the largest size share the conv layers. Any other counts as plain numbers."""
    found = [part for part in _leaves(space, ()) if _numbers(part)]
    if not 0 < (numbers := sum(map(_numbers, found))) <= _MOST_NUMBERS:
        raise RlpipeError(
            f"env: an observation makes {numbers:,} inputs, and the limit is 1 to {_MOST_NUMBERS:,}"
        )
    if is_image(space) or (isinstance(space, Box) and space.shape and not found[0].picture):
        return ()
    size = max((x.picture[1:] for x in found if x.picture), key=math.prod, default=None)
    pictures = [x for x in found if x.picture and x.picture[1:] == size]
    plain: Any = {"picture": None, "bounds": None}
    return (*pictures, *(x.model_copy(update=plain) for x in found if x not in pictures))


def _all_bytes(parts: Sequence[Part]) -> bool:
    return all(part.picture and not part.bounds for part in parts)


def frame_space(space: gym.Space, parts: Sequence[Part]) -> Box:
    """Of what `encode` gives, or of a plain box once it is channels first or float32."""
    if parts and _all_bytes(parts):
        shapes = [part.picture for part in parts if part.picture]
        channels = sum(shape[0] for shape in shapes)
        return Box(0, 255, (channels, *shapes[0][1:]), np.uint8)
    if parts:
        return Box(-np.inf, np.inf, (sum(map(_numbers, parts)),), np.float32)
    assert isinstance(space, Box)
    if is_image(space):
        return Box(0, 255, channels_first(space.low).shape, np.uint8)
    return space if space.dtype == np.float32 else Box(-np.inf, np.inf, space.shape, np.float32)


def pick(part: Part, observation: Any) -> np.ndarray:
    try:
        return np.asarray(reduce(getitem, part.path, observation))
    except (LookupError, TypeError):
        raise ValueError(f"{_name(part.path)} is missing") from None


def encode(parts: Sequence[Part], observation: Any, lead: tuple[int, ...] = ()) -> np.ndarray:
    """One frame, or a batch of shape `lead`, as `frame_space` describes it."""
    pieces = []
    for part in parts:
        value, shape = pick(part, observation), (*lead, *part.shape)
        if value.shape != shape:
            if value.size != math.prod(shape) or math.prod(part.shape) > 1:
                raise ValueError(f"{_name(part.path)} has shape {value.shape}, and not {shape}")
            value = value.reshape(shape)
        if part.picture:
            value = channels_first(value, len(lead))
            if part.bounds:
                low, high = part.bounds
                value = (value.astype(np.float32) - low) * (255 / (high - low))
        flat = value.reshape(*lead, math.prod(part.shape))
        for index, (first, count) in enumerate(part.choices):
            pieces.append(flat[..., index, None] == np.arange(first, first + count))
            if not pieces[-1].any(-1).all():
                raise ValueError(f"{_name(part.path)} is outside {first} to {first + count - 1}")
        pieces += [] if part.choices else [flat]
    if (picture := parts[0].picture) and _all_bytes(parts):
        channels = sum(x.shape[-1] for x in pieces) // math.prod(picture[1:])
        return np.concatenate(pieces, -1).reshape(*lead, channels, *picture[1:])
    return np.concatenate(pieces, -1, dtype=np.float32)
