"""From a project's files to its plan."""

from pathlib import Path

from rlpipe.config.checks import check_params
from rlpipe.files import read_json, require_version
from rlpipe.params import Json
from rlpipe.plan import Plan
from rlpipe.stages.plan import make_plan
from rlpipe_flows.params_file import read_params
from rlpipe_flows.project import Project

ACCEPTED_VERSION = 1


def accepted_path(project: Project) -> Path:
    return project.root / "accepted.json"


def read_accepted(project: Project) -> dict[str, Json]:
    """What `rlpipe accept` has recorded, by the digest of the settings that it replaces."""
    if not (path := accepted_path(project)).exists():
        return {}
    record = read_json(path)
    require_version(path, record["version"], ACCEPTED_VERSION)
    return record["accepted"]


def plan_project(project: Project) -> Plan:
    raw, problems = read_params(project.params)
    config = check_params(raw, project.root, problems)
    accepted = {digest: entry["spec"] for digest, entry in read_accepted(project).items()}
    return make_plan(config, project.root, accepted)
