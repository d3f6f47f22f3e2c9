"""Reading Python modules as syntax, without running them."""

import ast
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from rlpipe.errors import RlpipeError

_ENTRY_POINT = re.compile(r"([A-Za-z_][\w.]*):[A-Za-z_][\w./-]*")


def find_module(name: str, root: Path) -> Path | None:
    """The source file, or the folder of a namespace package, for `name` under `root`."""
    path = root.joinpath(*name.split("."))
    for candidate in (path / "__init__.py", path.with_name(f"{path.name}.py")):
        if candidate.is_file():
            return candidate
    return path if path.is_dir() else None


def _has_no_effect(node: ast.AST) -> bool:
    """A docstring, or a block that only type checkers or the module as a script run."""
    match node:
        case ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING"), orelse=[]):
            return True
        case ast.If(ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")])):
            return not node.orelse
    return False


def _module_in_string(node: ast.AST) -> str | None:
    """The module of an entry point such as "pkg.env:Env", or of an `import_module` call."""
    match node:
        case ast.Constant(str(text)) if found := _ENTRY_POINT.fullmatch(text):
            return found[1]
        case ast.Call(function, [ast.Constant(str(text)), *_]):
            return text if ast.unparse(function).endswith("import_module") else None
    return None


def _path_in(node: ast.AST) -> list[str]:
    """The trailing literal parts of `x / "a" / "b"`, of `join(x, "a", "b")`, or of "a/b"."""
    match node:
        case ast.Constant(str(text)) if 0 < len(text) < 256 and text.isprintable():
            return [text]
        case ast.BinOp(left, ast.Div(), right) if last := _path_in(right):
            return _path_in(left) + last
        case ast.Call(args=arguments):
            return [part for x in arguments if isinstance(x, ast.Constant) for part in _path_in(x)]
    return []


class _Module(NamedTuple):
    digest: str
    """Empty for a namespace package."""
    imports: set[str]
    file: Path = Path()
    paths: frozenset[str] = frozenset()
    """Every text in it that could name a file."""


class CodeReader:
    """Digests modules as syntax, so that comments, docstrings and layout change nothing."""

    def __init__(self, roots: Iterable[Path], ours: bool) -> None:
        """Reads either rlpipe's modules or the user's, never both."""
        self._roots, self._ours = list(roots), ours
        self._modules: dict[str, _Module | None] = {}

    def closure(self, modules: Iterable[str]) -> dict[str, str]:
        """The digest of each of `modules` under the roots, and of all they import from there."""
        digests, waiting = {}, list(modules)
        while waiting:
            name = waiting.pop()
            if name not in self._modules:
                self._modules[name] = self._parse(name)
            if name not in digests and (module := self._modules[name]):
                digests[name] = module.digest
                waiting += module.imports
        return {name: digest for name, digest in digests.items() if digest}

    def imports(self, modules: Iterable[str]) -> set[str]:
        """Whatever the modules of a `closure` import, wherever it lives."""
        return {name for module in self._of(modules) for name in module.imports}

    def named_files(self, modules: Iterable[str], project: Path) -> Iterator[Path]:
        """The project's files that the modules of a `closure` name, from its root or their own."""
        for module in self._of(modules):
            for base, text in product({project, *module.file.parents[:2]}, module.paths):
                path = Path(os.path.normpath(base / text))
                if path.is_relative_to(project) and os.path.isfile(path):
                    yield path

    def files_read(self) -> dict[Path, Path]:
        """The file of each module in any `closure` so far, with the root that it is under."""
        return {
            x.file: x.file.parents[name.count(".") + (x.file.name == "__init__.py")]
            for name, x in self._modules.items()
            if x and x.digest
        }

    def _of(self, modules: Iterable[str]) -> Iterator[_Module]:
        return filter(None, map(self._modules.get, modules))

    def _parse(self, name: str) -> _Module | None:
        parts = name.split(".")
        if (parts[0] == "rlpipe") != self._ours or not all(map(str.isidentifier, parts)):
            return None
        found = [path for root in self._roots if (path := find_module(name, root))]
        if not (path := next((path for path in found if path.is_file()), None)):
            return _Module("", {name.rpartition(".")[0]}) if found else None
        if name == "rlpipe":  # It holds the version number and shortcuts, which change no result.
            return None
        package = parts if path.name == "__init__.py" else parts[:-1]
        try:
            return _read(path.read_bytes(), name, tuple(package), path, self._ours)
        except SyntaxError as error:
            raise RlpipeError(f"{path}, line {error.lineno}: {error.msg}") from None


@lru_cache(4096)
def _read(source: bytes, name: str, package: tuple[str, ...], file: Path, ours: bool) -> _Module:
    tree, imported, paths = ast.parse(source), {name.rpartition(".")[0]}, set()
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _has_no_effect(statement)]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parents = package[: len(package) - node.level + 1] if node.level else ()
            base = ".".join([*parents, *filter(None, [node.module])])
            imported |= {base, *(f"{base}.{alias.name}" for alias in node.names)}
        elif not ours:
            imported.update(filter(None, [_module_in_string(node)]))
            paths.add("/".join(_path_in(node)))
    digest = hashlib.sha256(ast.unparse(tree).encode()).hexdigest()
    return _Module(digest, imported, file, frozenset(paths - {""}))
