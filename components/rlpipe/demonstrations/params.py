"""Where a Minari dataset is, and what it says of itself."""

import json
import os
from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe.params import Json


def dataset_folder(name: str, root: Path) -> Path:
    """The data of a folder under `root`, or else of an id in Minari's own folder."""
    store = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    given = root / Path(name).expanduser()
    for folder in (given / "data", given, store / name / "data"):
        if (folder / "metadata.json").is_file():
            return folder
    raise RlpipeError(
        f"there is no Minari dataset '{name}' in the project or in {store}. `rlpipe record` makes "
        "one, and `minari download` fetches one."
    )


def read_metadata(folder: Path) -> Json:
    path = folder / "metadata.json"
    try:
        metadata = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise RlpipeError(f"cannot read {path}: {error}") from error
    # Minari would find missing spaces by running whatever code the dataset names.
    for key in ("observation_space", "action_space", "total_steps"):
        if not metadata.get(key):
            raise RlpipeError(f"{path} gives no {key}")
    return metadata
