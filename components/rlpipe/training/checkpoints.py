"""The checkpoints of one run: small atomic files that share the replay's segments."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlpipe.layout import checkpoint_step, list_checkpoints
from rlpipe.monitor import Monitor
from rlpipe.policy import Policy
from rlpipe.replay.buffer import Replay
from rlpipe.replay.storage import Segment, load_replay, save_replay
from rlpipe.tensorfile import DamagedFile, read_state, write_state
from rlpipe.training.history import History
from rlpipe.training.params import CHECKPOINTS_KEPT

_FORMAT, _VERSION = "checkpoint", 1


def read_history(checkpoint: Path) -> History:
    history = History(0)
    history.load_state_dict(read_state(checkpoint, _FORMAT, _VERSION, mapped=True)["history"])
    return history


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.policies = folder / "policies"
        self._replay = folder / "replay"
        self._segments: dict[Path, list[Segment]] = {}  # Per readable checkpoint, oldest first.

    def save(self, step: int, state: dict[str, Any], replay: Replay | None, policy: Policy) -> None:
        """The checkpoint exists once its own file does, which is written last."""
        path = self.folder / f"step-{step:010d}.safetensors"
        self._replay.mkdir(parents=True, exist_ok=True)
        saved = next(reversed(self._segments.values()), [])
        segments = [] if replay is None else save_replay(replay, self._replay, saved)
        policy.save(self.policies / path.name)
        write_state(path, _FORMAT, _VERSION, {"segments": segments, **state})
        self._segments[path] = segments
        self._segments = dict(list(self._segments.items())[-CHECKPOINTS_KEPT:])
        self._prune()

    def _prune(self) -> None:
        needed = {self._replay / x.name for segments in self._segments.values() for x in segments}
        needed |= {*self._segments, *(self.policies / path.name for path in self._segments)}
        for path in [
            *self.folder.glob("step-*"),
            *self.policies.glob("*"),
            *self._replay.glob("*"),
        ]:
            if path not in needed:
                path.unlink()

    def _readable(self, monitor: Monitor) -> Iterator[tuple[Path, dict[str, Any]]]:
        for path in reversed(list_checkpoints(self.folder)):
            try:
                yield path, read_state(path, _FORMAT, _VERSION)
            except DamagedFile as error:
                monitor.note(f"Skipping a damaged checkpoint: {error}")

    def load(self, replay: Replay | None, monitor: Monitor) -> dict[str, Any] | None:
        """Fill `replay` from the latest whole checkpoint, and return the rest of its state."""
        latest = None
        for path, state in self._readable(monitor):
            segments = [Segment(*segment) for segment in state.pop("segments")]
            if latest is None:
                try:
                    if replay is not None:
                        load_replay(replay, self._replay, segments)
                except DamagedFile as error:
                    monitor.note(f"Skipping the checkpoint {path.name}: {error}")
                    continue
                latest = state
            self._segments = {path: segments} | self._segments
        return latest

    def adopt(self, other: Path, last_step: int) -> None:
        """Share another run's checkpoints up to `last_step`. Their files never change."""
        for name in (self._replay.name, self.policies.name):
            shutil.rmtree(self.folder / name, ignore_errors=True)
            shutil.copytree(other / name, self.folder / name, copy_function=os.link)
        for path in list_checkpoints(other):
            if checkpoint_step(path) <= last_step:
                os.link(path, self.folder / path.name)
