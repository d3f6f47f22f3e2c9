"""The register stage, which ends a pipeline run with its table of scores."""

import shlex
from typing import Any

from rlpipe.errors import RlpipeError
from rlpipe.files import read_json, write_json
from rlpipe_flows.console import table_text
from rlpipe_flows.loading import loading
from rlpipe_flows.project import Project
from rlpipe_flows.report.remarks import remarks
from rlpipe_flows.run_state import RunState, lock_text
from rlpipe_flows.tracking.location import database, experiment_name, team_server, tracking_uri


def register(project: Project) -> None:
    summary = read_json(project.models.report / "summary.json")
    _release_results(project)
    versions: dict[str, str] = {}
    try:
        versions = _synced_versions(project, summary)
    finally:
        print(_closing_text(project, summary, versions), flush=True)


def _release_results(project: Project) -> None:
    if finished := [state for state in RunState.all(project) if state.result.exists()]:
        from rlpipe_flows.locks import if_free

        recorded = lock_text(project)
        for state in finished:
            with if_free(project, state.lock_name) as free:
                if free:
                    state.release_if_recorded(recorded)


def _synced_versions(project: Project, summary: dict[str, Any]) -> dict[str, str]:
    """Versions by `run/seed`. MLflow is not even imported if neither side has changed."""

    def fingerprint() -> list[object] | None:
        path = database(project)
        if team_server() or not (path.exists() and (project.state / "artifacts").exists()):
            return None
        return [summary["inputs"], str(path), path.stat().st_mtime_ns, experiment_name()]

    stamp = project.state / "registered.json"
    if fingerprint() and stamp.exists() and (last := read_json(stamp))["of"] == fingerprint():
        return last["versions"]

    with loading():
        from mlflow.exceptions import MlflowException

        from rlpipe_flows.tracking.registry import register_run
        from rlpipe_flows.tracking.store import Store

    try:
        store, transfers = Store(project), {x["run"]: x for x in summary["transfers"]}
        versions = {
            f"{row['run']}/{row['seed']}": register_run(
                store, row["run"], row["seed"], transfers.get(row["run"]), row.get("scene", {})
            )
            for row in summary["results"]
        }
    except MlflowException as error:
        raise RlpipeError(
            f"could not update MLflow: {error.message}\n"
            "The results are safe in models/, and the next run registers them."
        ) from error
    write_json(stamp, {"of": fingerprint(), "versions": versions})
    return versions


def _closing_text(project: Project, summary: dict[str, Any], versions: dict[str, str]) -> str:
    rows = [["run", "seed", "return", "episodes", "random", "steps", "seconds", "model"]]
    for row in summary["results"]:
        version = versions.get(f"{row['run']}/{row['seed']}")
        rows.append(
            [
                row["run"],
                str(row["seed"]),
                f"{row['return_mean']:.2f} +- {row['return_std']:.2f}",
                f"{row['episodes']} ({row['distinct_episodes']} distinct)",
                f"{row['random_return']:.2f}",
                f"{row['env_steps']:,}",
                f"{row['seconds']:,.0f}",
                f"models:/{row['run']}/{version}" if version else "not registered",
            ]
        )
    browse = f"mlflow ui --backend-store-uri {shlex.quote(tracking_uri(project))}"
    places = [
        ["Report:", project.shown(project.models.report / "index.html")],
        ["Policies:", project.shown(project.models.root / "train")],
        ["MLflow:", "the server at MLFLOW_TRACKING_URI" if team_server() else browse],
    ]
    notes = [text for row in summary["results"] for text in remarks(row)]
    notes += [*map(_verdict_text, summary["transfers"]), *summary["warnings"]]
    return "\n".join(["", table_text(rows), *notes, "", table_text(places)])


def _verdict_text(transfer: dict[str, Any]) -> str:
    text = f"{transfer['run']} against scratch: {transfer['verdict']}"
    if ratio := transfer.get("area_ratio"):
        interval = ", {:.2f} to {:.2f}".format(*ratio["interval"]) if ratio["interval"] else ""
        text += f" (ratio of the areas under the curves {ratio['value']:.2f}{interval})"
    return f"{text}."
