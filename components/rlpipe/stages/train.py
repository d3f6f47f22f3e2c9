"""Train one run from its warm-up, from another policy's layers, or from its last checkpoint."""

import shutil
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.loggers import Logger

from rlpipe.algorithms.base import Algorithm
from rlpipe.algorithms.params import OfflineParams, OffPolicyParams
from rlpipe.algorithms.registry import build_network, module_class, parse_agent
from rlpipe.compiler.tracing import Compiler
from rlpipe.envs.factory import make_envs, useful_processes
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.envs.unity.staggered import open_stream
from rlpipe.files import write_json
from rlpipe.machine import usable_cores
from rlpipe.monitor import Monitor
from rlpipe.plugins import import_named
from rlpipe.policy import load_policy
from rlpipe.replay.buffer import Replay
from rlpipe.replay.params import most_frames, replay_bytes
from rlpipe.stages.params import TrainSpec
from rlpipe.stages.warmup import load_statistics, load_warmup
from rlpipe.training import hardware
from rlpipe.training.checkpoints import Checkpoints
from rlpipe.training.helper import Helper
from rlpipe.training.history import History
from rlpipe.training.loop import Loop
from rlpipe.training.off_policy import OffPolicyLoop
from rlpipe.training.on_policy import OnPolicyLoop
from rlpipe.training.supervisor import Supervisor
from rlpipe.training.workers import WorkerLoop
from rlpipe.transfer.layers import transfer_input, transfer_layers


def build_module(
    spec: TrainSpec, warmup: Path, source: Path | None, device: torch.device
) -> Algorithm:
    """The algorithm as it stands at step 0."""
    agent = parse_agent(spec.agent)
    heavy = hardware.is_heavy(agent.network, agent.batch_rows(spec.env.count))
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(spec.seed, Purpose.LEARN))
        network = build_network(agent, spec.spaces)
        lr_scales = {}
        if spec.arm and source:
            policy = load_policy(source)
            lr_scales = transfer_layers(policy.network, network, spec.arm)
            transfer_input(policy, network, spec.env, load_statistics(warmup))
        elif agent.network.normalize:
            network.input.fit(*load_statistics(warmup))
        network.input.precision = hardware.choose_precision(spec.train.precision, device, heavy)
        return module_class(agent.algorithm)(agent, spec.spaces, network.to(device), lr_scales)


def _build_loop(spec: TrainSpec, module: Any, device: torch.device, compiler: Compiler) -> Loop:
    agent: Any = parse_agent(spec.agent)
    history, count, threads = History(spec.warmup_steps), spec.env.count, spec.train.threads
    if agent.worker_processes():
        return WorkerLoop(module, agent, spec.env, history, spec.seed)
    compiler.install(module)
    if isinstance(agent, OfflineParams):
        from rlpipe.training.offline import OfflineLoop  # Nothing else needs Minari.

        return OfflineLoop(module, agent, spec.env, history, spec.seed)
    off_policy, cores = isinstance(agent, OffPolicyParams), usable_cores()
    processes = useful_processes(spec.env, spec.train.steps)
    # Off-policy emulators run beside the updates; on-policy ones take turns with them.
    envs = make_envs(spec.env, count, max(1, cores - threads * off_policy), processes)
    stream = open_stream(envs, spec.seed, Purpose.TRAIN, spec.warmup_steps)
    if not off_policy:
        return OnPolicyLoop(module, agent, stream, history, spec.seed)
    capacity = min(agent.replay_capacity, most_frames(spec.train.steps, count))
    replay_device = hardware.choose_replay_device(device, replay_bytes(spec.spaces, capacity))
    replay = Replay(spec.spaces, count, capacity, replay_device)
    compiler.install(replay)
    spare = device.type == "cpu" and cores >= 2 * threads and not compiler.enabled
    helper = Helper(spare and bool(module.prepare) and hardware.suits_helper(agent.network))
    return OffPolicyLoop(module, agent, stream, replay, history, helper, spec.seed)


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
    import_named(spec.classes)
    hardware.configure_torch(spec.train.threads)
    device = hardware.choose_device(spec.train.device)
    module = build_module(spec, warmup, source, device)
    compiler = Compiler(hardware.choose_compiling(spec.train.compile, device))
    platform = hardware.describe_platform(device, module.network.input.precision, compiler.enabled)

    with closing(_build_loop(spec, module, device, compiler)) as loop:
        supervisor = Supervisor(spec, loop, checkpoints, platform, logger, monitor)
        history = loop.history
        compiler.around = supervisor.compiling
        if state := checkpoints.load(loop.replay, monitor):
            supervisor.resume(state)
        else:
            if loop.replay is not None:
                load_warmup(warmup, loop.replay)
            loop.start()
        supervisor.run()
        seconds, assessed = history.seconds, loop.assess()

    supervisor.save_policies(folder)
    history.write(folder)
    if checkpoints.policies.exists():
        shutil.copytree(checkpoints.policies, folder / "extras" / "checkpoints")
    metrics = {
        "env_steps": history.env_steps,
        "episodes": len(history.curve),
        "updates": history.updates,
        "seconds": seconds,
        "steps_per_second": round((history.env_steps - spec.warmup_steps) / seconds, 1),
    }
    if best := history.best_round():
        metrics |= {"best_env_steps": best["env_steps"], "best_validation_return": best["return"]}
    for activity in ("validation", "checkpoint", "compile"):
        metrics[f"{activity}_seconds"] = round(history.seconds_in[activity], 3)
    write_json(folder / "metrics.json", metrics | loop.cost() | assessed)
    run = {
        "spec": spec.model_dump(mode="json"),
        "platform": platform,
        "replay_device": None if loop.replay is None else loop.replay.device.type,
        "resumes": history.resumes,
        "cost": loop.cost() | {"seconds": seconds},
    }
    write_json(folder / "run.json", run)
