"""Small files: atomic writes, JSON, CSV and digests."""

import csv
import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlpipe.errors import RlpipeError


@contextmanager
def atomically(path: Path) -> Iterator[Path]:
    """A path to write to, which becomes `path` only once it is whole and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomically(path) as partial:
        partial.write_bytes(text.encode())


def to_json(value: object) -> str:
    """One spelling per value, since DVC compares these files by their bytes."""
    return json.dumps(value, indent=1, sort_keys=True) + "\n"


def write_json(path: Path, value: object) -> None:
    write_text(path, to_json(value))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_text(path, text.getvalue())


def read_csv(path: Path) -> list[dict[str, float]]:
    """A table of numbers; empty cells are left out of their row."""
    with path.open(newline="", encoding="utf-8") as file:
        return [{key: float(x) for key, x in row.items() if x} for row in csv.DictReader(file)]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def value_digest(value: object) -> str:
    return hashlib.sha256(to_json(value).encode()).hexdigest()


def require_version(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise RlpipeError(
            f"{path} has format version {found}, and this rlpipe reads up to {supported}. "
            "Upgrade rlpipe."
        )
