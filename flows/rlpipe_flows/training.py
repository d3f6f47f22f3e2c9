"""The train stage with its working state and live tracking."""

import logging
import shutil
import warnings
from collections.abc import Callable
from pathlib import Path

from rlpipe.files import file_digest, read_json, value_digest, write_json
from rlpipe.layout import POLICY_FILE, Models
from rlpipe.monitor import Monitor
from rlpipe.params import Json
from rlpipe.plan import Run
from rlpipe.stages.params import ImportSpec, TrainSpec
from rlpipe_flows.loading import loading
from rlpipe_flows.locks import first_free, holding, if_free
from rlpipe_flows.orders import Orders
from rlpipe_flows.project import Project
from rlpipe_flows.run_state import RunState, lock_text
from rlpipe_flows.tracking.feed import Feed


def _inputs(models: Models, run: Run, seed: int) -> tuple[Path, Path | None]:
    """The warm-up's folder, and the policy that a transfer starts from."""
    source = models.outputs("train", run.source, seed) / POLICY_FILE if run.source else None
    return models.outputs("warmup", run.experiment, seed), source


def inputs_digest(models: Models, run: Run, seed: int) -> str:
    warmup, source = _inputs(models, run, seed)
    files = [*sorted(warmup.rglob("*.safetensors")), *filter(None, [source])]
    return value_digest([file_digest(path) for path in files])


def _identity(project: Project, run: Run, run_id: str, source: Path | None) -> Json:
    return {
        "id": run_id,
        "name": run.name,
        "git_commit": Orders.received().git_commit or project.git_commit(),
        "workspace": project.workspace_id,
        "source_policy": file_digest(source) if source else None,
    }


def run_import(project: Project, run: Run, seed: int, location: str) -> None:
    from rlpipe.stages.imports import import_policy

    spec = read_json(project.models.spec("train", run.name, seed))
    folder = project.models.outputs("train", run.name, seed)
    import_policy(ImportSpec(**spec), location, folder)
    identity = _identity(project, run, value_digest([run.name, spec])[:32], None)
    write_json(folder / "run.json", read_json(folder / "run.json") | identity)


def run_training(
    project: Project, run: Run, seed: int, monitor: Monitor, verify_inputs: Callable[[], None]
) -> None:
    models = project.models
    spec = read_json(models.spec("train", run.name, seed))
    inputs = inputs_digest(models, run, seed)
    state = RunState.of(project, run.name, spec, inputs)
    with holding(project, state.lock_name, monitor, f"another process that trains {state.label}"):
        state.release_if_recorded(lock_text(project))
        state.begin(spec, inputs, Orders.received().run_id)
        if state.result.exists():
            monitor.note("This run had finished before it was recorded; using its result.")
        else:
            _train(project, run, state, monitor, verify_inputs)
        if not spec["train"]["keep_replay"]:
            shutil.rmtree(state.checkpoints, ignore_errors=True)
        monitor.check_stop()
        shutil.copytree(state.result, models.outputs("train", run.name, seed), dirs_exist_ok=True)


def _train(
    project: Project, run: Run, state: RunState, monitor: Monitor, verify_inputs: Callable[[], None]
) -> None:
    about = state.about()
    spec = TrainSpec.model_validate(about["spec"])
    warmup, source = _inputs(project.models, run, spec.seed)
    identity = _identity(project, run, about["id"], source)
    # The tracker starts first, so that it imports MLflow while this process imports Lightning.
    with Feed(project, identity | {"spec": about["spec"]}, monitor) as feed:
        with loading():
            from rlpipe.stages.train import train
            from rlpipe.training.checkpoints import Checkpoints
            from rlpipe_flows.tracking.logger import FeedLogger

        for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
            logging.getLogger(name).setLevel(logging.ERROR)
        warnings.filterwarnings("ignore", module="lightning")

        checkpoints = Checkpoints(state.checkpoints)
        if not state.steps():
            others = RunState.all(project, run.name, spec.seed)
            starts = {other: other.start_for(about["spec"], about["inputs"]) for other in others}
            best = max(starts, key=starts.__getitem__)
            with if_free(project, best.lock_name) as free:
                if free and starts[best]:
                    checkpoints.adopt(best.checkpoints, starts[best])
            if not starts[best] and (kept := next((x for x in starts if x.steps()), None)):
                monitor.note(f"Starting afresh: {kept.obstacle(about['spec'])}. It is kept.")
        partial = state.result.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        with first_free(project, "slot") as slot:
            train(spec, warmup, source, partial, checkpoints, monitor, FeedLogger(feed), slot)
        verify_inputs()
        write_json(partial / "run.json", read_json(partial / "run.json") | identity)
        partial.rename(state.result)
