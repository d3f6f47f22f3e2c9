"""A film of each agent, with a look inside its network.

They are made in a child process, since drawing can crash or hang where playing does not.
"""

import os
import shutil
import sys
import time
import warnings
from collections import deque
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from rlpipe.errors import Interrupted, RlpipeError
from rlpipe.files import read_json, value_digest, write_json
from rlpipe.params import Json
from rlpipe.processes import Child, Server, dismiss
from rlpipe.stages.params import EvaluateSpec
from rlpipe_flows.loading import loading
from rlpipe_flows.project import Project
from rlpipe_flows.results import Result

FILM, INSIDES, _ABOUT = "film.webm", "insides.npz", "about.json"
_FILMING_SECONDS = 20  # A slow simulator's film is cut short.
_PATIENCE_SECONDS = 180
_MOMENTS = 64  # Of the film's last, the one in which most changes is looked at from inside.


class _Job(NamedTuple):
    folder: Path
    policy: Path
    spec: Path
    steps: int


def _shoot(job: _Job) -> Json:
    import numpy as np
    import torch

    from rlpipe.envs.seeds import Purpose, derive_seed
    from rlpipe.evaluation.camera import NothingToShow, Shot, watch
    from rlpipe.networks.insides import look_inside
    from rlpipe.plugins import import_named
    from rlpipe.policy import load_policy
    from rlpipe_flows.film import filming

    torch.set_num_threads(1)
    spec = EvaluateSpec.parse(job.spec.read_bytes())
    import_named(spec.classes)
    policy, deadline = load_policy(job.policy), time.monotonic() + _FILMING_SECONDS
    recent: deque[Shot] = deque(maxlen=_MOMENTS)
    about = {"seed": spec.seed, "steps": 0, "whole": False}
    if spec.env.unity and not policy.spaces.picture:
        return {"problem": "the scene gives no images; `rlpipe play` shows it in Unity's window"}

    def show(shot: Shot) -> None:
        if shot.picture is None:
            raise NothingToShow
        add(shot.picture, shot.rate)
        about["steps"] += 1
        recent.append(shot)
        if about["steps"] >= job.steps or time.monotonic() > deadline:
            raise Interrupted

    try:
        with filming(job.folder / FILM) as add, suppress(Interrupted):
            watch(policy, spec.env, [derive_seed(spec.seed, Purpose.EVALUATE)], spec.epsilon, show)
            about["whole"] = True
    except NothingToShow as error:
        return {"problem": str(error)}
    changes = [0, *(np.sum(x.observation != y.observation) for x, y in pairwise(recent))]
    moment = recent[index := int(np.argmax(changes))]
    insides: Any = look_inside(policy.network, moment.observation) | {"picture": moment.picture}
    np.savez_compressed(job.folder / INSIDES, **insides)
    return about | {"insides_step": about["steps"] - len(recent) + index + 1}


def _serve(root: Path, jobs: list[_Job]) -> Server:
    warnings.simplefilter("ignore")
    os.chdir(root)
    sys.path.insert(0, str(root))
    os.environ |= {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"
    with loading():  # Only once, or it would keep each film's emulator for ever.
        import rlpipe.evaluation.camera  # noqa: F401
    for job in jobs:
        yield _shoot(job)


class Films:
    """Filming starts at once. A film is kept for as long as its policy and environment stay."""

    def __init__(self, project: Project, wanted: dict[str, tuple[Result, int]]) -> None:
        """`wanted` gives each run's result and the most steps to film."""
        self.root, self.folders, self._jobs = project.root, {}, []
        self._store = project.models.root / "films"
        for run, (result, steps) in wanted.items():
            self.folders[run] = self._store / f"{run}-{value_digest([result.basis, steps])[:12]}"
            if not (self.folders[run] / _ABOUT).exists():
                spec = project.models.spec("evaluate", run, result.record["spec"]["seed"])
                self._jobs.append(_Job(self.folders[run], result.policy, spec, steps))
        self._child = self._start()

    def _start(self) -> Child | None:
        return Child("Filming", _serve, self.root, self._jobs) if self._jobs else None

    def finish(self) -> dict[str, Json]:
        """Per run, the film's `folder` and what it shows, or its `problem`."""
        failures = {}
        while self._child:
            job, child = self._jobs.pop(0), self._child
            try:
                if not child.connection.poll(_PATIENCE_SECONDS):
                    raise RlpipeError(f"filming took over {_PATIENCE_SECONDS} s")
                write_json(job.folder / _ABOUT, child.reply())
            except RlpipeError as error:
                failures[job.folder] = {"problem": str(error).splitlines()[-1]}
            if self._jobs and job.folder not in failures:
                child.ask(None)
            else:
                dismiss([child], 2)
                self._child = self._start()
        for stale in set(self._store.glob("*")) - set(self.folders.values()):
            shutil.rmtree(stale, ignore_errors=True)
        return {
            run: failures.get(folder) or read_json(folder / _ABOUT) | {"folder": folder}
            for run, folder in self.folders.items()
        }
