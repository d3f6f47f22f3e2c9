"""Keeping the alias `champion` and the recorded promotions in step."""

import json
import tempfile
from pathlib import Path

from filelock import FileLock

from rlpipe.errors import RlpipeError
from rlpipe.params import Json
from rlpipe_flows.promotions import ALIAS, history, promoted_result, promotion, record_promotion
from rlpipe_flows.tracking.loading import fetch_result
from rlpipe_flows.tracking.registry import register_result
from rlpipe_flows.tracking.store import Store

# The promotion behind the alias as rlpipe last set it. If they disagree, a person has moved it.
_TAG = "rlpipe.champion"


class Champions:
    def __init__(self, store: Store, recording: bool) -> None:
        """Without `recording`, the project's files stay as they are."""
        self.store, self.project, self.recording = store, store.project, recording
        self.lock = FileLock(self.project.lock_path("champions"))
        self.warnings: list[str] = []

    def restore(self, name: str) -> None:
        """Register the promoted policies that MLflow lacks."""
        for entry in history(self.project, name):
            if not self.store.version(name, entry["policy_sha256"]):
                try:
                    result = promoted_result(self.project, name, entry)
                except RlpipeError as error:
                    self.warnings.append(f"A promoted policy is not registered: {error}.")
                else:
                    register_result(self.store, result, None, {})

    def settle(self, name: str, first: str | None = None) -> None:
        """The latest promotion wins, be it in the files or in MLflow.

        `first` is the digest of the policy that a rebuilt registry would list first. While that is
        champion only for being first, there is nothing to record.
        """
        with self.lock:
            self.restore(name)
            if not (model := self.store.model(name)):
                return
            ours = json.loads(model.tags.get(_TAG, "null"))
            if number := model.aliases.get(ALIAS):
                tags = self.store.client.get_model_version(name, str(number)).tags
                if "policy_sha256" not in tags:  # Somebody else's version.
                    return
                if not ours or ours["policy_sha256"] != tags["policy_sha256"]:
                    ours = promotion(tags["policy_sha256"], "the alias was moved in MLflow")
            elif ours and not self.store.version(name, ours["policy_sha256"]):
                ours = None
            known = history(self.project, name)
            usual = first and promotion(first, "the first version", dated=False)
            if claims := [x for x in (*known[-1:], ours, usual) if x]:
                latest = max(claims, key=lambda entry: entry["date"] or "")
                at_risk = bool(latest["date"] or (usual and latest != usual))
                try:
                    self.crown(name, latest, self.recording and at_risk and latest not in known)
                except RlpipeError as error:
                    self.warnings.append(f"The champion of {name} is not recorded: {error}")

    def crown(self, name: str, entry: Json, record: bool) -> None:
        client, model = self.store.client, self.store.model(name)
        if not (model and (version := self.store.version(name, entry["policy_sha256"]))):
            return
        if record:
            with tempfile.TemporaryDirectory() as folder:
                result = fetch_result(client, version, Path(folder))
                record_promotion(self.project, name, entry, result)
        if str(model.aliases.get(ALIAS)) != str(version.version):
            client.set_registered_model_alias(name, ALIAS, version.version)
        if json.loads(model.tags.get(_TAG, "null")) != entry:
            client.set_registered_model_tag(name, _TAG, json.dumps(entry))
