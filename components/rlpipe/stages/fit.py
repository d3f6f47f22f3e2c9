"""Why an experiment's settings cannot work on its probed environment."""

import math

from rlpipe.algorithms.params import AgentParams, OfflineParams, OffPolicyParams, OnPolicyParams
from rlpipe.algorithms.registry import ALGORITHMS, build_network, params_class
from rlpipe.config.params import Experiment, budget_problems
from rlpipe.envs.params import Spaces
from rlpipe.plan import Imported
from rlpipe.plugins import agent_references
from rlpipe.stages.params import Probe

Settled = Experiment[AgentParams]
_ACTIONS = {
    "discrete": "discrete",
    "continuous": "bounded continuous",
    "unbounded": "unbounded",
    "other": "neither one choice nor a box of reals",
}


def round_up(steps: int, count: int) -> int:
    return math.ceil(steps / count) * count


def _scene_misfits(experiment: Settled, agents: int) -> list[str]:
    env, agent, problems = experiment.env, experiment.agent, []
    staggered = env.unity and env.unity.staggered
    if env.count < agents or (env.count > agents and not staggered):
        problems.append(f"env.count: the scene has {agents} agents; leave this out")
    if agent.worker_processes():
        problems.append("agent.synchronous: must be on, since workers cannot share one scene")
    if staggered and isinstance(agent, OnPolicyParams):
        problems.append(
            f"agent.algorithm: {agent.algorithm} needs agents that ask for decisions together, and "
            "this scene's do not. An algorithm with a replay can learn from them."
        )
    if staggered and env.stack != 1:
        problems.append("env.stack: needs agents that ask for decisions together; stack in Unity")
    return problems


def find_misfits(experiment: Settled, probe: Probe) -> list[str]:
    agent, count, spaces = experiment.agent, experiment.env.count, probe.spaces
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
    problems += _scene_misfits(experiment, probe.env.count) if probe.env.unity else []
    problems += budget_problems(round_up(warmup, count), train.steps, None)
    if isinstance(agent, OffPolicyParams):
        problems += budget_problems(warmup, None, agent.replay_capacity)
        if warmup < (least := count * agent.n_step):
            problems.append(f"warmup.steps: needs at least env.count x agent.n_step = {least:,}")
    elif isinstance(agent, OfflineParams):
        if warmup < train.steps < (least := warmup + count + agent.batch_size):
            problems.append(f"train.steps: needs {least:,} for the warm-up and one batch")
    elif warmup < train.steps < (least := warmup + count * (stored_steps(agent) + 1)):
        problems.append(f"train.steps: needs {least:,} for the warm-up and one rollout")
    if experiment.evaluate.policy == "best" and not train.validation.episodes:
        problems.append("evaluate.policy: the best is chosen by validation, which is off")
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


def stored_steps(agent: AgentParams) -> int:
    """The length of an on-policy agent's rollout."""
    return agent.rollout_steps if isinstance(agent, OnPolicyParams) else 0


def import_misfits(imported: Imported, spaces: Spaces) -> list[str]:
    problem = f"env: it has {spaces}, and the policy needs {imported.spaces}"
    return [problem] * (spaces != imported.spaces)
