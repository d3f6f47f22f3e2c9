"""A replay that stores each frame once and builds stacks and n-step returns when sampled."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlpipe.compiler import compilable
from rlpipe.envs.params import Spaces
from rlpipe.envs.stream import Step
from rlpipe.replay.ring import Ring

_PADDING = -1  # Stands for the blank frames that precede an episode's first.
_LIFE_LOST, _TERMINAL = 1, 2  # What may stop a return at a transition; 0 is nothing.


class Batch(NamedTuple):
    """Transitions of up to n steps; the first axis of every tensor is the batch."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    """Discounted sum over the steps taken."""
    discount: Tensor
    """0 after a terminal state, else gamma to the power of the steps taken."""
    next_observation: Tensor
    weight: Tensor | None = None
    """Importance weights, if the transitions were not drawn uniformly."""

    def mean(self, losses: Tensor) -> Tensor:
        """The mean of one loss per transition, under the importance weights."""
        return (losses if self.weight is None else losses * self.weight).mean()


class Replay:
    """Holds `capacity` frames: one for each step and one more for each episode.

    A transition lists the positions of its frames: `stack` for its observation, then the frame
    that its action led to. The next transition of the same environment continues it just when it
    starts from that frame, so nothing sampled can span a reset, a restart or the write head.
    """

    def __init__(
        self, spaces: Spaces, envs: int, capacity: int, device: torch.device | str = "cpu"
    ) -> None:
        self.spaces, self.envs, self.device = spaces, envs, torch.device(device)
        rows = capacity // envs + 1

        def ring(*shape: int, dtype: torch.dtype) -> Ring:
            return Ring(torch.empty(shape, dtype=dtype, device=device))

        self._discrete = spaces.action_kind == "discrete"
        action_type = torch.int32 if self._discrete else torch.float32
        shape = (capacity + 1, math.prod(spaces.shape) // spaces.stack)
        if self.device.type == "cpu":  # NumPy asks for huge pages, which fill and read faster.
            frames = torch.from_numpy(np.empty(shape, np.uint8 if spaces.image else np.float32))
        else:
            frame_type = torch.uint8 if spaces.image else torch.float32
            frames = torch.empty(shape, dtype=frame_type, device=device)
        frames[capacity] = 0
        self._frames_and_blank = frames
        self.rings = {
            "frames": Ring(frames[:capacity]),
            "positions": ring(rows * envs, spaces.stack + 1, dtype=torch.int32),
            "actions": ring(rows * envs, *spaces.action_shape, dtype=action_type),
            "rewards": ring(rows * envs, dtype=torch.float32),
            "stops": ring(rows * envs, dtype=torch.uint8),
            # Per row of `envs` transitions, the oldest frame it needs. Only the host reads it.
            "oldest": Ring(torch.empty(rows, dtype=torch.int32)),
        }
        self._oldest = self.rings["oldest"].storage.numpy()
        self._first_row = 0
        self._current = np.full((envs, spaces.stack), _PADDING, np.int32)

    def __len__(self) -> int:
        """Transitions whose frames are all still stored."""
        return (self.rings["oldest"].end - self._first_row) * self.envs

    def begin(self, observations: np.ndarray) -> None:
        """Start new episodes. Unfinished ones stay, cut short as if by a time limit."""
        self._current[:] = _PADDING
        self._current[:, -1] = self._store_frames(observations)
        self._evict()

    def add(self, step: Step) -> None:
        if step.origins is not None:
            self.begin(step.origins)
        positions = np.column_stack([self._current, self._store_frames(step.outcomes)])
        for name, values in (
            ("positions", positions),
            ("actions", step.actions - self.spaces.action_start),
            ("rewards", step.rewards),
            ("stops", np.where(step.terminated, _TERMINAL, step.life_lost)),
            ("oldest", positions[positions != _PADDING].min(keepdims=True)),
        ):
            self.rings[name].append(values)
        self._current = positions[:, 1:]
        if step.ended.any():
            self._current[step.ended] = _PADDING
            self._current[step.ended, -1] = self._store_frames(step.observations[step.ended])
        self._evict()

    def _store_frames(self, observations: np.ndarray) -> np.ndarray:
        frames = self.rings["frames"]
        newest = observations.reshape(len(observations), self.spaces.stack, -1)[:, -1]
        frames.append(newest)
        return np.arange(frames.end - len(newest), frames.end, dtype=np.int32)

    def _evict(self) -> None:
        rows, kept = self.rings["oldest"], self.rings["frames"].start
        self._first_row = max(self._first_row, rows.start)
        while self._first_row < rows.end and self._oldest[self._first_row % rows.size] < kept:
            self._first_row += 1

    def drawable(self, n_step: int) -> range:
        """Positions of the transitions that have `n_step - 1` successors."""
        first = self._first_row * self.envs
        return range(first, first + len(self) - (n_step - 1) * self.envs)

    def draw(self, count: int, n_step: int, generator: torch.Generator) -> Tensor:
        """`count` of those, drawn uniformly."""
        span = self.drawable(n_step)
        return torch.randint(
            span.start, span.stop, (count,), generator=generator, device=self.device
        )

    @compilable
    def gather(
        self, starts: Tensor, n_step: int, gamma: float, clip_rewards: bool, life_ends: bool = False
    ) -> Batch:
        """The n-step transitions that begin at `starts`, shorter where an episode ends."""
        offsets = torch.arange(n_step, device=self.device)
        steps = starts[:, None] + offsets * self.envs
        positions = self.rings["positions"].take(steps)
        goes_on = self.rings["stops"].take(steps) < (_LIFE_LOST if life_ends else _TERMINAL)
        joined = ((positions[:, 1:, -2] == positions[:, :-1, -1]) & goes_on[:, :-1]).cumprod(1)
        extra = joined.sum(1)
        last = starts + extra * self.envs
        rewards = self.rings["rewards"].take(steps)
        if clip_rewards:
            rewards = rewards.clamp(-1, 1)
        later = (rewards[:, 1:] * joined * gamma ** offsets[1:]).sum(1)
        actions = self.rings["actions"].take(starts)
        return Batch(
            observation=self._stack(positions[:, 0, :-1]),
            action=actions.long() if self._discrete else actions,
            reward=rewards[:, 0] + later,
            discount=gamma ** (extra + 1) * goes_on.gather(1, extra[:, None])[:, 0],
            next_observation=self._stack(self.rings["positions"].take(last)[:, 1:]),
        )

    def _stack(self, positions: Tensor) -> Tensor:
        blank = self.rings["frames"].size
        slots = (positions % blank).masked_fill_(positions == _PADDING, blank)
        return self._frames_and_blank.index_select(0, slots.flatten()).view(-1, *self.spaces.shape)

    def state_dict(self) -> dict[str, Any]:
        """What the rings do not hold. `rlpipe.replay.storage` saves those."""
        return {"current": self._current, "first_row": self._first_row}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._current, self._first_row = state["current"], state["first_row"]
        self._evict()
