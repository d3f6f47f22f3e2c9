"""The register stage, which ends a pipeline run with its table of scores."""

from rlpipe.errors import RlpipeError
from rlpipe.files import file_digest, read_json, write_json
from rlpipe.params import Json
from rlpipe_flows.console import table_text
from rlpipe_flows.loading import loading
from rlpipe_flows.project import Project
from rlpipe_flows.promotions import history_files
from rlpipe_flows.report.remarks import score_rows, study_remarks
from rlpipe_flows.results import Result
from rlpipe_flows.run_state import release_results
from rlpipe_flows.tracking.location import database, experiment_name, team_server


def register(project: Project) -> None:
    summary = read_json(project.models.report / "summary.json")
    release_results(project)
    synced: Json = {"versions": {}, "warnings": []}
    try:
        synced = _synced(project, summary)
    finally:
        print(_closing_text(project, summary, synced), flush=True)


def _synced(project: Project, summary: Json) -> Json:
    """`versions` by `run/seed`, and `warnings`. MLflow is not even imported if nothing changed."""

    def fingerprint() -> list[object] | None:
        path = database(project)
        if team_server() or not (path.exists() and (project.state / "artifacts").exists()):
            return None
        places = [str(path), path.stat().st_mtime_ns, experiment_name(), project.is_home]
        return [summary["inputs"], *places, *map(file_digest, history_files(project))]

    stamp = project.registered
    if fingerprint() and stamp.exists():
        if (last := read_json(stamp))["of"] == fingerprint() and not last["warnings"]:
            return last

    with loading():
        from mlflow.exceptions import MlflowException

    try:
        synced = _sync(project, summary)
    except MlflowException as error:
        raise RlpipeError(
            f"could not update MLflow: {error.message}\n"
            "The results are safe in models/, and the next run registers them."
        ) from error
    write_json(stamp, synced | {"of": fingerprint()})
    return synced


def _sync(project: Project, summary: Json) -> Json:
    from rlpipe_flows.tracking.champions import Champions
    from rlpipe_flows.tracking.registry import register_result
    from rlpipe_flows.tracking.store import Store

    store, transfers = Store(project), {x["run"]: x for x in summary["transfers"]}
    champions = Champions(store, recording=project.is_home)
    firsts: dict[str, str | None] = dict.fromkeys(x.stem for x in history_files(project))
    for name in firsts:  # They are older than today's policies.
        champions.restore(name)
    versions = {}
    for row in summary["results"]:
        result = Result.of(project.models, name := row["run"], row["seed"])
        version = register_result(store, result, transfers.get(name), row.get("scene", {}))
        versions[f"{name}/{row['seed']}"] = version
        firsts[name] = firsts.get(name) or result.basis["policy_sha256"]
    # A team's server also holds other projects' models.
    others = [] if team_server() else store.client.search_registered_models(max_results=1000)
    for name in {*firsts, *(model.name for model in others if model.aliases)}:
        champions.settle(name, firsts.get(name))
    return {"versions": versions, "warnings": sorted(set(champions.warnings))}


def _closing_text(project: Project, summary: Json, synced: Json) -> str:
    places = [
        ["Report:", project.shown(project.models.report / "index.html")],
        ["Policies:", project.shown(project.models.root / "train")],
        ["MLflow:", "the server at MLFLOW_TRACKING_URI" if team_server() else "rlpipe ui"],
    ]
    notes = study_remarks(summary) + synced["warnings"]
    scores = table_text(score_rows(summary, synced["versions"]))
    return "\n".join(["", scores, *notes, "", table_text(places)])
