"""A running Unity player, reached through the bridge."""

import os
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any

from rlpipe.envs.params import UNITY_FIRST_PORT, EnvParams
from rlpipe.envs.unity import bridge
from rlpipe.envs.unity.builds import client_python, executable
from rlpipe.errors import RlpipeError
from rlpipe.processes import ending

_SHOWN_BYTES = 1500
_QUIT_SECONDS = 3


def _port(worker_id: int | None) -> int:
    port = 0 if worker_id is None else UNITY_FIRST_PORT + worker_id
    try:
        with socket.create_server(("127.0.0.1", port)) as server:
            return server.getsockname()[1]
    except OSError:
        raise RlpipeError(
            f"env.unity.worker_id: port {port} is in use. Without this setting, a free one is used."
        ) from None


class UnityPlayer:
    def __init__(self, env: EnvParams, seed: int) -> None:
        assert env.unity
        self._unity = unity = env.unity
        flags = ["-nographics", "-batchmode"] if unity.no_graphics else []
        command = [str(executable(unity.build, Path.cwd())), *flags]
        job = {"command": command, "port": _port(unity.worker_id), "parameters": env.kwargs}
        python, self._answered = client_python(), False
        self._log = tempfile.TemporaryFile()
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [python, "-I", bridge.__file__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.send(unity.model_dump() | job | {"seed": seed})

    def send(self, message: Any) -> None:
        with suppress(OSError):  # Reading says what became of it.
            self._connection.send(message)

    def receive(self) -> tuple[Any, ...]:
        reply: Any = f"it was silent for {self._unity.timeout:g} s (env.unity.timeout)"
        try:
            if self._connection.poll(self._unity.timeout):
                reply = self._connection.recv()
        except (EOFError, ConnectionError):
            reply = "its client has gone"
        if isinstance(reply, tuple):
            self._answered = True
            return reply
        if isinstance(reply, int):
            reply = f"it ended with {ending(reply)}"
        text = f"the Unity player {self._unity.build} failed: {reply.rstrip()}"
        if not (self._answered or reply.startswith("env.")):
            text += f"\nIt never connected. Is it a build for the client {self._unity.client}?"
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _SHOWN_BYTES))
        if output := self._log.read().decode(errors="replace").strip():
            text += f"\nIts last output:\n{output}"
        self.close(0)
        raise RlpipeError(text)

    def close(self, seconds: float = _QUIT_SECONDS) -> None:
        if self._log.closed:
            return
        self.send(None)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._connection.close()
        self._log.close()
