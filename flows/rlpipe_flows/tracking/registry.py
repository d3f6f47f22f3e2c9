"""The model registry: a model per run name, a version per distinct policy."""

import json
import math
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow.entities import Metric, RunTag
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from rlpipe.files import file_digest, read_csv, read_json, value_digest
from rlpipe.layout import POLICY_FILE, tracked_metrics
from rlpipe.params import Json
from rlpipe_flows.tracking.store import Store, TrackedRun, flatten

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


def register_run(store: Store, name: str, seed: int, transfer: Json | None, scene: Json) -> str:
    """Make MLflow agree with one run's files, and its verdict if any. Returns its version."""
    models = store.project.models
    trained = models.outputs("train", name, seed)
    record = read_json(trained / "run.json")
    scores = read_json(models.outputs("evaluate", name, seed) / "metrics.json")
    protocol = json.dumps(scores.pop("protocol"))
    with store.run(record) as run:
        synced = value_digest([record, scores, protocol, transfer, scene])
        if run.run.data.tags.get("rlpipe.synced") != synced or run.run.info.status != "FINISHED":
            for table in ("progress", "validation"):
                rows = read_csv(trained / f"{table}.csv")
                run.add_points((int(x["env_steps"]), tracked_metrics(table, x)) for x in rows)
            totals = read_json(trained / "metrics.json")
            step, now = totals["env_steps"], int(time.time() * 1000)
            run.add_points([(step, {f"total/{key}": value for key, value in totals.items()})])
            run.set_status("FINISHED")
            tags = flatten(record["platform"], "platform.")
            tags |= {"rlpipe.protocol": protocol, "rlpipe.synced": synced}
            finals = {f"evaluate/{key}": value for key, value in scores.items()}
            finals |= {f"scene/{key}": math.nan if x is None else x for key, x in scene.items()}
            if transfer:
                tags["transfer.verdict"] = transfer["verdict"]
                # MLflow cannot delete a metric, and a study may have lost the seeds behind one.
                earlier = (key for key in run.run.data.metrics if key.startswith("transfer/"))
                finals |= dict.fromkeys(earlier, math.nan) | _transfer_metrics(transfer)
            store.client.log_batch(
                run.id,
                metrics=[Metric(key, value, now, step) for key, value in finals.items()],
                tags=[RunTag(key, value) for key, value in tags.items()],
            )
        tags = flatten(
            {
                "policy_sha256": file_digest(trained / POLICY_FILE),
                "seed": seed,
                "return_mean": scores["return_mean"],
                "episodes": scores["episodes"],
                "protocol": protocol,
                "source_policy_sha256": record["source_policy"],
            }
        )
        with store.exclusive():
            return _version(store, run, record, trained / POLICY_FILE, tags)


def _version(
    store: Store, run: TrackedRun, record: dict[str, Any], policy: Path, tags: dict[str, str]
) -> str:
    client, name = store.client, record["name"]
    if not client.search_registered_models(f"name = '{name}'"):
        client.create_registered_model(name)
    query = f"name = '{name}' and tags.policy_sha256 = '{tags['policy_sha256']}'"
    for version in client.search_model_versions(query):
        for key, value in tags.items():
            if version.tags.get(key) != value:
                client.set_model_version_tag(name, version.version, key, value)
        if version.run_id == run.id and not client.list_artifacts(run.id, "model"):
            _upload(run, record, policy)
        return str(version.version)
    _upload(run, record, policy)
    source = f"{run.run.info.artifact_uri}/model"
    return str(client.create_model_version(name, source, run.id, tags).version)


def _upload(run: TrackedRun, record: dict[str, Any], policy: Path) -> None:
    spaces = record["spec"]["spaces"]
    observation = np.dtype(np.uint8 if spaces["image"] else np.float32)
    action = np.dtype(np.int64 if spaces["action_kind"] == "discrete" else np.float32)
    signature = ModelSignature(
        Schema([TensorSpec(observation, (-1, *spaces["shape"]))]),
        Schema([TensorSpec(action, (-1, *spaces.get("action_shape", ())))]),
        ParamSchema([ParamSpec("reset", "boolean", False)]),
    )
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        # The signature is exact, and checking an example would mean importing torch.
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        mlflow.pyfunc.save_model(
            folder,
            loader_module="rlpipe_flows.tracking.pyfunc",
            data_path=str(policy),
            signature=signature,
            pip_requirements=_REQUIREMENTS,
        )
        run.client.log_artifacts(run.id, folder, "model")
