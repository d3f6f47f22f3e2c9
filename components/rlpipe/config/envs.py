"""What can be seen of an experiment's environments without running the user's code."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from pydantic import ValidationError

from rlpipe.code_reader import find_module
from rlpipe.config.messages import findings
from rlpipe.envs.factory import complete
from rlpipe.envs.params import EnvParams
from rlpipe.envs.unity.builds import client_python, executable
from rlpipe.errors import RlpipeError
from rlpipe.params import Json, deep_merge, dig
from rlpipe.plan import ENV_CHANGES
from rlpipe.sources import named_modules


def env_problems(experiment: Json, root: Path | None) -> list[str]:
    """As `key.path: reason`. Files are looked for only if it is to run, in the project `root`."""
    env = experiment["env"]
    if problems := _problems(env, root):
        return problems
    for path in ENV_CHANGES.values():
        if isinstance(over := dig(experiment, path), dict) and over:
            merged = deep_merge(env if isinstance(env, dict) else {}, over)
            try:
                EnvParams.model_validate(merged)
            except ValidationError as error:
                own = (x for x in findings(EnvParams, error) if x.path and x.path[0] in over)
                problems += [finding.at(*path) for finding in own]
            else:
                problems += [".".join([*path[:-1], text]) for text in _problems(merged, root)]
                problems += [".".join([*path, x]) for x in _missing_data(env, over, root)]
    return problems


def _missing_data(env: Json, over: Json, root: Path | None) -> Iterator[str]:
    """An argument that names a file in training must name one here too, or it fails late."""
    for key, name in (over.get("kwargs") or {}).items():
        usual = dig(env, ("kwargs", key))
        if root and isinstance(usual, str) and isinstance(name, str):
            if os.path.isfile(root / usual) and not os.path.exists(root / name):
                yield f"kwargs.{key}: '{name}' does not exist"


def _problems(raw: object, root: Path | None) -> list[str]:
    try:
        env = EnvParams.model_validate(raw)
    except ValidationError:
        if not (isinstance(env_id := dig(raw, ("id",)), str) and env_id) or dig(raw, ("unity",)):
            return []
        env = EnvParams(id=env_id)
    problems = []
    try:
        if ":" not in env.id or env.unity:
            complete(env)
        if root and env.unity:
            executable(env.unity.build, root)
            client_python()
    except RlpipeError as error:
        problems.append(str(error))
    if root:
        for key, module in named_modules(env):
            top = module.partition(".")[0]
            if not (top and (find_module(top, root) or find_spec(top))):
                problems.append(f"env.{key}: there is no module '{module}' here or installed")
        missing = (name for name in env.files if not (root / name).exists())
        problems += [f"env.files: '{name}' does not exist" for name in missing]
    return problems
