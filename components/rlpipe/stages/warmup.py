"""Fill a replay with random play, and measure the observations."""

from contextlib import closing
from pathlib import Path

import torch
from torch import Tensor

from rlpipe.envs.factory import make_envs, random_actions, useful_processes
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.unity.staggered import open_stream
from rlpipe.files import write_json
from rlpipe.machine import usable_cores
from rlpipe.monitor import Monitor
from rlpipe.replay.buffer import Replay
from rlpipe.replay.params import most_frames
from rlpipe.replay.ring import Ring
from rlpipe.replay.storage import Segment, load_replay, save_replay
from rlpipe.stages.params import WarmupSpec
from rlpipe.stopwatch import Stopwatch
from rlpipe.tensorfile import read_state, write_state

_FORMAT, _VERSION = "warmup", 1
_STATISTICS = "statistics.safetensors"


def _moments(frames: Ring) -> tuple[Tensor, Tensor]:
    """Mean and standard deviation of each feature, a few megabytes at a time."""
    pieces = [rows for _, rows in frames.pieces(0, 1 << 20)]
    mean = sum((rows.sum(0, dtype=torch.float64) for rows in pieces), torch.zeros(())) / frames.end
    squares = sum(((rows - mean).square().sum(0) for rows in pieces), torch.zeros(()))
    return mean.float(), (squares / frames.end).sqrt().float()


def warmup(spec: WarmupSpec, folder: Path, monitor: Monitor) -> None:
    torch.set_num_threads(1)
    count, stopwatch = spec.env.count, Stopwatch()
    stopwatch.turn_to("environment")
    replay = Replay(spec.spaces, count, most_frames(spec.steps, count))
    processes = useful_processes(spec.env, spec.steps)
    with closing(make_envs(spec.env, count, usable_cores(), processes)) as envs:
        stream = open_stream(envs, spec.seed, Purpose.WARMUP)
        stream.start()
        actions = random_actions(envs, derive_seed(spec.seed, Purpose.WARMUP, -1))
        replay.begin(stream.observations)
        while len(replay) < spec.steps:
            stopwatch.turn_to("acting")
            stream.act(lambda *_: actions.sample())
            stopwatch.turn_to("environment")
            step = stream.receive()[0]
            stopwatch.turn_to("saving")
            replay.add(step)
            monitor.progress(len(replay), spec.steps, "steps")
            monitor.check_stop()
    mean, std = _moments(replay.rings["frames"])
    segments = []
    if spec.with_replay:
        segments = save_replay(replay, folder / "replay")
    else:  # The folder is an output of the stage, and an empty one does not survive every copy.
        write_json(folder / "replay" / "none.json", {})
    state = {"mean": mean, "std": std, "segments": segments}
    write_state(folder / _STATISTICS, _FORMAT, _VERSION, state)
    stopwatch.turn_to(None)
    monitor.spent(stopwatch.seconds)


def load_statistics(folder: Path) -> tuple[Tensor, Tensor]:
    state = read_state(folder / _STATISTICS, _FORMAT, _VERSION)
    return state["mean"], state["std"]


def load_warmup(folder: Path, replay: Replay) -> None:
    segments = read_state(folder / _STATISTICS, _FORMAT, _VERSION)["segments"]
    load_replay(replay, folder / "replay", [Segment(*segment) for segment in segments])
