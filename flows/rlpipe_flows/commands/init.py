"""`rlpipe init`."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from dvc.config import Config

from rlpipe.errors import RlpipeError

_TEMPLATES = ("dvc.yaml", "params.yaml")
_IGNORED = ("/models/", "/.rlpipe/", "/dvc_plots/", ".venv/", "__pycache__/")


def _template(name: str) -> Path:
    package = Path(__file__).parents[1]
    shipped = package / "templates" / name
    return shipped if shipped.exists() else package.parents[1] / name  # An editable install.


def _call(folder: Path, *command: str, check: bool = True) -> bool:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if check and result.returncode:
        raise RlpipeError(f"`{shlex.join(command)}` failed: {result.stderr.strip()}")
    return result.returncode == 0


def main(folder: Path) -> None:
    if existing := [name for name in _TEMPLATES if (folder / name).exists()]:
        raise RlpipeError(f"{folder} already has {' and '.join(existing)}; nothing was changed")
    if not shutil.which("git"):
        raise RlpipeError("a project needs git, which is not installed")
    folder.mkdir(parents=True, exist_ok=True)
    new_repository = not (folder / ".git").exists()
    if new_repository:
        _call(folder, "git", "init")
    if not (folder / ".dvc").exists():
        _call(folder, sys.executable, "-m", "dvc", "init")
    with Config(str(folder / ".dvc")).edit() as config:
        config["core"] |= {"analytics": False, "check_update": False}
    for name in _TEMPLATES:
        shutil.copyfile(_template(name), folder / name)
    with (folder / ".gitignore").open("a", encoding="utf-8") as ignore:
        ignore.write("\n" * bool(ignore.tell()) + "\n".join(_IGNORED) + "\n")
    print(f"Created a project in {folder}.")
    _call(folder, "git", "add", *_TEMPLATES, ".gitignore", ".dvc")
    if not (
        new_repository and _call(folder, "git", "commit", "-m", "Start a project", check=False)
    ):
        print("Its files are staged in git; `dvc exp run` needs them committed.")
    print(
        f"Next: cd {shlex.quote(str(folder))}, edit params.yaml, then `dvc repro` or `rlpipe run`."
    )
