"""The latest rows of an endless log."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor


class Ring:
    """Rows are addressed by their position in the log; position `p` lives at `p % size`."""

    def __init__(self, storage: Tensor) -> None:
        self.storage = storage
        self.size = len(storage)
        self.end = 0
        self._on_host = storage.numpy() if storage.is_cpu else None  # Far cheaper to index.

    @property
    def start(self) -> int:
        return max(0, self.end - self.size)

    def append(self, rows: Tensor | np.ndarray) -> None:
        offset = self.end % self.size
        if offset + len(rows) <= self.size:
            if self._on_host is None:
                place = self.storage[offset : offset + len(rows)]
                place.copy_(torch.as_tensor(rows), non_blocking=place.is_cuda)
            else:
                self._on_host[offset : offset + len(rows)] = np.asarray(rows)
            self.end += len(rows)
        else:
            self.append(rows[: self.size - offset])
            self.append(rows[self.size - offset :])

    def take(self, positions: Tensor) -> Tensor:
        """Rows at `positions`, which may have any shape."""
        rows = torch.index_select(self.storage, 0, (positions % self.size).flatten())
        return rows.view(*positions.shape, *self.storage.shape[1:])

    def pieces(self, start: int, max_bytes: int) -> Iterator[tuple[int, Tensor]]:
        """The rows from `start` on, as (position, view) pairs of bounded size."""
        most = max(1, max_bytes // self.storage[0].nbytes)
        position = max(start, self.start)
        while position < self.end:
            offset = position % self.size
            rows = self.storage[offset : offset + min(most, self.end - position)]
            yield position, rows
            position += len(rows)
