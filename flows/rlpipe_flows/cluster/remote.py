"""The DVC remote as the one way between machines. It keeps the layout that `dvc push` uses."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.config import Config, ConfigError
from dvc.data_cloud import Remote as DvcRemote
from dvc.fs import get_cloud_fs, get_fs_config, localfs
from dvc_data.hashfile.db import get_odb
from ruamel.yaml import YAML

from rlpipe.errors import RlpipeError
from rlpipe.files import atomically
from rlpipe.params import Json
from rlpipe_flows.project import Project
from rlpipe_flows.run_state import dvc_hash
from rlpipe_flows.ui.addresses import public

_GREETING = b"rlpipe stores this to see that a machine can use the remote.\n"


def remote_settings(project: Project) -> Json:
    """Those of the project's default remote."""
    try:
        config = Config(str(project.root / ".dvc"))
        if not (name := config["core"].get("remote")):
            raise RlpipeError(
                "files reach a cluster through DVC's default remote, and this project has none. "
                "Add one that every node can reach: dvc remote add --default NAME URL"
            )
        settings = dict(get_fs_config(config, name=name))
    except ConfigError as error:
        raise RlpipeError(f"cannot use DVC's default remote: {error}") from error
    if settings.get("version_aware") or settings.get("worktree") or settings["url"][:4] == "http":
        raise RlpipeError(f"the remote '{name}' is versioned or HTTP, so it holds no run cache")
    return settings


def open_cache(folder: Path) -> Any:
    """The objects of a DVC cache."""
    return get_odb(localfs, str(folder / "files" / "md5"))


def _entries(cache: Any, key: str) -> Path:
    """Where the run cache lists the outputs that a stage gave on certain inputs."""
    return Path(cache.path).parents[1] / "runs" / key[:2] / key


def _outputs(entry: bytes) -> list[str]:
    return [output["md5"] for output in YAML(typ="safe").load(entry)["outs"]]


def _members(cache: Any, md5s: Iterable[str]) -> list[str]:
    """The files of the folders among `md5s`."""
    listings = (Path(cache.oid_to_path(x)).read_bytes() for x in md5s if x.endswith(".dir"))
    return [file["md5"] for listing in listings for file in json.loads(listing)]


class Remote:
    def __init__(self, settings: Json) -> None:
        self.settings, self._present = settings, set[str]()
        with self._explaining():
            kind, config, path = get_cloud_fs({}, **settings)
            self._fs, self._path = kind(**config), path
            self._objects = DvcRemote("", path, self._fs, **config).odb

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except RlpipeError:
            raise
        except Exception as error:  # Each kind of storage has errors of its own.
            url = self.settings["url"]
            raise RlpipeError(
                f"cannot use the DVC remote {public(url) if '://' in url else url}: "
                f"{type(error).__name__}: {error}"
            ) from error

    def greet(self, answering: bool) -> None:
        """Check that this machine can write, and if `answering`, that it sees the same storage."""
        md5 = dvc_hash(_GREETING)
        with self._explaining(), tempfile.TemporaryDirectory() as folder:
            if answering and not self._objects.exists(md5):
                raise FileNotFoundError("it lacks what the driver has just stored there")
            (path := Path(folder, md5)).write_bytes(_GREETING)
            self._objects.add(str(path), localfs, md5, check_exists=False)

    def send(self, files: Mapping[str, Path]) -> None:
        """Store files under their hashes."""
        if md5s := sorted(files.keys() - self._present):
            with self._explaining():
                self._objects.add([str(files[x]) for x in md5s], localfs, md5s)
            self._present.update(md5s)

    def fetch(self, cache: Any, md5s: list[str]) -> bool:
        """Whether the cache now has these files and folders whole."""
        with self._explaining():
            return self._fetch(cache, md5s) and self._fetch(cache, _members(cache, md5s))

    def _fetch(self, cache: Any, md5s: list[str]) -> bool:
        if missing := sorted(x for x in set(md5s) if not cache.exists(x)):
            paths = [self._objects.oid_to_path(x) for x in missing]
            try:
                cache.add(paths, self._fs, missing, verify=True)
            except FileNotFoundError:
                return False
            self._present.update(missing)
        return all(map(cache.exists, missing))

    def publish(self, cache: Any, key: str) -> None:
        """Store a stage's result. The entry goes last, so that whoever finds it finds the rest."""
        if not (entry := next(_entries(cache, key).glob("*"), None)):
            raise RlpipeError("DVC hashed the stage's inputs differently here; see .dvcignore")
        outputs = _outputs(entry.read_bytes())
        for md5s in (_members(cache, outputs), outputs):
            self.send({x: Path(cache.oid_to_path(x)) for x in md5s})
        with self._explaining():
            self._fs.makedirs(folder := self._folder(key), exist_ok=True)
            self._fs.put_file(str(entry), self._fs.join(folder, entry.name))

    def collect(self, cache: Any, key: str) -> bool:
        """Whether the cache now has a result under `key`, its own or the remote's."""
        for name, entry in self._candidates(cache, key):
            if self.fetch(cache, _outputs(entry)):
                with atomically(_entries(cache, key) / name) as path:  # DVC takes the newest.
                    path.write_bytes(entry)
                return True
        return False

    def _candidates(self, cache: Any, key: str) -> Iterator[tuple[str, bytes]]:
        ours = _entries(cache, key).glob("[0-9a-f]" * 64)
        for path in sorted(ours, key=lambda x: -x.stat().st_mtime_ns):
            yield path.name, path.read_bytes()
        with self._explaining():
            self._fs.fs.invalidate_cache()
            theirs = sorted(self._fs.find(self._folder(key)))
            entries = {self._fs.name(x): self._fs.cat_file(x) for x in theirs if x[-4:] != ".tmp"}
        yield from entries.items()

    def _folder(self, key: str) -> str:
        return self._fs.join(self._path, "runs", key[:2], key)
