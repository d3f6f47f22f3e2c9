"""Fill in defaults from the probes, refuse what does not fit, and settle each stage's settings."""

import math
from collections.abc import Mapping
from pathlib import Path

from rlpipe.algorithms.params import AgentParams, OffPolicyParams, OnPolicyParams
from rlpipe.algorithms.registry import ALGORITHMS, build_network, params_class
from rlpipe.config.params import Experiment, budget_problems, experiment_model
from rlpipe.envs.params import Spaces
from rlpipe.errors import ParamsError, RlpipeError
from rlpipe.files import value_digest
from rlpipe.layout import Models
from rlpipe.params import Json, with_defaults
from rlpipe.plan import Plan, Run, env_of
from rlpipe.plugins import agent_references, import_named
from rlpipe.replay.params import replay_bytes
from rlpipe.stages.params import EvaluateSpec, Needs, Probe, Spec, TrainSpec, WarmupSpec
from rlpipe.training.params import CHECKPOINTS_KEPT

Settled = Experiment[AgentParams]
_UPDATES_WORTH_COMPILING = 20_000  # Compiling saves about a millisecond on each.
_ACTIONS = {
    "discrete": "discrete",
    "continuous": "bounded continuous",
    "unbounded": "unbounded",
    "other": "neither one choice nor a box of reals",
}


def _round_up(steps: int, count: int) -> int:
    return math.ceil(steps / count) * count


