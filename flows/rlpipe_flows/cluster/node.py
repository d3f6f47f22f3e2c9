"""What runs on a node: the usual `dvc repro`, in a folder with just the stage's inputs."""

import os
import platform
import queue
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import ray

import rlpipe
import rlpipe_flows
from rlpipe.errors import RlpipeError
from rlpipe.files import value_digest
from rlpipe_flows.cluster.job import Job, Terms
from rlpipe_flows.cluster.remote import Remote, open_cache
from rlpipe_flows.console import NODE_PREFIX
from rlpipe_flows.graph import reproduce
from rlpipe_flows.project import Project
from rlpipe_flows.run_state import release_results
from rlpipe_flows.ui.addresses import public
from rlpipe_flows.workspaces import share_cache

_POST_SECONDS = 0.5


class StageFailed(RlpipeError):
    """The stage has said why."""


@cache
def installed_code() -> str:
    """A digest of this machine's rlpipe."""
    folders = (Path(package.__path__[0]) for package in (rlpipe, rlpipe_flows))
    return value_digest(sorted(x.read_text("utf-8") for y in folders for x in y.rglob("*.py")))


def _require_same_code(terms: Terms) -> None:
    if installed_code() != terms.code:
        raise RlpipeError("it has another version of rlpipe than the driver; install the same")


def _folder(terms: Terms) -> Path:
    return Path(tempfile.gettempdir(), f"rlpipe-{terms.token}")


def _shared_state(terms: Terms) -> Path | None:
    beacon = terms.beacon()
    return beacon.parents[1] if beacon and os.path.exists(beacon) else None


def inspect(terms: Terms, prefect_settings: Any) -> bool:
    """Raises if this node cannot work. Returns whether it sees the driver's state folder."""
    from prefect.client.orchestration import get_client
    from prefect.context import SettingsContext

    _require_same_code(terms)
    Remote(terms.remote).greet(answering=True)
    with SettingsContext(**prefect_settings):
        client = get_client(sync_client=True)
        if error := client.api_healthcheck():
            raise RlpipeError(
                f"it cannot reach Prefect at {public(str(client.api_url))}: {error}. Set "
                "PREFECT_API_URL to a server that every node can reach."
            )
    return bool(_shared_state(terms))


def tidy(terms: Terms) -> None:
    shutil.rmtree(_folder(terms), ignore_errors=True)


@contextmanager
def _posting(mailbox: Any, job: Job) -> Iterator[tuple[Callable[[str], None], Callable[[], bool]]]:
    """Yields a way to tell the driver a line, and to ask whether it wants the job stopped."""
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    stop, ended = threading.Event(), threading.Event()

    def post() -> None:
        if ray.get(mailbox.post.remote(job.id, [lines.get() for _ in range(lines.qsize())])):
            stop.set()

    def keep_posting() -> None:
        while not ended.wait(_POST_SECONDS):
            post()

    (thread := threading.Thread(target=keep_posting, daemon=True)).start()
    try:
        yield lines.put, stop.is_set
    finally:
        ended.set()
        thread.join()
        post()


def _unpack(job: Job, remote: Remote, objects: Any, folder: Path) -> None:
    if not remote.fetch(objects, [file.md5 for file in job.files.values() if file.md5]):
        raise RlpipeError("the remote has lost an input that the driver stored there")
    for place, file in job.files.items():
        path = folder / place
        (path.parent if file.md5 else path).mkdir(parents=True, exist_ok=True)
        if file.md5:
            shutil.copyfile(objects.oid_to_path(file.md5), path)
            path.chmod(0o700 if file.executable else 0o600)


def _variables(terms: Terms, job: Job, folder: Path) -> dict[str, str]:
    root = Path(job.root)
    # A library that the node has in the same place may hold more than the modules that were sent.
    imports = [
        theirs if os.path.isdir(theirs) and root not in Path(ours).parents else str(folder / ours)
        for ours, theirs in job.import_paths.items()
    ]
    imports += filter(None, [os.environ.get("PYTHONPATH")])
    variables = terms.variables | job.orders.variables() | {"PYTHONPATH": os.pathsep.join(imports)}
    # DVC would keep a database for each job's folder, for ever.
    variables["DVC_SITE_CACHE_DIR"] = str(folder / "site")
    if not ray.get_gpu_ids():
        variables["CUDA_VISIBLE_DEVICES"] = ""
    return variables


def work(terms: Terms, job: Job, mailbox: Any) -> None:
    """Leaves the stage's result in the remote."""
    _require_same_code(terms)
    (home := _folder(terms)).mkdir(mode=0o700, exist_ok=True)
    remote, objects = Remote(terms.remote), open_cache(home / "cache")
    if remote.collect(objects, job.key):  # An earlier attempt, or a colleague, got that far.
        return
    with _posting(mailbox, job) as (tell, stopped), tempfile.TemporaryDirectory(dir=home) as name:
        tell(f"{NODE_PREFIX}{ray.get_runtime_context().get_node_id()[:8]} ({platform.node()}).")
        _unpack(job, remote, objects, folder := Path(name).resolve())
        state = _shared_state(terms) or home / "state"
        project = Project(folder / job.root, folder / job.workspace, state)
        share_cache(project.workspace, home / "cache")
        if not reproduce(project, job.stage, _variables(terms, job, folder), tell, stopped):
            raise StageFailed(f"{job.stage} did not finish")
        remote.publish(objects, job.key)
        release_results(project)
