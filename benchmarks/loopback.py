"""A Ray cluster and an S3 server on this machine's loopback. The tests use these too."""

import secrets
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import psutil

from rlpipe_flows.ui.addresses import free_port
from scratch import Scratch

HOST = "127.0.0.2"  # Ray would swap 127.0.0.1 for the address on the network.


class Loopback:
    """Each node has one CPU, and works in a folder of its own. Node 0 is the head.

    Ray listens on every interface whatever its address, so it gets a token that nobody else has.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.servers = folder, dict[str, subprocess.Popen[str]]()
        self.address, self.endpoint = f"{HOST}:{free_port()}", f"http://{HOST}:{free_port()}"
        self.client_address = f"ray://{HOST}:{free_port()}"
        self._token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        self._sockets = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def _start(self, name: str, ready: str, *command: str) -> None:
        place = Scratch(self.folder / name)
        variables = {"TMPDIR": str(place.root), "RAY_USAGE_STATS_ENABLED": "0"} | self._token
        with (log := self.folder / f"{name}.log").open("w") as file:
            self.servers[name] = process = subprocess.Popen(
                command,
                cwd=place.root,
                env=place.variables | variables | {"PYTHONUNBUFFERED": "1"},
                stdout=file,
                stderr=file,
                text=True,
                start_new_session=True,
            )
        deadline = time.monotonic() + 120
        while ready not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.1)

    def start_storage(self) -> None:
        port = self.endpoint.rpartition(":")[2]
        self._start("s3", "Running on", sys.executable, "-m", "moto.server", "-H", HOST, "-p", port)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(urllib.request.Request(f"{self.endpoint}/runs", method="PUT")).close()

    def start_node(self, number: int) -> None:
        options = ["--block", "--num-cpus=1", "--num-gpus=0", f"--node-ip-address={HOST}"]
        options += ["--object-store-memory=100000000", "--dashboard-agent-listen-port=0"]
        options += ["--min-worker-port=0", "--max-worker-port=0"]
        if number:
            options.append(f"--address={self.address}")
        else:  # A socket's path may have only 107 characters.
            options += ["--head", f"--port={self.address.rpartition(':')[2]}"]
            options += ["--include-dashboard=false", f"--temp-dir={self._sockets.name}"]
            options.append(f"--ray-client-server-port={self.client_address.rpartition(':')[2]}")
        self._start(f"node{number}", "Ray runtime started", "ray", "start", *options)

    def serve(self, project: Scratch) -> None:
        """Make the S3 server the project's remote, and let it into the cluster."""
        project.variables |= self._token
        (project.root / ".dvc" / "config.local").write_text(
            "[core]\nremote = store\n['remote \"store\"']\nurl = s3://runs\n"
            f"endpointurl = {self.endpoint}\naccess_key_id = key\nsecret_access_key = secret\n"
        )

    def processes(self, name: str) -> list[psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            first = psutil.Process(self.servers[name].pid)
            return [first, *first.children(recursive=True)]
        return []

    def kill(self, name: str) -> None:
        """As a power cut would: nothing gets to say goodbye."""
        for process in self.processes(name):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.servers.pop(name).wait()

    def close(self) -> None:
        for name in reversed(list(self.servers)):
            self.kill(name)
        self._sockets.cleanup()
