"""`rlpipe accept`: let results and checkpoints stand after a change to code or data."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from pydantic import ValidationError

from rlpipe.algorithms.registry import parse_agent
from rlpipe.files import read_json, value_digest, write_json
from rlpipe.params import Json
from rlpipe.stages.params import SPECS
from rlpipe_flows.differences import differences
from rlpipe_flows.graph import Graph, Stage, call_dvc
from rlpipe_flows.planning import ACCEPTED_VERSION, accepted_path, plan_project, read_accepted
from rlpipe_flows.project import Project
from rlpipe_flows.run_state import RunState


def _settings(kind: str, spec: Json) -> Json | None:
    """A spec without its digests, and with the defaults of settings added since it was written."""
    try:
        values = SPECS[kind].model_validate(spec).model_dump(mode="json", exclude={"sources"})
        if "agent" in values:
            values["agent"] = parse_agent(values["agent"]).model_dump(mode="json")
    except ValidationError:
        return None
    return values


def _earlier_specs(graph: Graph, stage: Stage, kind: str, run: str, seed: int) -> Iterator[Json]:
    """The settings behind existing work: the recorded result's, then the furthest checkpoint's."""
    project = graph.project
    if recorded := graph.cached_bytes(stage.deps[project.models.spec(kind, run, seed)]):
        yield json.loads(recorded)
    if kind == "train":
        states = [x for x in RunState.all(project, run, seed) if x.steps() or x.result.exists()]
        states.sort(key=lambda state: (state.result.exists(), state.steps()[-1:]), reverse=True)
        yield from (state.about()["spec"] for state in states)


def main(workspace_id: str | None) -> None:
    project = Project.find(workspace_id)
    plan_project(project)  # Our account of a mistake is clearer than DVC's.
    call_dvc(project, "repro", "resolve")
    graph, accepted, count = Graph(project), read_accepted(project), 0
    for stage in graph.stages:
        if not (job := stage.job()):
            continue
        new = read_json(project.models.spec(*job))
        if (wanted := _settings(job[0], new)) is None:  # An import, which no code decides.
            continue
        earlier = _earlier_specs(graph, stage, *job)
        old = next((spec for spec in earlier if _settings(job[0], spec) == wanted), new)
        if old != new:
            changes = list(differences(old, new))
            accepted[value_digest(new)] = {
                "stage": stage.name,
                "date": datetime.now(UTC).isoformat(timespec="seconds"),
                "changes": changes,
                "spec": old,
            }
            print(f"{stage.name}: accepted although {'; '.join(changes)}")
            count += 1
    if not count:
        print("Nothing to accept: no result or checkpoint differs only in its code or data.")
        return
    write_json(accepted_path(project), {"version": ACCEPTED_VERSION, "accepted": accepted})
    call_dvc(project, "repro", "resolve")
    print(f"Recorded in {project.shown(accepted_path(project))}; commit it with the change.")
