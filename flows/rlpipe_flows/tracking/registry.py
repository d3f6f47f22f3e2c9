"""The model registry: a model per run name, a version per distinct policy."""

import json
import math
import shutil
import tempfile
import time
import warnings
from pathlib import Path

import mlflow.pyfunc
import numpy as np
from mlflow.entities import Metric, RunTag
from mlflow.entities.model_registry import ModelVersion
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from rlpipe.files import read_csv, read_json, value_digest
from rlpipe.layout import POLICY_FILE, tracked_metrics
from rlpipe.params import Json
from rlpipe_flows.orders import Orders
from rlpipe_flows.results import Result
from rlpipe_flows.tracking.store import Store, TrackedRun, flatten, uri_of

# rlpipe itself is not on PyPI: naming it would have MLflow install a stranger's package.
_REQUIREMENTS = ["torch", "numpy", "pydantic", "safetensors"]


def _transfer_metrics(transfer: Json) -> dict[str, float]:
    """The comparison over all seeds, which each seed's run carries."""
    metrics = {f"source_{key}": value for key, value in transfer["source_cost"].items()}
    metrics |= {key: transfer[key] for key in ("seeds", "threshold") if key in transfer}
    for key, entry in transfer.items():
        if isinstance(entry, dict) and "interval" in entry:
            metrics[key] = entry.get("difference", entry.get("value"))
            metrics |= {
                f"{key}_{side}": entry[side] for side in ("arm", "scratch") if side in entry
            }
            metrics |= zip((f"{key}_low", f"{key}_high"), entry["interval"] or (), strict=False)
    metrics |= {f"reached_{side}": sum(x) for side, x in transfer.get("reached", {}).items()}
    return {f"transfer/{key}": value for key, value in metrics.items()}


def register_result(store: Store, result: Result, transfer: Json | None, scene: Json) -> str:
    """Make MLflow agree with one run's files, and its verdict if any. Returns its version."""
    with store.run(result.record, Orders.received().parent_run) as run:
        sync_run(run, result, transfer, scene)
        with store.exclusive():
            return str(_sync_version(store, run, result).version)


def _own_names(result: Result) -> str:
    """A run may have a version for each of its two policies, so the best's names are apart."""
    return "best_" * (result.scores["policy"] == "best")


def sync_run(run: TrackedRun, result: Result, transfer: Json | None, scene: Json) -> None:
    own, synced = _own_names(result), value_digest([result.record, result.scores, transfer, scene])
    if run.run.data.tags.get("rlpipe.synced") == synced and run.run.info.status == "FINISHED":
        return
    for table in ("progress", "validation"):
        rows = read_csv(result.trained / f"{table}.csv")
        run.add_points((int(x["env_steps"]), tracked_metrics(table, x)) for x in rows)
    totals = read_json(result.trained / "metrics.json")
    step, now = totals["env_steps"], int(time.time() * 1000)
    run.add_points([(step, {f"total/{key}": value for key, value in totals.items()})])
    run.set_status("FINISHED")
    tags = flatten(result.record["platform"], "platform.") | {"rlpipe.synced": synced}
    tags[f"rlpipe.{own}protocol"] = json.dumps(result.scores["protocol"])
    # MLflow cannot delete a metric, and the seeds or the setting behind one may have gone.
    replaced = (f"{own}evaluate/", *["transfer/"] * bool(transfer))
    finals = {key: math.nan for key in run.run.data.metrics if key.startswith(replaced)}
    numbers = result.scores.keys() - {"policy", "protocol"}
    finals |= {f"{own}evaluate/{key}": result.scores[key] for key in numbers}
    finals |= {f"scene/{key}": math.nan if x is None else x for key, x in scene.items()}
    if transfer:
        tags["transfer.verdict"] = transfer["verdict"]
        finals |= _transfer_metrics(transfer)
    run.client.log_batch(
        run.id,
        metrics=[Metric(key, value, now, step) for key, value in finals.items()],
        tags=[RunTag(key, value) for key, value in tags.items()],
    )


def _version_tags(store: Store, result: Result) -> dict[str, str]:
    record, scores = result.record, result.scores
    source = record["source_policy"] and store.version(
        record["name"].partition("-")[0], record["source_policy"]
    )
    tags = {
        "policy": scores["policy"],
        "policy_sha256": result.basis["policy_sha256"],
        "seed": record["spec"]["seed"],
        "protocol": json.dumps(scores["protocol"]),
        "git_commit": record["git_commit"],
        "imported_from": record.get("from"),
        "source_policy_sha256": record["source_policy"],
        "source_version": source and uri_of(source),
    }
    headline = ("return_mean", "return_std", "episodes")  # MLflow lists every tag beside a version.
    tags |= {key: scores[key] for key in headline}
    return flatten(tags | {"rlpipe.synced": value_digest([record, scores, result.basis])[:16]})


def _sync_version(store: Store, run: TrackedRun, result: Result) -> ModelVersion:
    client, name, tags = store.client, result.record["name"], _version_tags(store, result)
    if not store.model(name):
        client.create_registered_model(name)
    if not (version := store.version(name, tags["policy_sha256"])):
        _upload(store, run.id, place := f"{_own_names(result)}model", result)
        source = f"{run.run.info.artifact_uri}/{place}"
        return client.create_model_version(name, source, run.id, tags)
    assert version.run_id and version.source
    place = version.source.rpartition("/")[2]
    changed = {key: value for key, value in tags.items() if version.tags.get(key) != value}
    if changed or not client.list_artifacts(version.run_id, place):
        _upload(store, version.run_id, place, result)
    for key, value in changed.items():
        client.set_model_version_tag(name, version.version, key, value)
    return version


def _upload(store: Store, run_id: str, place: str, result: Result) -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_model(result.policy, result.record["spec"]["spaces"], Path(folder))
        result.copy_tables(Path(folder, "results"))
        store.client.log_artifacts(run_id, folder, place)


def save_model(policy: Path, spaces: Json, folder: Path) -> None:
    observation = np.dtype(np.uint8 if spaces["image"] else np.float32)
    action = np.dtype(np.int64 if spaces["action_kind"] == "discrete" else np.float32)
    signature = ModelSignature(
        Schema([TensorSpec(observation, (-1, *spaces["shape"]))]),
        Schema([TensorSpec(action, (-1, *spaces.get("action_shape", ())))]),
        ParamSchema([ParamSpec("reset", "boolean", False)]),
    )
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        # The signature is exact, and checking an example would mean importing torch.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module="rlpipe_flows.tracking.pyfunc",
            data_path=str(shutil.copyfile(policy, Path(scratch, POLICY_FILE))),
            signature=signature,
            pip_requirements=_REQUIREMENTS,
        )
