"""Child processes that answer requests, and whose failures reach the user whole."""

import multiprocessing
import signal
import time
import traceback
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from typing import Any, NamedTuple

from rlpipe.errors import RlpipeError

Server = Generator[Any, Any, None]
"""Yields once when it is ready, and then a reply to each request that it is sent."""


class _Failure(NamedTuple):
    text: str


def ending(code: int) -> str:
    return signal.Signals(-code).name if code < 0 else f"status {code}"


class Child:
    def __init__(self, name: str, serve: Callable[..., Server], *arguments: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=_run, args=(theirs, serve, arguments), name=name)
        self.process.start()
        theirs.close()
        Finalize(self, self.connection.close, exitpriority=0)  # Or exiting would wait for it.

    def ask(self, request: Any) -> None:
        with suppress(ConnectionError):  # Reading says what became of it.
            self.connection.send(request)

    def reply(self) -> Any:
        try:
            reply = self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join(1)
            reply = _Failure(f"It ended with {ending(self.process.exitcode or 0)}.")
        if isinstance(reply, _Failure):
            raise RlpipeError(f"{self.process.name} failed.\n{reply.text.rstrip()}")
        return reply


def replies(children: Sequence[Child]) -> list[Any]:
    """One from each, in order. A failure is raised without waiting for the others."""
    waiting: dict[Any, Child] = {child.connection: child for child in children}
    found = {}
    while waiting:
        for connection in wait(list(waiting)):
            found[connection] = waiting.pop(connection).reply()
    return [found[child.connection] for child in children]


def dismiss(children: Sequence[Child], seconds: float) -> None:
    """End them, after up to `seconds` in which to close their environments."""
    for child in children:
        child.connection.close()
    deadline = time.monotonic() + seconds
    for child in children:
        child.process.join(max(0, deadline - time.monotonic()))
        child.process.kill()
        child.process.join()


def _run(connection: Connection, serve: Callable[..., Server], arguments: tuple[Any, ...]) -> None:
    # Signals reach the whole process group, and the parent needs one more reply to save.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    warnings.filterwarnings("ignore", module="gymnasium")
    try:
        with closing(serve(*arguments)) as server:
            connection.send(next(server))
            while True:
                connection.send(server.send(connection.recv()))
    except Exception as error:
        text = str(error) if type(error) is RlpipeError else traceback.format_exc()
        with suppress(ConnectionError):  # If the parent has gone, this is the child's end.
            connection.send(_Failure(text))
