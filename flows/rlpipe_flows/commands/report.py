"""`rlpipe report`: the study as it stands, without waiting for the pipeline."""

from rlpipe.errors import RlpipeError
from rlpipe.files import file_digest, read_csv, read_json
from rlpipe.layout import POLICY_FILE, list_checkpoints
from rlpipe.plan import Plan, Run
from rlpipe_flows.project import Project
from rlpipe_flows.report.stage import report, write_report
from rlpipe_flows.report.tables import Progress
from rlpipe_flows.results import Result
from rlpipe_flows.run_state import RunState
from rlpipe_flows.training import inputs_digest

_WAITING = Progress("no checkpoint yet", {})


def _is_trained(project: Project, run: Run, seed: int) -> bool:
    """`models/` may hold results of earlier settings, until their stage runs again."""
    models, result = project.models, Result.of(project.models, run.name, seed)
    if not (result.trained / "extras" / "format.json").exists():  # It is written last.
        return False
    source = run.source and file_digest(models.outputs("train", run.source, seed) / POLICY_FILE)
    spec = read_json(models.spec("train", run.name, seed))
    return (result.record["spec"], result.record["source_policy"]) == (spec, source)


def _in_training(project: Project, run: Run, seed: int) -> Progress:
    spec = read_json(project.models.spec("train", run.name, seed))
    state = RunState.of(project, run.name, spec, inputs_digest(project.models, run, seed))
    if not (checkpoints := list_checkpoints(state.checkpoints)):
        return _WAITING

    from rlpipe.training.checkpoints import read_history

    history = read_history(checkpoints[-1])
    status = f"at step {history.env_steps:,} of {spec['train']['steps']:,}"
    return Progress(status, {"curve": history.episodes(), "validation": history.validation})


def main(workspace_id: str | None) -> None:
    project = Project.find(workspace_id)
    if not ((models := project.models).plan.exists() and models.needs.exists()):
        known = ", ".join(sorted(path.name for path in project.workspaces.glob("*")))
        raise RlpipeError(
            "there is nothing to report until the pipeline has passed `resolve`."
            + f" A run of other experiments, seeds or settings needs its --id: {known}"
            * bool(known)
        )
    unfinished, trained = {}, set()
    for run, seed in Plan.read(models.plan).seeded_runs():
        key, result = (run.name, seed), Result.of(models, run.name, seed)
        spec = models.spec("evaluate", run.name, seed)
        if not spec.exists() or (run.source and (run.source, seed) not in trained):
            unfinished[key] = _WAITING
        elif not _is_trained(project, run, seed):
            unfinished[key] = _in_training(project, run, seed)
        else:
            trained.add(key)
            if not (result.is_whole() and result.basis["spec_sha256"] == file_digest(spec)):
                curves = {x: read_csv(result.trained / f"{x}.csv") for x in ("curve", "validation")}
                unfinished[key] = Progress("trained, and not yet evaluated", curves, whole=True)
    if unfinished:
        write_report(project, folder := models.root / "interim", "", unfinished)
        print(f"Unfinished runs: {len(unfinished)}")
    else:
        report(project)
        folder = models.report
    print(f"Report: {project.shown(folder / 'index.html')}")
