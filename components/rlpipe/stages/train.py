"""Train one run from its warm-up, from another policy's layers, or from its last checkpoint."""

import shutil
from contextlib import closing
from pathlib import Path

import torch
from lightning.pytorch.loggers import Logger

from rlpipe.algorithms.base import OffPolicyAlgorithm
from rlpipe.algorithms.registry import build_network, module_class, parse_agent
from rlpipe.envs.factory import make_envs
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.stream import EnvStream
from rlpipe.files import write_json
from rlpipe.layout import POLICY_FILE
from rlpipe.machine import usable_cores
from rlpipe.monitor import Monitor
from rlpipe.policy import load_policy
from rlpipe.replay.buffer import Replay
from rlpipe.replay.params import most_frames, replay_bytes
from rlpipe.stages.params import TrainSpec
from rlpipe.stages.warmup import load_statistics, load_warmup
from rlpipe.training import hardware
from rlpipe.training.checkpoints import Checkpoints
from rlpipe.training.helper import Helper
from rlpipe.training.history import History
from rlpipe.training.off_policy import OffPolicyLoop
from rlpipe.training.supervisor import Supervisor
from rlpipe.transfer.layers import transfer_layers


def build_module(
    spec: TrainSpec, warmup: Path, source: Path | None, device: torch.device
) -> OffPolicyAlgorithm:
    """The algorithm as it stands at step 0."""
    agent = parse_agent(spec.agent)
    heavy = hardware.is_heavy(agent.network, agent.batch_size)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(spec.seed, Purpose.LEARN))
        network = build_network(agent, spec.spaces)
        if agent.network.normalize:
            network.input.fit(*load_statistics(warmup))
        lr_scales = {}
        if spec.arm and source:
            lr_scales = transfer_layers(load_policy(source).network, network, spec.arm)
        network.input.precision = hardware.choose_precision(spec.train.precision, device, heavy)
        return module_class(agent.algorithm)(agent, spec.spaces, network.to(device), lr_scales)


def train(
    spec: TrainSpec,
    warmup: Path,
    source: Path | None,
    folder: Path,
    checkpoints: Checkpoints,
    monitor: Monitor,
    logger: Logger | None = None,
) -> None:
    """Write the run's outputs into `folder`. `source` is the policy that `spec.arm` copies."""
    agent, settings, count = parse_agent(spec.agent), spec.train, spec.env.count
    hardware.configure_torch(settings.threads)
    device = hardware.choose_device(settings.device)
    module = build_module(spec, warmup, source, device)
    platform = hardware.describe_platform(device, module.network.input.precision)

    capacity = min(agent.replay_capacity, most_frames(settings.steps, count))
    replay_device = hardware.choose_replay_device(device, replay_bytes(spec.spaces, capacity))
    replay = Replay(spec.spaces, count, capacity, replay_device)
    spare_cores = max(1, usable_cores() - settings.threads)
    threaded = (
        device.type == "cpu"
        and usable_cores() >= 2 * settings.threads
        and agent.network.encoder != "mlp"  # Its operations are too short to hand over.
        and agent.network.norm != "batch"  # Its statistics change while the helper would read them.
    )
    with (
        closing(make_envs(spec.env, count, spare_cores)) as envs,
        closing(Helper(threaded)) as helper,
    ):
        stream = EnvStream(envs, spec.seed, Purpose.TRAIN, spec.warmup_steps)
        history = History(spec.warmup_steps)
        loop = OffPolicyLoop(
            module, agent, stream, replay, history, helper, settings.steps, spec.seed
        )
        supervisor = Supervisor(spec, loop, checkpoints, platform, logger, monitor)
        if state := checkpoints.load(replay, monitor):
            supervisor.resume(state)
        else:
            load_warmup(warmup, replay)
            loop.start()
        supervisor.run()

    seconds = history.seconds
    supervisor.policy().save(folder / POLICY_FILE)
    history.write(folder)
    if checkpoints.policies.exists():
        shutil.copytree(checkpoints.policies, folder / "extras" / "checkpoints")
    metrics = {
        "env_steps": history.env_steps,
        "updates": history.updates,
        "seconds": seconds,
        "steps_per_second": round((history.env_steps - spec.warmup_steps) / seconds, 1),
        "validation_seconds": round(history.seconds_in["validation"], 3),
        "checkpoint_seconds": round(history.seconds_in["checkpoint"], 3),
    }
    write_json(folder / "metrics.json", metrics)
    run = {
        "spec": spec.model_dump(mode="json"),
        "platform": platform,
        "replay_device": replay_device.type,
        "resumes": history.resumes,
    }
    write_json(folder / "run.json", run)
