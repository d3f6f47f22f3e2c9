"""Nested state in one safetensors file. Reading one runs no code from it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from rlpipe.errors import RlpipeError
from rlpipe.files import atomically, require_version

_HEADER = "rlpipe"  # One metadata key, since safetensors orders several at random.


class DamagedFile(RlpipeError):
    """A stored file is missing, cut short or not what it should be."""


def write_state(path: Path, kind: str, version: int, state: dict[str, Any]) -> None:
    """Atomically store JSON values, tensors and arrays. A tensor is named by its key path."""
    import torch  # Planning reads headers, and must start at once.
    from safetensors.torch import save_file

    tensors: dict[str, torch.Tensor] = {}

    def encode(value: Any, name: str) -> Any:
        if isinstance(value, torch.Tensor | np.ndarray):
            tensors[name] = torch.as_tensor(value).detach().cpu().contiguous()
            return {"array" if isinstance(value, np.ndarray) else "tensor": name}
        if isinstance(value, dict):
            prefix = name and f"{name}/"
            return {"dict": [[key, encode(x, f"{prefix}{key}")] for key, x in value.items()]}
        if isinstance(value, list | tuple):
            return [encode(x, f"{name}/{index}") for index, x in enumerate(value)]
        return value

    header = {"format": kind, "version": version, "state": encode(state, "")}
    with atomically(path) as partial:
        try:
            save_file(tensors, partial, {_HEADER: json.dumps(header)})
        except SafetensorError as error:
            raise RlpipeError(f"cannot write {path}: {error}") from error


def read_state(
    path: Path, kind: str, version: int, mapped: bool = False, only: str | None = None
) -> dict[str, Any]:
    """With `mapped`, tensors still refer to the file, which saves copying short-lived ones.

    `only` reads just that key, which holds no tensor.
    """
    try:
        with safe_open(path, "numpy" if only else "pt") as file:

            def decode(value: Any) -> Any:
                match value:
                    case {"tensor": name}:
                        return file.get_tensor(name) if mapped else file.get_tensor(name).clone()
                    case {"array": name}:
                        return file.get_tensor(name).numpy().copy()
                    case {"dict": items}:
                        return {key: decode(x) for key, x in items}
                    case list():
                        return [decode(x) for x in value]
                return value

            header = json.loads((file.metadata() or {}).get(_HEADER, "{}"))
            if header.get("format") != kind:
                raise DamagedFile(f"{path} is not an rlpipe {kind} file")
            require_version(path, header["version"], version)
            items = header["state"]["dict"]
            return {key: decode(x) for key, x in items if only in (None, key)}
    except (SafetensorError, FileNotFoundError, json.JSONDecodeError) as error:
        raise DamagedFile(f"cannot read the {kind} file {path}: {error}") from error
