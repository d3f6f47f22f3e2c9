"""What happens between training steps: logging, validation, checkpoints and stopping."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from lightning.pytorch.loggers import Logger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.utilities.exceptions import SIGTERMException

from rlpipe.algorithms.base import Update
from rlpipe.algorithms.registry import parse_agent
from rlpipe.envs.factory import useful_processes
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.evaluation.arena import TYPICAL_LENGTH, open_arena
from rlpipe.evaluation.episodes import summarize
from rlpipe.layout import POLICY_FILES, tracked_metrics
from rlpipe.monitor import Monitor
from rlpipe.params import Json
from rlpipe.policy import Policy
from rlpipe.stages.params import TrainSpec
from rlpipe.training.checkpoints import Checkpoints
from rlpipe.training.loop import Loop
from rlpipe.training.optimizers import FLUSH_EVERY, flush_faded
from rlpipe.training.schedules import crossed

_MOST_UNCHECKED_UPDATES = 256  # Reading losses waits for the device, so it is done in bulk.
_ADVANCES_PER_LIGHTNING_STEP = 64  # A Lightning step costs as much as a small network's update.


class Supervisor:
    """Runs a loop to its last step, or saves a checkpoint and raises `Interrupted`."""

    def __init__(
        self,
        spec: TrainSpec,
        loop: Loop,
        checkpoints: Checkpoints,
        platform: Json,
        logger: Logger | None,
        monitor: Monitor,
    ) -> None:
        self.spec, self.loop, self.checkpoints = spec, loop, checkpoints
        self.history, self.settings = loop.history, spec.train
        self.platform, self.metrics_logger, self.monitor = platform, logger, monitor
        self._sums: dict[str, float] = defaultdict(float)  # Since the last logged point.
        self._saved_step = self.history.env_steps
        self._best: dict[str, Any] = {}  # The `weights` and `cost` of the best validation so far.
        env, validation = spec.validation_env or spec.env, self.settings.validation
        episodes = validation.episodes * (1 + self.settings.steps // validation.every)
        processes = useful_processes(env, episodes * TYPICAL_LENGTH) if episodes else 0
        self._arena = open_arena(env, validation.episodes, processes)

    def _policy(self, weights: dict[str, torch.Tensor], cost: dict[str, int]) -> Policy:
        return Policy(parse_agent(self.spec.agent), self.spec.env, self.spec.spaces, weights, cost)

    def policy(self) -> Policy:
        return self._policy(self.loop.module.network.state_dict(), self.loop.cost())

    def save_policies(self, folder: Path) -> None:
        """Without validation, the best is the last."""
        last = self.policy()
        last.save(folder / POLICY_FILES["last"])
        (self._policy(**self._best) if self._best else last).save(folder / POLICY_FILES["best"])

    def resume(self, state: dict[str, Any]) -> None:
        self.monitor.note(f"Resuming from step {state['history']['env_steps']:,}.")
        exact = True
        if reason := self.loop.restore(state):
            exact = False
            self.monitor.note(
                f"{reason}, so new episodes start here. The result will differ from an "
                "uninterrupted run's."
            )
        if changed := [key for key, x in self.platform.items() if state["platform"].get(key) != x]:
            exact = False
            self.monitor.note(
                f"The checkpoint was made with another {', '.join(changed)}. The result may "
                "differ from an uninterrupted run's."
            )
        self._sums.update(state["sums"])
        self._best = state["best"]
        self._saved_step = self.history.env_steps
        self.history.resumes.append({"env_steps": self.history.env_steps, "exact": exact})
        for table in ("progress", "validation"):
            for row in getattr(self.history, table):
                self._send(table, row)

    def run(self) -> None:
        device = self.loop.device
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            plugins=[LightningEnvironment()],  # Keeps SLURM's variables from meaning "distributed".
            max_epochs=1,
            logger=self.metrics_logger or False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        self.history.start_clock()
        self.history.stopwatch.turn_to("logging")
        with closing(self._arena):
            try:
                self._validate_if_due()
                trainer.fit(self.loop.module, self._lightning_steps())
                self._check_losses()
                if self.settings.keep_replay:
                    self._save()
                self._log_progress()
                self._validate(self.history.env_steps)
                self.history.stopwatch.turn_to(None)
            except (Interrupted, SIGTERMException):  # The latter would exit with status 0.
                self._save()
                raise Interrupted(
                    f"stopped at step {self.history.env_steps:,} of {self.settings.steps:,}. "
                    "The same command carries on from there."
                ) from None

    def _lightning_steps(self) -> Iterator[Iterator[Update]]:
        # Each is a generator that has not begun, so Lightning's fetching ahead changes nothing.
        while self.history.env_steps < self.settings.steps:
            yield self._updates()

    def _updates(self) -> Iterator[Update]:
        settings = self.settings
        intervals = settings.log_every, settings.checkpoint_every, settings.validation.every
        for _ in range(_ADVANCES_PER_LIGHTNING_STEP):
            if (before := self.history.env_steps) >= settings.steps:
                return
            events = (before - before % interval + interval for interval in intervals)
            updates = self.history.updates
            yield from self.loop.advance(min(settings.steps, *events))
            self.history.stopwatch.turn_to("logging")
            if crossed(updates, self.history.updates, FLUSH_EVERY):
                for optimizer in self.loop.module.own_optimizers:
                    flush_faded(optimizer)
            self._supervise(before)

    def _supervise(self, before: int) -> None:
        now = self.history.env_steps
        if len(self.loop.module.unread_metrics) >= _MOST_UNCHECKED_UPDATES:
            self._check_losses()
        if crossed(before, now, self.settings.log_every):
            self._log_progress()
        self._validate_if_due()
        if crossed(before, now, self.settings.checkpoint_every):
            self._save()
        self.monitor.progress(now, self.settings.steps, "steps", self.history.recent_return())
        self.monitor.check_stop()

    def _check_losses(self) -> None:
        """Add the pending updates' metrics to the sums; stop at the first that is not finite."""
        unread = self.loop.module.unread_metrics
        pending, unread[:] = unread[:], []
        numbers = [value for _, row in pending for value in row.values()]
        if numbers and torch.is_tensor(numbers[0]):  # Those of worker processes are plain.
            numbers = torch.stack(numbers).tolist()
        values: Iterator[Any] = iter(numbers)
        for number, (step, row) in enumerate(pending, self.history.updates - len(pending) + 1):
            for name in row:
                if not math.isfinite(value := next(values)):
                    raise RlpipeError(
                        f"training diverged: {name} became {value} at step {step:,} (update "
                        f"{number:,}). Try a lower learning rate or smaller rewards."
                    )
                self._sums[name] += value
                self._sums[f"{name}#"] += 1

    def _log_progress(self) -> None:
        history = self.history
        last = history.progress[-1] if history.progress else None
        if last and last["env_steps"] == history.env_steps:
            return
        self._check_losses()
        row = {"env_steps": history.env_steps, "seconds": history.seconds}
        steps = history.env_steps - (last["env_steps"] if last else self.spec.warmup_steps)
        seconds = row["seconds"] - (last["seconds"] if last else 0)
        row["steps_per_second"] = round(steps / max(seconds, 1e-3), 1)
        if (score := history.recent_return()) is not None:
            row["return"] = score
        sums = self._sums
        row |= {name: sums[name] / sums[f"{name}#"] for name in sums if not name.endswith("#")}
        row |= self.loop.module.schedules(history.env_steps)
        sums.clear()
        history.progress.append(row)
        self._send("progress", row)

    def _validate_if_due(self) -> None:
        rounds = self.history.validation
        if not rounds:
            self._validate(0)  # Nothing is learnt during the warm-up.
        elif self.history.updates and crossed(
            int(rounds[-1]["env_steps"]), self.history.env_steps, self.settings.validation.every
        ):
            self._validate(self.history.env_steps)

    def _validate(self, step: int) -> None:
        rounds, episodes = self.history.validation, self.settings.validation.episodes
        if not episodes or (rounds and rounds[-1]["env_steps"] == step):
            return
        self._check_losses()
        seeds = [derive_seed(self.spec.seed, Purpose.VALIDATE, i) for i in range(episodes)]
        row: dict[str, float] = {"env_steps": step, "seconds": self.history.seconds}
        with self.history.stopwatch.on("validation"):
            self._arena.require_spaces(seeds[0], self.spec.spaces, "train.validation.env")
            policy = self.policy()
            played = self._arena.play(policy, seeds, on_step=lambda _: self.monitor.check_stop())
            row |= self.loop.assess()
        scores = summarize(played)
        rounds.append(row | {"return": scores["return_mean"], "return_std": scores["return_std"]})
        if self.history.best_round() is rounds[-1]:
            self._best = {"weights": policy.network.state_dict(), "cost": policy.cost}
        self._send("validation", rounds[-1])

    def _save(self) -> None:
        step = self.history.env_steps
        if step == self._saved_step:
            return
        self._check_losses()
        with self.history.stopwatch.on("checkpoint"):
            policy = self.policy()
            if not all(x.isfinite().all() for x in policy.network.parameters()):
                raise RlpipeError(f"training diverged: a weight is not finite at step {step:,}")
            state = self.loop.state_dict() | {"sums": self._sums, "platform": self.platform}
            state["best"] = self._best
            self.checkpoints.save(step, state, self.loop.replay, policy)
        self._saved_step = step

    def _send(self, table: str, row: dict[str, float]) -> None:
        if table == "validation":
            self.monitor.validated(int(row["env_steps"]), row["return"])
        if self.metrics_logger:
            self.metrics_logger.log_metrics(tracked_metrics(table, row), int(row["env_steps"]))

    @contextmanager
    def compiling(self) -> Iterator[None]:
        on_cuda = self.loop.device.type == "cuda"
        if "compile" not in self.history.stopwatch.seconds and not on_cuda:
            self.monitor.note("Compiling the updates, which takes up to a minute.")
        try:
            with self.history.stopwatch.on("compile"):
                yield
        except Exception as error:
            # Not `Interrupted`, since the middle of a step is no place for a checkpoint.
            if self.monitor.stop_requested:  # The signal reached g++ too.
                raise RlpipeError("stopped while compiling. The same command carries on.") from None
            raise RlpipeError(
                f"cannot compile: {type(error).__name__}: {error!s:.2000}\n"
                f"With train.{'cuda_graphs' if on_cuda else 'compile'}: false, nothing is compiled."
            ) from error
