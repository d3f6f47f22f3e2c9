"""`rlpipe promote`."""

import os
import sys
import tempfile
import warnings
from contextlib import closing
from pathlib import Path

import torch
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from rlpipe.config.checks import check_params
from rlpipe.envs.factory import complete, useful_processes
from rlpipe.envs.params import EnvParams
from rlpipe.envs.seeds import Purpose, derive_seed
from rlpipe.errors import RlpipeError
from rlpipe.evaluation.arena import TYPICAL_LENGTH, open_arena
from rlpipe.evaluation.params import EvaluateParams
from rlpipe.evaluation.statistics import paired_difference
from rlpipe.plan import env_of
from rlpipe.policy import Policy, load_policy
from rlpipe_flows.console import ConsoleMonitor
from rlpipe_flows.params_file import read_params
from rlpipe_flows.project import Project
from rlpipe_flows.promotions import ALIAS, promotion
from rlpipe_flows.results import Result
from rlpipe_flows.tracking.champions import Champions
from rlpipe_flows.tracking.loading import fetch_result, find_version
from rlpipe_flows.tracking.store import Store, uri_of
from rlpipe_flows.workspaces import requested_params

_LEAST_EPISODES = 30
_FIRST_EPISODE = 1 << 24  # Past those of `evaluate`, on which the candidate may have been chosen.


def _candidate(
    store: Store, source: str, seed: int | None, workspace_id: str | None
) -> ModelVersion:
    if source.startswith("models:"):
        return find_version(source)[1]
    models = Project.find(workspace_id).models
    seeds = models.evaluated_seeds(source) if seed is None else [seed]
    if len(seeds) > 1:
        raise RlpipeError(f"{source} has the seeds {seeds}; choose one with --seed")
    for result in (Result.of(models, source, x) for x in seeds):
        if result.is_whole() and (version := store.version(source, result.basis["policy_sha256"])):
            return version
    raise RlpipeError(f"{source} is not a registered run, or lacks that seed; run the pipeline")


def _todays_test(project: Project, name: str) -> tuple[EnvParams, EvaluateParams]:
    target = name.split("-")[1] if name.count("-") == 2 else name
    raw = requested_params(project, [target], [], []) or read_params(project.params)[0]
    experiment = check_params(raw, project.root).experiments[target]
    return complete(env_of(experiment.chosen(), "evaluate")), experiment.evaluate


def _returns(
    policy: Policy, label: str, env: EnvParams, epsilon: float, seeds: list[int]
) -> list[float]:
    """On `env`, with frames of the size and number that the policy takes."""
    atari, theirs = env.atari, policy.env.atari
    atari = atari.model_copy(update={"size": theirs.size}) if atari and theirs else atari
    env = env.model_copy(update={"stack": policy.env.stack, "atari": atari})
    monitor, processes = ConsoleMonitor(label), useful_processes(env, len(seeds) * TYPICAL_LENGTH)
    with closing(monitor.display), closing(open_arena(env, len(seeds), processes)) as arena:
        arena.require_spaces(seeds[0], policy.spaces, f"{label}: today's environment")
        played = arena.play(
            policy, seeds, epsilon, lambda done: monitor.progress(done, len(seeds), "episodes")
        )
    returns = [episode.total_reward for episode in played]
    print(f"{label}: mean return {sum(returns) / len(returns):,.2f} over {len(returns):,} episodes")
    return returns


def _contest(
    store: Store, candidate: ModelVersion, champion: ModelVersion, episodes: int | None
) -> tuple[bool, str]:
    """Whether the candidate won, and why."""
    env, settings = _todays_test(store.project, candidate.name)
    count = episodes or max(settings.episodes, _LEAST_EPISODES)
    seeds = [derive_seed(0, Purpose.EVALUATE, _FIRST_EPISODE + index) for index in range(count)]
    sides = []
    for role, version in (("candidate", candidate), (ALIAS, champion)):
        with tempfile.TemporaryDirectory() as folder:
            policy = load_policy(fetch_result(store.client, version, Path(folder)).policy)
        sides.append(_returns(policy, f"{uri_of(version)} ({role})", env, settings.epsilon, seeds))
    lead, interval = paired_difference(*sides)
    assert interval
    low, high = interval
    verdict = "better" if low > 0 else "worse" if high < 0 else "not better beyond noise"
    figures = f"{lead:+,.4g} per episode (95% interval {low:+,.4g} to {high:+,.4g})"
    return low > 0, f"the candidate is {verdict}: {figures} over {len(sides[0]):,} on {env.id}"


def main(source: str, seed: int | None, episodes: int | None, workspace_id: str | None) -> None:
    project = Project.find()
    os.chdir(project.root)
    sys.path.insert(0, str(project.root))
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", module="gymnasium")
    try:
        _promote(store := Store(project), _candidate(store, source, seed, workspace_id), episodes)
    except MlflowException as error:
        raise RlpipeError(f"MLflow failed: {error.message}") from error


def _promote(store: Store, candidate: ModelVersion, episodes: int | None) -> None:
    champions, name = Champions(store, recording=True), candidate.name
    champions.settle(name)
    if champions.warnings:
        raise RlpipeError(champions.warnings[0])
    champion = find_version(f"models:/{name}@{ALIAS}")[1]
    if champion.version == candidate.version:
        print(f"{uri_of(candidate)} is already the champion.")
        return
    won, reason = _contest(store, candidate, champion, episodes)
    if not won:
        print(f"{uri_of(champion)} stays the champion, since {reason}.")
        return
    with champions.lock:
        if store.client.get_model_version_by_alias(name, ALIAS).version != champion.version:
            raise RlpipeError("the champion changed during the evaluation; run this again")
        champions.crown(name, promotion(candidate.tags["policy_sha256"], reason), record=True)
    print(f"{uri_of(candidate)} is now the champion, since {reason}.")
    print("Commit promotions/, and `dvc push` if you have a remote.")