def settle(chosen: Json, probe: Probe) -> Settled:
    """An experiment with every default filled in."""
    import_named(agent_references(chosen["agent"]))
    experiment: Settled = experiment_model(chosen["agent"]["algorithm"]).model_validate(chosen)
    atari, steps = probe.env.atari is not None, experiment.train.steps
    count = chosen["env"].get("count", 16 if atari else experiment.env.count)
    env = probe.env.model_copy(update={"count": count})
    agent = with_defaults(experiment.agent, experiment.agent.defaults(env, probe.spaces, steps))
    warmup = min(10_000 if probe.spaces.image else 1000, steps // 4)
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


def _misfits(experiment: Settled, spaces: Spaces) -> list[str]:
    agent, count = experiment.agent, experiment.env.count
    if spaces.action_kind not in agent.action_kinds:
        fitting = [x for x in ALGORITHMS if spaces.action_kind in params_class(x).action_kinds]
        wanted = " or ".join(_ACTIONS[kind] for kind in agent.action_kinds)
        advice = f"Algorithms that fit: {', '.join(fitting) or 'none'}."
        if spaces.action_kind == "unbounded":
            bounded = [x for x in ALGORITHMS if "continuous" in params_class(x).action_kinds]
            advice += f" With finite bounds, set by a wrapper: {', '.join(bounded)}."
        return [
            f"agent.algorithm: {agent.algorithm} needs {wanted} actions, and those of "
            f"{experiment.env.id} are {_ACTIONS[spaces.action_kind]}. {advice}"
        ]
    warmup, train = experiment.warmup.steps, experiment.train
    problems = [f"agent.{text}" for text in agent.misfits(experiment.env, spaces)]
    problems += budget_problems(_round_up(warmup, count), train.steps, None)
    if isinstance(agent, OffPolicyParams):
        problems += budget_problems(warmup, None, agent.replay_capacity)
        if warmup < (least := count * agent.n_step):
            problems.append(f"warmup.steps: needs at least env.count x agent.n_step = {least:,}")
    elif warmup < train.steps < (least := warmup + count * (_stored_steps(agent) + 1)):
        problems.append(f"train.steps: needs {least:,} for the warm-up and one rollout")
    if agent.worker_processes():
        if train.device != "cpu":
            problems.append("train.device: workers share the CPU's memory; set agent.synchronous")
        if train.compile:
            problems.append("train.compile: workers are never compiled; set agent.synchronous")
    if not problems and agent_references(agent.model_dump()):
        try:
            build_network(agent, spaces)
        except Exception as error:
            problems.append(f"agent: cannot build the network: {type(error).__name__}: {error}")
    return problems


def _stored_steps(agent: AgentParams) -> int:
    """The length of an on-policy agent's rollout."""
    return agent.rollout_steps if isinstance(agent, OnPolicyParams) else 0


def _transfer_misfits(
    plan: Plan, settled: Mapping[str, Settled], probes: Mapping[str, Probe]
) -> list[str]:
    problems = []
    for run in plan.runs:
        if run.arm and run.source and run.source in settled and run.experiment in settled:
            import torch  # Only a study with transfers pays for this import.

            from rlpipe.transfer.layers import layers_to_copy

            with torch.device("meta"):
                source, target = (
                    build_network(settled[name].agent, probes[name].spaces)
                    for name in (run.source, run.experiment)
                )
            try:
                layers_to_copy(source, target, plan.arms[run.arm])
            except RlpipeError as error:
                problems.append(f"arms.{run.arm}, from {run.source} to {run.experiment}: {error}")
    return problems


def _specs(plan: Plan, run: Run, seed: int, experiment: Settled, spaces: Spaces) -> dict[str, Spec]:
    env, sources = experiment.env, plan.sources[run.experiment]
    warmup_steps = _round_up(experiment.warmup.steps, env.count)
    classes, copied = (
        agent_references(plan.experiments[name]["agent"]) if name else []
        for name in (run.experiment, run.source)
    )
    evaluation_env = env
    if experiment.evaluate.env:
        evaluation_env = env_of(plan.experiments[run.experiment], "evaluate")
    specs: dict[str, Spec] = {
        "train": TrainSpec(
            env=env,
            sources=sources["train"],
            classes=classes + copied,
            spaces=spaces,
            seed=seed,
            warmup_steps=warmup_steps,
            agent=experiment.agent.model_dump(mode="json"),
            train=experiment.train,
            arm=plan.arms[run.arm] if run.arm else None,
        ),
        "evaluate": EvaluateSpec(
            env=evaluation_env,
            sources=sources["evaluate"],
            classes=classes,
            seed=seed,
            episodes=experiment.evaluate.episodes,
            epsilon=experiment.evaluate.epsilon,
        ),
    }
    if not run.arm:
        specs["warmup"] = WarmupSpec(
            env=env,
            sources=sources["warmup"],
            spaces=spaces,
            seed=seed,
            steps=warmup_steps,
            with_replay=isinstance(experiment.agent, OffPolicyParams),
        )
    return specs


def _needs(experiment: Settled, probe: Probe) -> Needs:
    train, per_step = experiment.train, 1 + 1 / probe.random_score["length_mean"]
    agent, spaces = experiment.agent, probe.spaces
    if isinstance(agent, OffPolicyParams):
        capacity = agent.replay_capacity
        held, warmup = min(capacity, train.steps * per_step), experiment.warmup.steps * per_step
        # The oldest checkpoint kept needs frames that the replay has since dropped.
        saved = min(train.steps, capacity + CHECKPOINTS_KEPT * train.checkpoint_every) * per_step
    else:  # Stacks are kept whole, and learning converts them all to floats.
        frames = _stored_steps(agent) * experiment.env.count * spaces.stack
        held, warmup, saved = 8 * frames, 0, CHECKPOINTS_KEPT * frames
    return Needs(
        threads=train.threads * max(1, agent.worker_processes()),
        workers=agent.worker_processes(),
        replay_bytes=replay_bytes(spaces, int(held)),
        warmup_bytes=replay_bytes(spaces, int(warmup)),
        checkpoint_bytes=replay_bytes(spaces, int(saved)),
        keeps_checkpoints=train.keep_replay,
    )


def resolve_files(plan: Plan, probes: Mapping[str, Probe], models: Models) -> dict[Path, Json]:
    """What the stage writes for the experiments in `probes`."""
    settled, problems = {}, []
    for name, probe in probes.items():
        experiment = settle(plan.experiments[name], probe)
        if misfits := _misfits(experiment, probe.spaces):
            problems += [f"experiments.{name}.{text}" for text in misfits]
        else:
            settled[name] = experiment
    if problems := problems + _transfer_misfits(plan, settled, probes):
        raise ParamsError(problems)

    needs = {name: _needs(x, probes[name]).model_dump() for name, x in settled.items()}
    files: dict[Path, Json] = {models.needs: needs}
    for run, seed in plan.seeded_runs():
        if run.experiment in settled:
            specs = _specs(plan, run, seed, settled[run.experiment], probes[run.experiment].spaces)
            for stage, spec in specs.items():
                values = spec.model_dump(mode="json")
                files[models.spec(stage, run.name, seed)] = plan.accepted.get(
                    value_digest(values), values
                )
    return files
