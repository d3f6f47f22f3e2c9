"""Drawing transitions in proportion to their last error (Schaul et al. 2016)."""

from typing import Any

import torch
from torch import Tensor

from rlpipe.compiler import compilable

_BLOCK = 256
_ONE = 1 << 16  # Priorities are whole numbers, so sums are exact and the same on any device.
_MOST = 1 << 30


class Priorities:
    """One priority per slot of a ring, with the sum of each block of slots."""

    def __init__(self, size: int, alpha: float, device: torch.device) -> None:
        self.size, self.alpha = size, alpha
        self._blocks = torch.zeros(-(-size // _BLOCK), _BLOCK, dtype=torch.int32, device=device)
        self._slots = self._blocks.view(-1)
        self._sums = torch.zeros(len(self._blocks), dtype=torch.int64, device=device)
        self._highest = torch.full((), _ONE, dtype=torch.int32, device=device)
        self._window = range(0)

    def admit(self, window: range) -> None:
        """Make just the positions in `window` drawable. New ones get the highest priority yet."""
        old, self._window = self._window, window
        self._fill(range(old.start, min(old.stop, window.start)), torch.zeros_like(self._highest))
        self._fill(range(max(old.stop, window.start), window.stop), self._highest)

    def _fill(self, positions: range, priority: Tensor) -> None:
        while positions:
            start = positions.start % self.size
            stop = min(start + len(positions), self.size)
            self._slots[start:stop] = priority
            blocks = slice(start // _BLOCK, (stop - 1) // _BLOCK + 1)
            self._sums[blocks] = self._blocks[blocks].sum(1)
            positions = positions[stop - start :]

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        points = torch.randint(1 << 62, (count, 1), generator=generator, device=self._sums.device)
        first = self._window.start
        return first + (self._slots_at(points) - first) % self.size

    @compilable
    def _slots_at(self, points: Tensor) -> Tensor:
        ends = self._sums.cumsum(0)
        points = points % ends[-1]
        blocks = torch.searchsorted(ends, points, right=True)
        inside = self._blocks.index_select(0, blocks.flatten()).cumsum(1)
        offsets = torch.searchsorted(inside, points - (ends - self._sums)[blocks], right=True)
        return (blocks * _BLOCK + offsets).flatten()

    @compilable
    def weights(self, positions: Tensor, beta: float) -> Tensor:
        """Importance weights along the last axis, of which the largest is 1."""
        priorities = self._slots[positions % self.size]
        return (priorities.amin(-1, keepdim=True) / priorities) ** beta

    @compilable
    def update(self, positions: Tensor, errors: Tensor) -> None:
        # A diverged error must not break a draw before the loss check reports it.
        scaled = (errors.abs() ** self.alpha * _ONE).nan_to_num(1).clamp(1, _MOST).int()
        slots = positions % self.size
        self._slots.scatter_reduce_(0, slots, scaled, "amax", include_self=False)
        blocks = slots // _BLOCK
        self._sums[blocks] = self._blocks.index_select(0, blocks).sum(1)
        self._highest.clamp_(min=scaled.max())

    def state_dict(self) -> dict[str, Any]:
        window = [self._window.start, self._window.stop]
        filled = self._slots[: self._window.stop]
        return {"size": self.size, "slots": filled, "highest": self._highest, "window": window}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The saved ring may be of another size, if the run has since been lengthened."""
        self._window = range(*state["window"])
        positions = torch.arange(*state["window"])
        saved = state["slots"][positions % state["size"]]
        self._slots[positions % self.size] = saved.to(self._slots.device)
        self._sums = self._blocks.sum(1)
        self._highest = state["highest"].to(self._slots.device)
