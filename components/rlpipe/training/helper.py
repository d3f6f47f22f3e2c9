"""Giving a spare core the work that needs no gradients."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import torch

T = TypeVar("T")


class Helper:
    """Runs jobs in order, on a thread of its own or else at once. No result depends on which."""

    def __init__(self, threaded: bool) -> None:
        self.threaded = threaded
        self._pool = None
        if threaded:
            # OpenMP's thread count is per thread, and it changes sums.
            threads = (torch.get_num_threads(),)
            self._pool = ThreadPoolExecutor(1, "helper", torch.set_num_threads, threads)

    def start(self, job: Callable[..., T], *arguments: Any) -> Callable[[], T]:
        """Returns a function that waits for the job's result."""
        if self._pool:
            return self._pool.submit(_without_gradients, job, arguments).result
        result = _without_gradients(job, arguments)
        return lambda: result

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown()


def _without_gradients(job: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    with torch.no_grad():
        return job(*arguments)
