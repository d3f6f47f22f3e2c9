"""Score a policy on seeds that it has never seen."""

from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from rlpipe.envs.factory import useful_processes
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.evaluation.arena import TYPICAL_LENGTH, open_arena
from rlpipe.evaluation.episodes import info_columns, summarize
from rlpipe.evaluation.scenes import scene_episodes
from rlpipe.files import write_csv, write_json
from rlpipe.layout import POLICY_FILES
from rlpipe.monitor import Monitor
from rlpipe.plugins import import_named
from rlpipe.policy import Policy, load_policy
from rlpipe.stages.params import EvaluateSpec
from rlpipe.stopwatch import Stopwatch


class _Timed:
    """A player whose time counts as acting."""

    def __init__(self, policy: Policy, stopwatch: Stopwatch) -> None:
        self.step, self.memory_size = stopwatch.on("acting")(policy.step), policy.memory_size


def evaluate(spec: EvaluateSpec, trained: Path, folder: Path, monitor: Monitor) -> None:
    torch.set_num_threads(1)
    import_named(spec.classes)
    policy = load_policy(trained / POLICY_FILES[spec.policy])
    seeds = [derive_seed(spec.seed, Purpose.EVALUATE, index) for index in range(spec.episodes)]

    def on_step(finished: int) -> None:
        monitor.progress(finished, spec.episodes, "episodes")
        monitor.check_stop()

    stopwatch = Stopwatch()
    stopwatch.turn_to("environment")
    processes = useful_processes(spec.env, spec.episodes * TYPICAL_LENGTH)
    with closing(open_arena(spec.env, spec.episodes, processes, spec.info)) as arena:
        arena.require_spaces(seeds[0], policy.spaces, "evaluate.env")
        played = arena.play(_Timed(policy, stopwatch), seeds, spec.epsilon, on_step)
    stopwatch.turn_to("saving")

    protocol = {"env": arena.env.id, "epsilon": spec.epsilon, "episode_cap_steps": arena.cap}
    if atari := arena.env.atari:
        protocol |= {
            "sticky_actions": atari.sticky,
            "noops": atari.noops,
            "frame_skip": atari.frame_skip,
            "fire_on_reset": atari.fire,
        } | atari.model_dump(include={"mode", "difficulty"}, exclude_none=True)
    protocol |= arena.env.model_dump(
        include={"variant", "kwargs", "wrappers"}, exclude_defaults=True
    )
    scores = summarize(played)
    columns: dict[str, list] = {
        "return": [x.total_reward for x in played],
        "length": [x.length for x in played],
        "capped": [int(x.capped) for x in played],
        "seed": [x.seed for x in played],
    }
    if unity := arena.env.unity:
        protocol["build"], columns["agent"] = unity.build, [x.agent for x in played]
        scenes = [x for _, x in scene_episodes([(x.agent, x.total_reward) for x in played])]
        scores |= {"scene_episodes": len(scenes), "scene_return_mean": float(np.mean(scenes))}
        scores["scene_return_std"] = float(np.std(scenes))
    for name, values in info_columns(played, spec.info, arena.info_keys).items():
        columns[name], known = values, [x for x in values if x is not None]
        scores |= {f"{name}_mean": float(np.mean(known)), f"{name}_std": float(np.std(known))}
    write_json(folder / "metrics.json", scores | {"policy": spec.policy, "protocol": protocol})
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    write_csv(folder / "episodes.csv", list(columns), rows)
    stopwatch.turn_to(None)
    monitor.spent(stopwatch.seconds)
