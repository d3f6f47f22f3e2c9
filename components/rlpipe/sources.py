"""Digests of the code and data that a stage reads, found without running any of it."""

import ast
import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

from rlpipe.algorithms.registry import ALGORITHMS
from rlpipe.demonstrations.params import dataset_folder
from rlpipe.envs.params import EnvParams
from rlpipe.errors import RlpipeError
from rlpipe.files import file_digest, value_digest
from rlpipe.params import Json
from rlpipe.plan import env_of
from rlpipe.plugins import agent_references

_PACKAGE_ROOT = Path(__file__).parents[1]
_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w./-]*")


def find_module(name: str, root: Path) -> Path | None:
    """The source file, or the folder of a namespace package, for `name` under `root`."""
    path = root.joinpath(*name.split("."))
    for candidate in (path / "__init__.py", path.with_name(f"{path.name}.py")):
        if candidate.is_file():
            return candidate
    return path if path.is_dir() else None


def _has_no_effect(node: ast.AST) -> bool:
    """A docstring, or a block that only type checkers read."""
    match node:
        case ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING"), orelse=[]):
            return True
    return False


def _module_in_string(node: ast.AST) -> str | None:
    """The module of an entry point such as "pkg.env:Env", or of an `import_module` call."""
    match node:
        case ast.Constant(str(text)) if found := _ENTRY_POINT.fullmatch(text):
            return found[1]
        case ast.Call(function, [ast.Constant(str(text)), *_]):
            return text if ast.unparse(function).endswith("import_module") else None
    return None


class CodeReader:
    """Digests modules as syntax, so that comments, docstrings and layout change nothing."""

    def __init__(self, roots: Iterable[Path], ours: bool) -> None:
        """Reads either rlpipe's modules or the user's, never both."""
        self._roots, self._ours = list(roots), ours
        self._read: dict[str, tuple[str, set[str]] | None] = {}

    def closure(self, modules: Iterable[str]) -> dict[str, str]:
        """The digest of each of `modules` under the roots, and of all they import from there."""
        digests, waiting = {}, list(modules)
        while waiting:
            name = waiting.pop()
            if name not in self._read:
                self._read[name] = self._parse(name)
            if name not in digests and (module := self._read[name]):
                digests[name] = module[0]
                waiting += module[1]
        return {name: digest for name, digest in digests.items() if digest}

    def imports(self, modules: Iterable[str]) -> set[str]:
        """Whatever the modules of a `closure` import, wherever it lives."""
        return {name for module in modules for name in (self._read[module] or ("", ()))[1]}

    def _parse(self, name: str) -> tuple[str, set[str]] | None:
        parts = name.split(".")
        if (parts[0] == "rlpipe") != self._ours or not all(map(str.isidentifier, parts)):
            return None
        found = [path for root in self._roots if (path := find_module(name, root))]
        if not (path := next((path for path in found if path.is_file()), None)):
            return ("", {name.rpartition(".")[0]}) if found else None
        if name == "rlpipe":  # It holds the version number and shortcuts, which change no result.
            return None
        try:
            tree = ast.parse(path.read_bytes())
        except SyntaxError as error:
            raise RlpipeError(f"{path}, line {error.lineno}: {error.msg}") from None
        package = parts if path.name == "__init__.py" else parts[:-1]
        imported = {name.rpartition(".")[0]}
        for node in ast.walk(tree):
            if isinstance(body := getattr(node, "body", None), list):
                body[:] = [statement for statement in body if not _has_no_effect(statement)]
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imported |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                parents = package[: len(package) - node.level + 1] if node.level else []
                base = ".".join([*parents, *filter(None, [node.module])])
                imported |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
            elif not self._ours and (module := _module_in_string(node)):
                imported.add(module)
        return hashlib.sha256(ast.unparse(tree).encode()).hexdigest(), imported


class Sources:
    def __init__(self, project: Path) -> None:
        self.project = project
        self._data: dict[Path, str] = {}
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
        return digests | self.of_env(env_of(experiment, stage))

    def of_env(self, env: EnvParams) -> dict[str, str]:
        """Digests of the user's modules, and of the files that `files` or `kwargs` name."""
        digests = _labelled(self._theirs.closure(module for _, module in named_modules(env)))
        arguments = strings_in([env.kwargs, *(wrapper.kwargs for wrapper in env.wrappers)])
        named = [text for text in arguments if os.path.isfile(self.project / text)]
        paths = {f"file {name}": self.project / name for name in (*env.files, *named)}
        return digests | {label: self._digest_once(path) for label, path in paths.items()}

    def _digest_once(self, path: Path) -> str:
        if path not in self._data:
            self._data[path] = _data_digest(path)[:16]
        return self._data[path]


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


def _data_digest(path: Path) -> str:
    if not path.is_dir():
        return file_digest(path)
    files = (x for x in path.rglob("*") if x.is_file() and "__pycache__" not in x.parts)
    return value_digest({x.relative_to(path).as_posix(): file_digest(x) for x in files})
