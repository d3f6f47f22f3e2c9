"""Users' own classes, which are named as `my_module:MyClass`."""

import importlib
import linecache
import pkgutil
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlpipe.errors import RlpipeError, suggestion
from rlpipe.params import REFERENCE, Json


def agent_references(agent: Json) -> list[str]:
    """The user's classes that an agent's settings name."""
    names = agent["algorithm"], agent.get("network", {}).get("encoder", "")
    return [name for name in names if ":" in name]


def users_line(error: BaseException) -> str:
    """The last line of the user's own code that `error` passed through, to end a message with."""
    libraries = (*map(sysconfig.get_path, ("stdlib", "purelib")), "<")
    for frame, number in reversed(list(traceback.walk_tb(error.__traceback__))):
        path, package = frame.f_code.co_filename, frame.f_globals.get("__package__") or ""
        if not (path.startswith(libraries) or package.startswith("rlpipe")):
            return line_text(path, number)
    return ""


def line_text(path: str, number: int) -> str:
    return f'\n  File "{path}", line {number}\n    {linecache.getline(path, number).strip()}'


def named_by_project(text: str, key: str = "") -> bool:
    """Whether the `params.yaml` in the current folder has `text` as a value, of `key` if given."""
    path = Path("params.yaml")
    written = path.read_text("utf-8", "replace") if path.is_file() else ""
    before = rf"\b{key}:\s+[\"']?" if key else r"(?<![\w.:/-])"
    whole = rf"{before}{re.escape(text)}(?![\w.:/-])"
    return bool(re.search(whole, re.sub(r"(^|\s)#.*", " ", written)))


def import_named(references: Iterable[str], project: Path | None = None) -> None:
    """Import the modules of references that the project or the caller has named."""
    for reference in references:
        if project and str(project) not in sys.path:
            sys.path.insert(0, str(project))
        module = reference.rpartition(":")[0]
        try:
            importlib.import_module(module)
        except Exception as error:
            raise RlpipeError(
                f"cannot import {module}: {type(error).__name__}: {error}{users_line(error)}"
            ) from error


def import_trusted(references: Iterable[str]) -> None:
    """For references from a policy file. Each must be imported already, or else be named by the
    `params.yaml` in the current folder.
    """
    for reference in references:
        if (module := reference.rpartition(":")[0]) and module not in sys.modules:
            if not named_by_project(reference):
                raise RlpipeError(
                    f"this policy needs the module {module}. A policy file alone never runs code: "
                    f"if you trust it, `import {module}` first."
                )
            import_named([reference], Path.cwd())


def find_class(reference: str, base: str) -> Any:
    """A subclass of `base`, from a module that is already imported."""
    module, _, name = reference.partition(":")
    if not re.fullmatch(REFERENCE, reference) or module not in sys.modules:
        raise RlpipeError(f"{reference} is not a class of an imported module")
    members = vars(sys.modules[module])
    if name not in members:
        raise RlpipeError(f"{module} has no {name}.{suggestion(name, members)}")
    found = members[name]
    if not (isinstance(found, type) and issubclass(found, pkgutil.resolve_name(base))):
        raise RlpipeError(f"{reference} is not a subclass of {base.replace(':', '.')}")
    if found.__module__.partition(".")[0] == "torch":  # Imported always, and not by choice.
        raise RlpipeError(f"{reference} is one of PyTorch's own classes; wrap it in one of yours")
    return found
