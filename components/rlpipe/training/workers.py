"""Processes that each run the on-policy loop on one network in shared memory, without locks."""

import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

import torch
import torch.multiprocessing
from torch import Tensor

from rlpipe.algorithms.base import OnPolicyAlgorithm, Update
from rlpipe.algorithms.params import OnPolicyParams
from rlpipe.envs.factory import make_envs
from rlpipe.envs.params import EnvParams
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.stream import EnvStream, Episode
from rlpipe.errors import RlpipeError
from rlpipe.training import hardware
from rlpipe.training.history import History
from rlpipe.training.loop import Loop
from rlpipe.training.on_policy import OnPolicyLoop

_LEG_SECONDS = 2  # Workers report this often, which bounds how long a stop takes.


class _Report(NamedTuple):
    episodes: list[tuple[int, float, Episode]]
    """Each with the step at which it ended, and the seconds into the leg."""
    metrics: list[tuple[int, dict[str, float]]]


class _Job(NamedTuple):
    module: OnPolicyAlgorithm
    params: OnPolicyParams
    env: EnvParams
    threads: int
    steps: Tensor
    """Steps taken: a slot for each worker, and a last one for those before they started."""
    index: int  # type: ignore[assignment]
    seed: int


class WorkerLoop(Loop):
    """Lets the workers run in legs. Between two they stand still, so a checkpoint or a validation
    sees the weights of exactly the step that it is filed under.
    """

    module: OnPolicyAlgorithm

    def __init__(
        self,
        module: OnPolicyAlgorithm,
        params: OnPolicyParams,
        env: EnvParams,
        history: History,
        seed: int,
    ) -> None:
        super().__init__(module, history, seed)
        self.params, self.env = params, env
        self._steps = torch.zeros(params.worker_processes() + 1, dtype=torch.int64)
        self._workers: dict[Connection, Any] = {}

    def start(self) -> None:
        # Pickling moves tensors to shared memory that has no name, so none can be left behind.
        context = torch.multiprocessing.get_context("spawn")
        self._steps[-1] = self.history.env_steps
        for index in range(self.params.worker_processes()):
            seed = derive_seed(int(self.rng.integers(2**63)), Purpose.LEARN)
            threads = torch.get_num_threads()
            job = _Job(self.module, self.params, self.env, threads, self._steps, index, seed)
            ours, theirs = context.Pipe()
            process = context.Process(target=_work, args=(job, theirs), name=f"worker {index}")
            process.start()
            theirs.close()
            self._workers[ours] = process
        self._reports()

    def advance(self, until: int) -> Iterator[Update]:
        history, started = self.history, self.history.seconds
        for connection in self._workers:
            with suppress(ConnectionError):  # Reading says what became of it.
                connection.send(until)
        reports = self._reports()
        for step, seconds, episode in sorted(x for report in reports for x in report.episodes):
            history.curve.append((step, round(started + seconds, 3), *episode))
        metrics = sorted((x for report in reports for x in report.metrics), key=lambda x: x[0])
        self.module.unread_metrics += metrics  # type: ignore[arg-type]
        history.updates += len(metrics)
        history.env_steps = int(self._steps.sum())
        return iter(())

    def _reports(self) -> list[_Report]:
        reports, waiting = [], list(self._workers)
        while waiting:
            connection: Any = wait(waiting)[0]
            process = self._workers[connection]
            try:
                report = connection.recv()
            except (EOFError, ConnectionError):
                process.join(1)
                code = process.exitcode or 0
                cause = signal.Signals(-code).name if code < 0 else f"status {code}"
                report = f"It ended with {cause}."
            if isinstance(report, str):
                raise RlpipeError(f"{process.name} failed.\n{report.rstrip()}")
            reports.append(report)
            waiting.remove(connection)
        return reports

    def close(self) -> None:
        for connection in self._workers:
            connection.close()
        deadline = time.monotonic() + _LEG_SECONDS + 1
        for process in self._workers.values():
            process.join(max(0, deadline - time.monotonic()))  # Time to close its environments.
            process.kill()
            process.join()

    def restore(self, state: dict[str, Any]) -> str | None:
        super().restore(state)
        self.start()
        return "Asynchronous workers do not repeat themselves"


def _work(job: _Job, connection: Connection) -> None:
    # Signals reach the whole process group, and the parent needs this leg's report to save.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    hardware.configure_torch(job.threads)
    count = len(range(job.index, job.env.count, len(job.steps) - 1))
    envs = None
    try:
        envs = make_envs(job.env, count)
        stream = EnvStream(envs, job.seed, Purpose.TRAIN)
        loop = OnPolicyLoop(job.module, job.params, stream, History(0), job.seed)
        loop.start()
        connection.send(_Report([], []))
        while True:
            connection.send(_leg(job, loop, connection.recv()))
    except Exception as error:
        with suppress(ConnectionError):  # If the parent has gone, this is the worker's end.
            connection.send(str(error) if type(error) is RlpipeError else traceback.format_exc())
    finally:
        if envs:
            envs.close()


def _leg(job: _Job, loop: OnPolicyLoop, until: int) -> _Report:
    history, steps, started = loop.history, job.steps.numpy(), time.monotonic()
    report = _Report([], [])
    while (total := int(steps.sum())) < until and time.monotonic() - started < _LEG_SECONDS:
        history.env_steps = loop.stream.step = total
        steps[job.index] += loop.stream.count
        job.module.training_step(loop.advance(until))
        seconds = time.monotonic() - started
        for step, _, score, length in history.curve:
            report.episodes.append((int(step), seconds, Episode(score, int(length))))
        history.curve.clear()
    for due, metrics in job.module.unread_metrics:
        report.metrics.append((due, {name: float(x) for name, x in metrics.items()}))
    job.module.unread_metrics.clear()
    return report
