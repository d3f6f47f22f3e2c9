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
from rlpipe.compiler.calls import Backend, Compiler
from rlpipe.compiler.cuda_graphs import to_cuda_graph
from rlpipe.compiler.tracing import to_cpp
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

_BACKENDS: dict[str, Backend] = {"compiled": to_cpp, "graphs": to_cuda_graph}
_ACTIVITIES = "environment acting sampling update validation checkpoint compile logging".split()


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
    busy = threads if off_policy and device.type == "cpu" else 0
    envs = make_envs(spec.env, count, max(1, cores - busy), processes)
    stream = open_stream(envs, spec.seed, Purpose.TRAIN, spec.warmup_steps)
    if not off_policy:
        return OnPolicyLoop(module, agent, stream, history, spec.seed)
    capacity = min(agent.replay_capacity, most_frames(spec.train.steps, count))
    replay_device = hardware.choose_replay_device(device, replay_bytes(spec.spaces, capacity))
    replay = Replay(spec.spaces, count, capacity, replay_device)
    spare = device.type == "cpu" and cores >= 2 * threads and not compiler.backend
    helper = Helper(spare and bool(module.prepare) and hardware.suits_helper(agent.network))
    loop = OffPolicyLoop(module, agent, stream, replay, history, helper, spec.seed)
    if replay_device == device:
        compiler.install(replay)
        compiler.install(loop.priorities)
    return loop


def train(
    spec: TrainSpec,
    warmup: Path,
    source: Path | None,
    folder: Path,
    checkpoints: Checkpoints,
    monitor: Monitor,
    logger: Logger | None = None,
    slot: int = 0,
) -> None:
    """Write the run's outputs into `folder`. `source` is the policy that `spec.arm` copies.

    `slot` tells this run from others that train at the same time.
    """
    import_named(spec.classes)
    hardware.configure_torch(spec.train.threads)
    device = hardware.choose_device(spec.train.device, slot)
    module = build_module(spec, warmup, source, device)
    execution = hardware.choose_execution(spec.train, device)
    compiler = Compiler(_BACKENDS.get(execution))
    platform = hardware.describe_platform(device, module.network.input.precision, execution)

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
    monitor.spent(spent := history.stopwatch.seconds)
    metrics |= {f"{activity}_seconds": round(spent[activity], 3) for activity in _ACTIVITIES}
    write_json(folder / "metrics.json", metrics | loop.cost() | assessed)
    run = {
        "spec": spec.model_dump(mode="json"),
        "platform": platform,
        "replay_device": None if loop.replay is None else loop.replay.device.type,
        "resumes": history.resumes,
        "cost": loop.cost() | {"seconds": seconds},
    }
    write_json(folder / "run.json", run)
