"""Mending the two files that a killed DVC can leave in a state that it then refuses.

DVC rewrites both in place, and reads them before it runs any stage. So `rlpipe_dvc_repair.pth`
calls this as a `dvc` command starts, and it must be quick when nothing is wrong.
"""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_WHOLE_ENDING = re.compile(rb"\n +(size|nfiles): \d+\r?\n\Z")


def repair_here() -> None:
    here = Path.cwd()
    if folder := next((x for x in (here, *here.parents) if (x / "dvc.yaml").is_file()), None):
        repair(folder)


def repair(workspace: Path) -> None:
    """Does nothing outside an rlpipe project, or to a file that a living DVC is using."""
    scratch = workspace / ".dvc" / "tmp"
    if not scratch.is_dir() or b"rlpipe stage" not in (workspace / "dvc.yaml").read_bytes():
        return
    claims, record = scratch / "rwlock", workspace / "dvc.lock"
    if _is_abandoned(claims):
        _under(scratch / "rwlock.lock", _drop_if_abandoned, claims)
    if record.exists() and not _WHOLE_ENDING.search(record.read_bytes()[-100:]):
        _under(scratch / "lock", _cut_torn_stage, record)


def _under(lock: Path, mend: Callable[[Path], None], path: Path) -> None:
    from dvc.lock import LockError, make_lock

    with suppress(LockError, FileNotFoundError), make_lock(str(lock)):
        mend(path)


def _drop_if_abandoned(claims: Path) -> None:
    if _is_abandoned(claims):  # Asked again, since a living DVC may have been writing it.
        claims.unlink()


def _is_abandoned(claims: Path) -> bool:
    """The file says which process is using which path."""
    try:
        table = json.loads(claims.read_bytes())
    except FileNotFoundError:
        return False
    except ValueError:
        return True
    readers = (owner for owners in table.get("read", {}).values() for owner in owners)
    owners = [*table.get("write", {}).values(), *readers]
    return bool(owners) and not any(_is_running(**owner) for owner in owners)


def _is_running(pid: int, cmd: str) -> bool:
    """DVC asks only whether the id exists, and after a restart it may be another program's."""
    import psutil

    try:
        return pid != os.getpid() and cmd.split()[-1] in " ".join(psutil.Process(pid).cmdline())
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return True


def _cut_torn_stage(record: Path) -> None:
    """Stages that `dvc.lock` lacks are restored from DVC's run cache."""
    from rlpipe.files import write_text

    text = record.read_text("utf-8", "replace")
    if _is_valid(text):
        return
    starts = [found.start() for found in re.finditer(r"^  [^ \n]", text, re.MULTILINE)]
    if "<<<<<<<" in text:  # A merge conflict is the user's to settle.
        return
    if len(starts) < 2:
        record.unlink()
    elif _is_valid(whole := text[: starts[-1]]):
        write_text(record, whole)


def _is_valid(text: str) -> bool:
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from ruamel.yaml import YAML, YAMLError
    from voluptuous import Invalid

    try:
        COMPILED_LOCKFILE_SCHEMA(YAML(typ="safe").load(text))
    except (YAMLError, Invalid):
        return False
    return True
