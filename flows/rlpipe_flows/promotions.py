"""Who has been champion: a history per model in git, and each policy's files in DVC."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe.files import read_json, require_version, write_json
from rlpipe.params import Json
from rlpipe_flows.project import Project
from rlpipe_flows.results import Result

ALIAS = "champion"
_VERSION = 1
_KEYS = ("policy_sha256", "reason", "date")


def promotions_folder(project: Project) -> Path:
    return project.root / "promotions"


def history_files(project: Project) -> list[Path]:
    return sorted(promotions_folder(project).glob("*.json"))


def promotion(policy_sha256: str, reason: str, dated: bool = True) -> Json:
    """An undated one gives way to any other."""
    date = datetime.now(UTC).isoformat(timespec="milliseconds") if dated else None
    return {"policy_sha256": policy_sha256, "reason": reason, "date": date}


def history(project: Project, name: str) -> list[Json]:
    """Oldest first; the last is the champion."""
    if not (path := promotions_folder(project) / f"{name}.json").exists():
        return []
    try:
        record = read_json(path)
        require_version(path, record["version"], _VERSION)
        return [{key: x[key] for key in _KEYS} for x in record["promotions"]]
    except (ValueError, KeyError, TypeError) as error:
        raise RlpipeError(f"cannot read {project.shown(path)}: {error!r}") from None


def _archive(project: Project, name: str, entry: Json) -> Path:
    return promotions_folder(project) / f"{name}-{entry['policy_sha256'][:12]}"


def _dvc(project: Project, command: str, path: Path) -> None:
    from rlpipe_flows.graph import call_dvc

    call_dvc(Project(project.root, project.root, project.state), command, str(path))


def record_promotion(project: Project, name: str, entry: Json, result: Result) -> None:
    folder = _archive(project, name, entry)
    if not folder.with_suffix(".dvc").exists():
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copyfile(result.policy, result.copy_tables(folder).policy)
        _dvc(project, "add", folder)
    record = {"version": _VERSION, "promotions": [*history(project, name), entry]}
    write_json(promotions_folder(project) / f"{name}.json", record)


def promoted_result(project: Project, name: str, entry: Json) -> Result:
    folder = _archive(project, name, entry)
    try:
        if not Result.inside(folder).is_whole():
            _dvc(project, "checkout", folder.with_suffix(".dvc"))
    except RlpipeError:
        raise RlpipeError(f"{project.shown(folder)} is missing; `dvc pull` fetches it") from None
    return Result.inside(folder)
