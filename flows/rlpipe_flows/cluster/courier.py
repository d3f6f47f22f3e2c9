"""Getting the results of one workspace's stages, from the caches or else from a node."""

import os
import threading
import uuid
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dvc_data.hashfile.hash import file_md5

from rlpipe.errors import RlpipeError
from rlpipe.plan import Plan
from rlpipe.sources import Sources
from rlpipe.stages.params import Needs
from rlpipe_flows.cluster.job import File, Job
from rlpipe_flows.graph import Graph, Stage
from rlpipe_flows.orders import Orders

if TYPE_CHECKING:
    from rlpipe_flows.cluster.driver import Cluster


class Courier:
    def __init__(self, cluster: "Cluster", graph: Graph, orders: Orders) -> None:
        self._cluster, self._graph, self._project = cluster, graph, graph.project
        self._orders = orders._replace(role="node", git_commit=graph.project.git_commit())
        self._packed: dict[Path, File] = {}
        self._users_files: dict[tuple[str, str], tuple[list[Path], set[Path]]] = {}
        self._reading = threading.Lock()

    def obtain(
        self, stage: Stage, needs: Needs, hear: Callable[[str], None], stopped: Callable[[], bool]
    ) -> bool:
        """Bring the stage's result into DVC's cache. False if the stage failed or was stopped."""
        remote, cache = self._cluster.remote, self._graph.objects
        key, inputs = self._graph.identify(stage)
        recorded = [md5 for md5 in stage.outs.values() if md5]
        if inputs == stage.deps and recorded and remote.fetch(cache, recorded):
            return True
        if remote.collect(cache, key):
            return True
        if stopped() or not self._cluster.run(self._job(stage, key), needs, hear, stopped):
            return False
        if not remote.collect(cache, key):
            raise RlpipeError("the node stored its result, and the remote does not have it whole")
        return True

    @cached_property
    def _plan(self) -> Plan:
        return Plan.read(self._project.models.plan)

    def _job(self, stage: Stage, key: str) -> Job:
        project, job = self._project, stage.job()
        assert job
        theirs, imports = self._sources(*job[:2])
        theirs = [*theirs, project.root / "params.yaml"]
        ours = [project.params, project.workspace / "dvc.yaml"]
        ours += [project.models.plan, project.models.needs]
        ours += [x for dep in stage.deps for x in (dep, *dep.rglob("*"))]
        # The node repeats the folders above the project as far as a path such as ../data needs.
        top = os.path.commonpath([project.root, *theirs, *imports])

        def placed(path: Path) -> str:
            return Path("files", path.relative_to(top)).as_posix()

        root = placed(project.root)
        workspace = f"workspaces/{project.workspace_id}" if project.workspace_id else root
        places = {placed(x): x for x in theirs}
        places |= {f"{workspace}/{x.relative_to(project.workspace).as_posix()}": x for x in ours}
        return Job(
            id=(job_id := uuid.uuid4().hex),
            stage=stage.name,
            key=key,
            files=self._send(places),
            root=root,
            workspace=workspace,
            import_paths={placed(x): str(x) for x in sorted(imports - {project.root})},
            orders=self._orders._replace(run_id=job_id),
        )

    def _sources(self, kind: str, name: str) -> tuple[list[Path], set[Path]]:
        """The user's files that a stage reads, and the folders that it imports from."""
        with self._reading:
            if (kind, name) not in self._users_files:
                run, root = self._plan.run(name), self._project.root
                (sources := Sources(root)).of_stage(kind, self._plan.experiments[run.experiment])
                if run.source and kind == "train":  # Its policy may need the user's classes.
                    sources.of_stage("evaluate", self._plan.experiments[run.source])
                modules = sources.users_modules()
                paths = [*modules, *(x for x in sources.users_data() if x.is_relative_to(root))]
                self._users_files[kind, name] = (
                    [Path(os.path.abspath(x)) for x in paths],
                    {Path(os.path.abspath(x)) for x in modules.values()},
                )
            return self._users_files[kind, name]

    def _send(self, places: dict[str, Path]) -> dict[str, File]:
        with self._reading:  # Seeds that start together would each send the same data.
            new = {x: _describe(x) for x in places.values() if x not in self._packed}
            self._cluster.remote.send({file.md5: x for x, file in new.items() if file.md5})
            self._packed |= new
        return {place: self._packed[path] for place, path in places.items()}


def _describe(path: Path) -> File:
    return File(None) if path.is_dir() else File(file_md5(str(path)), os.access(path, os.X_OK))
