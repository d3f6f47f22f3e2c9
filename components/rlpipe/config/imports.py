"""Experiments that take a policy `from` a file or the registry."""

from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe.files import file_digest
from rlpipe.params import MAX_STEPS, Json, deep_merge, dig
from rlpipe.plan import Imported
from rlpipe.plugins import agent_references
from rlpipe.policy_files import located, read_about


def import_experiment(merged: Json, root: Path, named: set[str]) -> tuple[Json, Imported]:
    """The experiment with the policy's agent and environment.

    `named` is every text in params.yaml.
    """
    with located(merged["from"], root) as path:
        about, digest = read_about(path), file_digest(path)
    trained_on, own = about["env"], merged["env"] if isinstance(merged["env"], dict) else {}
    if own.get("id", trained_on["id"]) != trained_on["id"]:  # Only the preprocessing carries over.
        size = trained_on["atari"] and {"size": trained_on["atari"]["size"]}
        trained_on = {"stack": trained_on["stack"], "atari": size, "wrappers": []}
    theirs = deep_merge(trained_on, own)
    wrappers = [] if "wrappers" in own else [x["name"] for x in trained_on["wrappers"]]
    references = str(theirs["id"]), *wrappers, *agent_references(about["agent"])
    build = dig(theirs, ("unity", "build"))
    for reference in [x for x in references if ":" in x] + [build] * isinstance(build, str):
        if reference not in named:
            raise RlpipeError(
                f"this policy needs {reference}. A policy file alone never runs code: if you trust "
                "it, name it under this experiment's env or agent."
            )
    # Nothing is trained, so no stage reads the steps.
    filled = {"env": theirs, "agent": about["agent"], "train": {"steps": MAX_STEPS}, "warmup": {}}
    imported = Imported(location=merged["from"], sha256=digest, spaces=about["spaces"])
    return {key: x for key, x in merged.items() if key != "from"} | filled, imported


def unusable_keys(entry: Json, agent: Json) -> list[str]:
    """The sections of an importing experiment that would have no effect."""
    changed = deep_merge({"agent": agent}, {"agent": entry.get("agent")}) != {"agent": agent}
    return [key for key in ("warmup", "train") if entry.get(key)] + ["agent"] * changed
