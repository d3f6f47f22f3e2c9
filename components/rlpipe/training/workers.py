"""Processes that each run the on-policy loop on one network in shared memory, without locks."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlpipe.algorithms.base import OnPolicyAlgorithm, Update
from rlpipe.algorithms.params import OnPolicyParams
from rlpipe.envs.factory import make_envs
from rlpipe.envs.params import EnvParams
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.stream import EnvStream, Episode
from rlpipe.processes import Child, Server, dismiss, replies
from rlpipe.training import hardware
from rlpipe.training.history import History
from rlpipe.training.loop import Loop
from rlpipe.training.on_policy import OnPolicyLoop

_LEG_SECONDS = 2  # Workers report this often, which bounds how long a stop takes.


class _Report(NamedTuple):
    episodes: list[tuple[int, float, Episode]]
    """Each with the step at which it ended, and the seconds into the leg."""
    metrics: list[tuple[int, dict[str, float]]]
    seconds: dict[str, float]


class _Job(NamedTuple):
    module: OnPolicyAlgorithm
    params: OnPolicyParams
    env: EnvParams
    threads: int
    steps: Tensor
    """Steps taken: a slot for each worker, and a last one for those before they started."""
    index: int  # type: ignore[assignment]
    seed: int

    def own_envs(self) -> range:
        return range(self.index, self.env.count, len(self.steps) - 1)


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
        self._workers: list[Child] = []

    def start(self) -> None:
        # Pickling moves tensors to shared memory that has no name, so none can be left behind.
        self._steps[-1] = self.history.env_steps
        for index in range(self.params.worker_processes()):
            seed = derive_seed(int(self.rng.integers(2**63)), Purpose.LEARN)
            threads = torch.get_num_threads()
            job = _Job(self.module, self.params, self.env, threads, self._steps, index, seed)
            self._workers.append(Child(f"worker {index}", _work, job))
        replies(self._workers)

    def advance(self, until: int) -> Iterator[Update]:
        history, started = self.history, self.history.seconds
        for worker in self._workers:
            worker.ask(until)
        self.turn_to(None)  # The workers' mean counts instead.
        reports: list[_Report] = replies(self._workers)
        for activity, seconds in (x for report in reports for x in report.seconds.items()):
            history.stopwatch.seconds[activity] += seconds / len(reports)
        for step, seconds, episode in sorted(x for report in reports for x in report.episodes):
            history.curve.append((step, round(started + seconds, 3), *episode))
        metrics = sorted((x for report in reports for x in report.metrics), key=lambda x: x[0])
        self.module.unread_metrics += metrics  # type: ignore[arg-type]
        history.updates += len(metrics)
        history.env_steps = int(self._steps.sum())
        return iter(())

    def close(self) -> None:
        dismiss(self._workers, _LEG_SECONDS + 1)

    def restore(self, state: dict[str, Any]) -> str | None:
        super().restore(state)
        self.start()
        return "Asynchronous workers do not repeat themselves"


def _work(job: _Job) -> Server:
    hardware.configure_torch(job.threads)
    with closing(make_envs(job.env, len(job.own_envs()))) as envs:
        stream = EnvStream(envs, job.seed, Purpose.TRAIN)
        loop = OnPolicyLoop(job.module, job.params, stream, History(0), job.seed)
        loop.start()
        until = yield None
        while True:
            until = yield _leg(job, loop, until)


def _leg(job: _Job, loop: OnPolicyLoop, until: int) -> _Report:
    history, steps, started = loop.history, job.steps.numpy(), time.monotonic()
    history.stopwatch.seconds.clear()
    report = _Report([], [], history.stopwatch.seconds)
    while (total := int(steps.sum())) < until and time.monotonic() - started < _LEG_SECONDS:
        history.env_steps = loop.stream.step = total
        steps[job.index] += loop.stream.count
        job.module.training_step(loop.advance(until))
        seconds = time.monotonic() - started
        for step, _, score, length, index in history.curve:
            episode = Episode(score, int(length), job.own_envs()[int(index)])
            report.episodes.append((int(step), seconds, episode))
        history.curve.clear()
    loop.turn_to(None)
    for due, metrics in job.module.unread_metrics:
        report.metrics.append((due, {name: float(x) for name, x in metrics.items()}))
    job.module.unread_metrics.clear()
    return report
