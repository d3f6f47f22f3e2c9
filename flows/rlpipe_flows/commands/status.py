"""`rlpipe status`: plans and resolves in memory, since `dvc status` cannot see past `plan`."""

import json
from collections.abc import Iterator
from pathlib import Path

from rlpipe.files import to_json
from rlpipe.params import Json
from rlpipe.stages.params import Probe
from rlpipe.stages.plan import plan_files
from rlpipe.stages.resolve import resolve_files
from rlpipe_flows.console import table_text
from rlpipe_flows.differences import differences
from rlpipe_flows.graph import Graph, Stage
from rlpipe_flows.locks import is_held
from rlpipe_flows.planning import plan_project
from rlpipe_flows.project import Project
from rlpipe_flows.run_state import RunState, dvc_hash
from rlpipe_flows.training import inputs_digest

_MOST_REASONS = 4


class _Forecast:
    def __init__(self, project: Project) -> None:
        self.project, self.plan = project, plan_project(project)
        self.graph = Graph(project)
        self.settings: dict[Path, Json] = {}
        self.hashes: dict[Path, str | None] = {}  # What each file will hold, where that is known.
        self.writers: dict[Path, str] = {}
        self._expect(plan_files(self.plan, project.models))

    def _expect(self, files: dict[Path, Json]) -> None:
        self.settings |= files
        for path, value in files.items():
            self.hashes[path] = dvc_hash(to_json(value).encode())

    def _resolve(self) -> None:
        models, probes = self.project.models, {}
        for name in self.plan.experiments:
            if text := self.graph.cached_bytes(self.hashes.get(models.probe(name))):
                probes[name] = Probe.model_validate_json(text)
        self._expect(resolve_files(self.plan, probes, models))

    def rows(self) -> Iterator[list[str]]:
        for stage in self.graph.stages:
            if stage.name == "resolve":
                self._resolve()
            elif not stage.always_runs:
                self.writers |= dict.fromkeys(stage.outs, stage.name)
                yield [stage.name, *self._verdict(stage)]

    def _verdict(self, stage: Stage) -> tuple[str, str]:
        deps = {path: self.hashes.get(path) for path in stage.deps}
        known = all(deps.values())
        if known and deps == stage.deps and all(path.exists() for path in stage.outs):
            self.hashes |= stage.outs
            return "current", ""
        if known and (cached := self.graph.cached_outputs(stage, deps)):
            self.hashes |= cached
            return "restore", "from DVC's cache"
        reasons = list(self._reasons(stage, deps))
        if not reasons and not known:
            waits = {self.writers.get(path, "its probe") for path in deps if not deps[path]}
            return "may run", f"if the output of {' or '.join(sorted(waits))} changes"
        why = "; ".join(reasons[:_MOST_REASONS] + ["..."] * (len(reasons) > _MOST_REASONS))
        if known and (resume := self._resume(stage)):
            return resume[0], f"{resume[1]}; {why}"
        return "run", why or "its outputs are missing"

    def _reasons(self, stage: Stage, deps: dict[Path, str | None]) -> Iterator[str]:
        if not any(stage.outs.values()):
            yield "not built yet"
            return
        for path, md5 in deps.items():
            if md5 and md5 != stage.deps[path]:
                old = self.graph.cached_bytes(stage.deps[path]) if path in self.settings else None
                if old:
                    yield from differences(json.loads(old), self.settings[path])
                else:
                    yield f"{path.relative_to(self.project.workspace)} changed"

    def _resume(self, stage: Stage) -> tuple[str, str] | None:
        job, models = stage.job(), self.project.models
        if not (
            job
            and job[0] == "train"
            and job[1] not in self.plan.imports
            and all(x.exists() for x in stage.deps if x not in self.settings)
        ):
            return None
        _, name, seed = job
        spec = self.settings[models.spec("train", name, seed)]
        inputs = inputs_digest(models, self.plan.run(name), seed)
        own = RunState.of(self.project, name, spec, inputs)
        states = list(RunState.all(self.project, name, seed))
        step = max((state.start_for(spec, inputs) for state in states), default=0)
        position = f"step {step:,} of {spec['train']['steps']:,}"
        if own in states and is_held(self.project, own.lock_name):
            return "running", f"last checkpoint at {position}"
        if own.result.exists():
            return "resume", "finished, but not recorded"
        if step:
            return "resume", f"from {position}"
        return next((("run", state.obstacle(spec)) for state in states if state.steps()), None)


def main(workspace_id: str | None) -> None:
    rows = list(_Forecast(Project.find(workspace_id)).rows())
    pending = [row for row in rows if row[1] != "current"]
    if not pending:
        print(f"All {len(rows)} stages are current; nothing would be trained.")
        return
    print(table_text([["stage", "would", "why"], *pending]))
    print(f"{len(rows) - len(pending)} of {len(rows)} stages are current.")
    if any(" changed" in row[2] for row in pending):
        print("If a change to code or data cannot affect results, `rlpipe accept` keeps them.")
