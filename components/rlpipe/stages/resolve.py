"""Fill in defaults from the probes, refuse what does not fit, and settle each stage's settings."""

import math
from collections.abc import Mapping
from pathlib import Path

from rlpipe.algorithms.params import OffPolicyParams
from rlpipe.algorithms.registry import build_network
from rlpipe.config.params import experiment_model
from rlpipe.envs.params import EnvParams, Spaces
from rlpipe.errors import ParamsError, RlpipeError
from rlpipe.files import value_digest
from rlpipe.layout import Models
from rlpipe.params import Json, deep_merge, with_defaults
from rlpipe.plan import Plan, Run, env_of
from rlpipe.plugins import agent_references, import_named
from rlpipe.replay.params import replay_bytes
from rlpipe.stages.fit import Settled, find_misfits, import_misfits, round_up, stored_steps
from rlpipe.stages.params import (
    EvaluateSpec,
    ImportSpec,
    Needs,
    Probe,
    Spec,
    TrainSpec,
    WarmupSpec,
)
from rlpipe.training.params import CHECKPOINTS_KEPT

_UPDATES_WORTH_COMPILING = 20_000  # Compiling saves about a millisecond on each.


def settle(chosen: Json, probe: Probe) -> Settled:
    """An experiment with every default filled in."""
    import_named(agent_references(chosen["agent"]))
    experiment: Settled = experiment_model(chosen["agent"]["algorithm"]).model_validate(chosen)
    atari, steps = probe.env.atari is not None, experiment.train.steps
    usual = probe.env.count if probe.env.unity else 16 if atari else experiment.env.count
    count = chosen["env"].get("count", usual)
    env = probe.env.model_copy(update={"count": count})
    agent = with_defaults(experiment.agent, experiment.agent.defaults(env, probe.spaces, steps))
    warmup = min(10_000 if probe.spaces.picture else 1000, steps // 4)
    if isinstance(agent, OffPolicyParams):
        warmup = max(min(warmup, agent.replay_capacity // 4), count * agent.n_step)
    workers = agent.worker_processes()
    long = steps * agent.update_rate(count) >= _UPDATES_WORTH_COMPILING
    worth_compiling = long and agent.network.encoder == "mlp" and not getattr(agent, "lstm", 0)
    defaults = {
        "warmup": {"steps": max(warmup, 1)},
        "train": {
            "checkpoint_every": min(50_000, math.ceil(steps / 5)),
            "log_every": min(10_000, math.ceil(steps / 200)),
            "threads": 2 if agent.network.encoder == "nature" and not workers else 1,
            "compile": "auto" if worth_compiling else False,
            "cuda_graphs": ":" not in agent.network.encoder,
            "validation": {"every": math.ceil(steps / 10), "episodes": 3 if atari else 10},
        },
    }
    experiment = with_defaults(experiment, defaults)
    train = experiment.train
    if workers and train.device == "auto":
        train = train.model_copy(update={"device": "cpu"})
    if workers and train.compile == "auto":
        train = train.model_copy(update={"compile": False})
    return experiment.model_copy(update={"env": env, "agent": agent, "train": train})


def _settle_transfer(
    plan: Plan, run: Run, settled: Mapping[str, Settled], probes: Mapping[str, Probe]
) -> tuple[Settled, list[str]]:
    """The target's settings under the run's arm, and why they or its layers do not fit."""
    import torch  # Only a study with transfers pays for this import.

    from rlpipe.transfer.layers import layers_to_copy

    assert run.arm and run.source
    arm, probe = plan.arms[run.arm], probes[run.experiment]
    over = {"agent": arm.agent, "warmup": settled[run.experiment].warmup.model_dump()}
    experiment = settle(deep_merge(plan.experiments[run.experiment], over), probe)
    problems = find_misfits(experiment, probe)
    if not problems:
        with torch.device("meta"):
            source = build_network(settled[run.source].agent, probes[run.source].spaces)
            target = build_network(experiment.agent, probe.spaces)
        try:
            layers_to_copy(source, target, arm)
        except RlpipeError as error:
            problems.append(str(error))
    where = f"arms.{run.arm}, from {run.source} to {run.experiment}"
    return experiment, [f"{where}: {text}" for text in problems]


def _validation_env(chosen: Json, experiment: Settled) -> EnvParams | None:
    env = env_of(chosen, "validation")
    if env.unity:  # The training player holds the port that was asked for.
        return env.model_copy(update={"unity": env.unity.model_copy(update={"worker_id": None})})
    return env if experiment.train.validation.env else None


def _specs(plan: Plan, run: Run, seed: int, experiment: Settled, spaces: Spaces) -> dict[str, Spec]:
    env, sources = experiment.env, plan.sources[run.experiment]
    imported = plan.imports.get(run.experiment)
    warmup_steps = round_up(1 if imported else experiment.warmup.steps, env.count)
    classes, copied = (
        agent_references(plan.experiments[name]["agent"]) if name else []
        for name in (run.experiment, run.source)
    )
    evaluation_env = env
    if experiment.evaluate.env:
        evaluation_env = env_of(plan.experiments[run.experiment], "evaluate")
    specs: dict[str, Spec] = {
        "evaluate": EvaluateSpec(
            env=evaluation_env,
            sources=sources["evaluate"],
            classes=classes,
            seed=seed,
            episodes=experiment.evaluate.episodes,
            epsilon=experiment.evaluate.epsilon,
            policy=experiment.evaluate.policy,
            info=experiment.evaluate.info,
        ),
    }
    shared: Json = {"env": env, "spaces": spaces, "seed": seed}
    learner: Json = {"classes": classes + copied, "agent": experiment.agent.model_dump(mode="json")}
    if imported:
        specs["train"] = ImportSpec(**shared, **learner, policy_sha256=imported.sha256)
    else:
        specs["train"] = TrainSpec(
            **shared,
            **learner,
            sources=sources["train"],
            warmup_steps=warmup_steps,
            train=experiment.train,
            validation_env=_validation_env(plan.experiments[run.experiment], experiment),
            # The arm's agent settings are in `agent` by now.
            arm=plan.arms[run.arm].model_copy(update={"agent": {}}) if run.arm else None,
        )
    if not run.arm:
        with_replay = isinstance(experiment.agent, OffPolicyParams) and not imported
        specs["warmup"] = WarmupSpec(
            **shared, sources=sources["warmup"], steps=warmup_steps, with_replay=with_replay
        )
    return specs


def _needs(experiment: Settled, probe: Probe, dataset_steps: int) -> Needs:
    train, per_step = experiment.train, 1 + 1 / probe.random_score["length_mean"]
    agent, spaces = experiment.agent, probe.spaces
    if isinstance(agent, OffPolicyParams):
        capacity = agent.replay_capacity
        held, warmup = min(capacity, train.steps * per_step), experiment.warmup.steps * per_step
        # The oldest checkpoint kept needs frames that the replay has since dropped.
        saved = min(train.steps, capacity + CHECKPOINTS_KEPT * train.checkpoint_every) * per_step
    else:  # Stacks are kept whole, and learning converts them all to floats.
        frames = stored_steps(agent) * experiment.env.count * spaces.stack
        held, warmup, saved = 8 * frames + dataset_steps, 0, CHECKPOINTS_KEPT * frames
    return Needs(
        device=train.device,
        threads=train.threads * max(1, agent.worker_processes()),
        workers=agent.worker_processes(),
        replay_bytes=replay_bytes(spaces, int(held)),
        warmup_bytes=replay_bytes(spaces, int(warmup)),
        checkpoint_bytes=replay_bytes(spaces, int(saved)),
        keeps_checkpoints=train.keep_replay,
    )


def resolve_files(plan: Plan, probes: Mapping[str, Probe], models: Models) -> dict[Path, Json]:
    """What the stage writes for the experiments in `probes`."""
    settled, problems, needs = {}, [], {}
    for name, probe in probes.items():
        experiment = settle(plan.experiments[name], probe)
        if imported := plan.imports.get(name):
            misfits, needs[name] = import_misfits(imported, probe.spaces), Needs()
        else:
            misfits = find_misfits(experiment, probe)
            needs[name] = _needs(experiment, probe, plan.dataset_steps.get(name, 0))
        problems += [f"experiments.{name}.{text}" for text in misfits]
        if not misfits:
            settled[name] = experiment
    for run in plan.runs:
        if run.source in settled and run.experiment in settled:
            settled[run.name], misfits = _settle_transfer(plan, run, settled, probes)
            problems += misfits
    if problems:
        raise ParamsError(problems)

    files: dict[Path, Json] = {models.needs: {name: x.model_dump() for name, x in needs.items()}}
    for run, seed in plan.seeded_runs():
        if run.name in settled:
            specs = _specs(plan, run, seed, settled[run.name], probes[run.experiment].spaces)
            for stage, spec in specs.items():
                values = spec.model_dump(mode="json")
                files[models.spec(stage, run.name, seed)] = plan.accepted.get(
                    value_digest(values), values
                )
    return files
