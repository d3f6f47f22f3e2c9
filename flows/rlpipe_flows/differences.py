"""Why earlier work does not match today's settings."""

import json
from collections.abc import Iterator
from typing import Any


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """How two resolved settings differ, in words."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            yield from differences(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new and path.startswith("sources."):
        yield f"{path.removeprefix('sources.')} changed"
    elif old != new:
        yield f"{path}: {json.dumps(old)} -> {json.dumps(new)}"
