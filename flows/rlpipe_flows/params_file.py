"""Reading params.yaml with the parser that DVC uses, so that both see the same values."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.nodes import MappingNode, Node

from rlpipe.errors import ParamsError
from rlpipe.files import write_text

MAX_BYTES = 1_000_000


class _Constructor(SafeConstructor):
    """Leaves a date as its text, which is what an environment's `kwargs` can carry."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.allow_duplicate_keys = True  # They are reported with all the other mistakes.
    return yaml


def _duplicates(node: Node | None, path: str) -> Iterator[str]:
    if isinstance(node, MappingNode):
        lines: dict[str, int] = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if (name := str(key.value)) in lines:
                yield f"{path}{name}: given twice, on lines {lines[name]} and {line}"
            lines[name] = line
            yield from _duplicates(value, f"{path}{name}.")


def parse_value(text: str) -> Any:
    try:
        return _yaml().load(text)
    except YAMLError:
        raise ParamsError([f"--set: cannot read the value {text!r}"]) from None


def read_params(path: Path) -> tuple[Any, list[str]]:
    """The file's values, and the mistakes that did not prevent reading them."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ParamsError([f"the file has {size:,} bytes, and the limit is {MAX_BYTES:,}"])
    try:
        text = path.read_text("utf-8-sig")
        aliases = [x for x in _yaml().parse(text) if isinstance(x, AliasEvent)]
        if aliases:
            raise ParamsError(
                f"line {alias.start_mark.line + 1}: YAML aliases break `dvc exp run -S`; "
                "use `extends`"
                for alias in aliases
            )
        tree = _yaml().compose(text)
        values = None if tree is None else _yaml().constructor.construct_document(tree)
        return values, list(_duplicates(tree, ""))
    except UnicodeDecodeError:
        raise ParamsError(["the file is not UTF-8, which DVC needs; save it as UTF-8"]) from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}, column {mark.column + 1}" if mark else "not YAML"
        raise ParamsError([f"{where}: {getattr(error, 'problem', error)}"]) from None


def params_text(values: object) -> str:
    text, yaml = io.StringIO(), _yaml()
    yaml.representer.ignore_aliases = lambda _: True  # `--set` gives experiments the same list.
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(values, text)
    return text.getvalue()


def write_params(path: Path, values: object) -> None:
    write_text(path, params_text(values))
