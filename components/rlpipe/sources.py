"""Digests of the code and data that a stage reads, found without running any of it."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.code_reader import CodeReader
from rlpipe.demonstrations.params import dataset_folder
from rlpipe.envs.params import EnvParams
from rlpipe.envs.unity.builds import build_files, executable
from rlpipe.files import file_digest, value_digest
from rlpipe.params import Json
from rlpipe.plan import env_of
from rlpipe.plugins import agent_references

_PACKAGE_ROOT = Path(__file__).parents[1]


class Sources:
    def __init__(self, project: Path) -> None:
        self.project = project
        self._data: dict[tuple[Path, tuple[Path, ...]], str] = {}
        self._ours = CodeReader([_PACKAGE_ROOT], ours=True)
        # Editable installs and PYTHONPATH hold code that the user edits; site-packages does not.
        fixed = [sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib")]
        editable = [
            Path(entry)
            for entry in sys.path
            if entry and not entry.startswith(tuple(fixed)) and "-packages" not in entry
        ]
        self._theirs = CodeReader([project, *editable], ours=False)

    def own_code(self, *modules: str, with_settings: bool = False) -> str:
        """One digest of what `modules` run from rlpipe.

        Parameter models and the registry are left out unless `with_settings`: the values that
        they decide are in each stage's resolved settings.
        """
        digests = self._ours.closure(modules)
        skipped = () if with_settings else (".params", ".registry")
        return value_digest({x: d for x, d in digests.items() if not x.endswith(skipped)})[:16]

    def of_stage(self, stage: str, experiment: Json) -> dict[str, str]:
        """Digests of all the code and data that one stage of an experiment reads."""
        ours, theirs = [f"rlpipe.stages.{stage}"], {}
        if stage in ("train", "evaluate"):
            if entry := ALGORITHMS.get(experiment["agent"]["algorithm"]):
                parts = [entry.network, entry.module] if stage == "train" else [entry.network]
                ours += [part.partition(":")[0] for part in parts]
            named = (x.partition(":")[0] for x in agent_references(experiment["agent"]))
            theirs = self._theirs.closure(named)
            ours += self._theirs.imports(theirs)
        digests = {"rlpipe": self.own_code(*ours)} | _labelled(theirs)
        if stage == "train" and (dataset := experiment["agent"].get("dataset")):
            folder = dataset_folder(dataset, self.project)
            digests[f"dataset {dataset}"] = self._digest_once(folder)
        return digests | self.of_envs(stage, experiment)

    def of_envs(self, stage: str, experiment: Json) -> dict[str, str]:
        """Digests of the modules, files and builds behind the environments of a stage."""
        digests: dict[str, str] = {}
        for purpose in (stage, "validation") if stage == "train" else (stage,):
            digests |= self._of_env(env_of(experiment, purpose))
        return digests

    def users_modules(self) -> dict[Path, Path]:
        """The files of those digested so far, each with the folder that it is imported from."""
        return self._theirs.files_read()

    def users_data(self) -> list[Path]:
        """The files and folders digested so far."""
        return [x for place in self._data for x in (place[0], *_contents(*place)) if x.exists()]

    def _of_env(self, env: EnvParams) -> dict[str, str]:
        project = self.project
        modules = self._theirs.closure(module for _, module in named_modules(env))
        arguments = strings_in([env.kwargs, *(wrapper.kwargs for wrapper in env.wrappers)])
        names = [*env.files, *(text for text in arguments if os.path.isfile(project / text))]
        names += [
            x.relative_to(project).as_posix() for x in self._theirs.named_files(modules, project)
        ]
        untracked = tuple(project / name for name in env.untracked)
        digests = _labelled(modules) | {
            f"file {name}": self._digest_once(project / name, untracked)
            for name in names
            if not is_within(project / name, untracked)
        }
        if env.unity:
            player = executable(env.unity.build, project)
            files = (x for x in build_files(player) if not is_within(x, untracked))
            contents = {os.path.relpath(x, player.parent): self._digest_once(x) for x in files}
            digests[f"build {env.unity.build}"] = value_digest(contents)[:16]
        return digests

    def _digest_once(self, path: Path, untracked: tuple[Path, ...] = ()) -> str:
        if (path, untracked) not in self._data:
            self._data[path, untracked] = _data_digest(path, untracked)[:16]
        return self._data[path, untracked]


def is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, places))


def _labelled(modules: dict[str, str]) -> dict[str, str]:
    return {f"module {name}": digest[:16] for name, digest in modules.items()}


def named_modules(env: EnvParams) -> Iterator[tuple[str, str]]:
    """(setting, module) for each module that `env` imports."""
    for key, name in (("id", env.id), *(("wrappers", x.name) for x in env.wrappers)):
        if ":" in name:
            yield key, name.rpartition(":")[0]


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def _contents(folder: Path, untracked: tuple[Path, ...]) -> Iterator[Path]:
    files = (x for x in folder.rglob("*") if x.is_file() and "__pycache__" not in x.parts)
    return (x for x in files if not is_within(x, untracked))


def _data_digest(path: Path, untracked: tuple[Path, ...]) -> str:
    if not path.is_dir():
        return file_digest(path) if path.exists() else "missing"
    files = _contents(path, untracked)
    return value_digest({x.relative_to(path).as_posix(): file_digest(x) for x in files})
