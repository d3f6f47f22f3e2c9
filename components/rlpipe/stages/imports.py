"""File a policy from elsewhere as a run's own."""

import shutil
from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe.files import file_digest, write_json
from rlpipe.layout import POLICY_FILE, POLICY_FILES
from rlpipe.plugins import import_named
from rlpipe.policy import load_policy
from rlpipe.policy_files import located
from rlpipe.stages.params import ImportSpec
from rlpipe.training.history import History


def import_policy(spec: ImportSpec, location: str, folder: Path) -> None:
    """Write what `train` would, with empty curves."""
    folder.mkdir(parents=True, exist_ok=True)
    with located(location) as path:
        shutil.copyfile(path, folder / POLICY_FILE)
    if file_digest(folder / POLICY_FILE) != spec.policy_sha256:
        raise RlpipeError(f"{location} changed after the pipeline started. Run the pipeline again.")
    shutil.copyfile(folder / POLICY_FILE, folder / POLICY_FILES["best"])
    import_named(spec.classes)
    cost = load_policy(folder).cost
    History(0).write(folder)
    write_json(folder / "metrics.json", {"env_steps": 0, "episodes": 0, "updates": 0, "seconds": 0})
    run = {"spec": spec.model_dump(mode="json"), "platform": {}, "resumes": [], "cost": cost}
    write_json(folder / "run.json", run | {"from": location})
