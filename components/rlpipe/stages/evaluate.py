"""Score a policy on seeds that it has never seen."""

from contextlib import closing
from pathlib import Path

import torch

from rlpipe.envs.factory import describe_spaces
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.errors import RlpipeError
from rlpipe.evaluation.episodes import Arena, summarize
from rlpipe.files import write_csv, write_json
from rlpipe.monitor import Monitor
from rlpipe.plugins import import_named
from rlpipe.policy import load_policy
from rlpipe.stages.params import EvaluateSpec


def evaluate(spec: EvaluateSpec, policy_path: Path, folder: Path, monitor: Monitor) -> None:
    torch.set_num_threads(1)
    import_named(spec.classes)
    policy = load_policy(policy_path)
    seeds = [derive_seed(spec.seed, Purpose.EVALUATE, index) for index in range(spec.episodes)]

    def on_step(finished: int) -> None:
        monitor.progress(finished, spec.episodes, "episodes")
        monitor.check_stop()

    with closing(Arena(spec.env, spec.episodes)) as arena:
        if (spaces := describe_spaces(arena.envs[0], spec.env)) != policy.spaces:
            raise RlpipeError(f"evaluate.env has {spaces}, and the policy needs {policy.spaces}")
        played = arena.play(policy, seeds, spec.epsilon, on_step)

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
    write_json(folder / "metrics.json", summarize(played) | {"protocol": protocol})
    rows = (
        {"return": x.total_reward, "length": x.length, "capped": int(x.capped), "seed": x.seed}
        for x in played
    )
    write_csv(folder / "episodes.csv", ("return", "length", "capped", "seed"), rows)
