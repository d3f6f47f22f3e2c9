"""A project's folders."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from rlpipe.errors import RlpipeError
from rlpipe.layout import Models


@dataclass(frozen=True)
class Project:
    root: Path
    """Holds the user's modules and data."""
    workspace: Path
    """Holds `params.yaml`, `dvc.yaml` and `models/`: the root, or a folder in `state`."""
    state: Path
    """Working state, outside every stage's outputs."""

    @classmethod
    def find(cls, workspace_id: str | None = None) -> "Project":
        """The project around the current folder."""
        here = Path.cwd()
        workspace = next((x for x in (here, *here.parents) if (x / "dvc.yaml").is_file()), None)
        if workspace is None:
            raise RlpipeError(f"no dvc.yaml in {here} or above. `rlpipe init DIR` makes a project.")
        root = Path(os.environ.get("RLPIPE_PROJECT", workspace))
        # `dvc exp run --temp` works in a copy that it deletes; DVC_ROOT is the real project.
        lasting = Path(os.environ.get("DVC_ROOT", root)) if ".dvc" in root.parts else root
        project = cls(root, workspace, lasting / (os.environ.get("RLPIPE_STATE_DIR") or ".rlpipe"))
        if workspace_id is None:
            return project
        known = sorted(path.name for path in project.workspaces.glob("*"))
        if workspace_id not in known:
            raise RlpipeError(
                f"no workspace '{workspace_id}'. There is: {', '.join(known) or 'none'}"
            )
        return project.within(workspace_id)

    def within(self, workspace_id: str) -> "Project":
        return Project(self.root, self.workspaces / workspace_id, self.state)

    @property
    def workspace_id(self) -> str | None:
        return None if self.workspace == self.root else self.workspace.name

    @property
    def is_home(self) -> bool:
        """Neither a workspace nor the copy that `dvc exp run --temp` deletes."""
        return self.workspace == self.root and ".dvc" not in self.root.parts

    @property
    def addresses(self) -> Path:
        """Those that `rlpipe ui` last served."""
        return self.state / "ui.json"

    @property
    def registered(self) -> Path:
        """What `register` last found, which spares the next one its work."""
        return self.state / "registered" / f"{self.workspace_id or 'project'}.json"

    @property
    def workspaces(self) -> Path:
        return self.state / "workspaces"

    @property
    def models(self) -> Models:
        return Models(self.workspace / "models")

    @property
    def params(self) -> Path:
        return self.workspace / "params.yaml"

    def lock_path(self, name: str) -> Path:
        """Creates the state folder, which ignores itself in git."""
        (self.state / "locks").mkdir(parents=True, exist_ok=True)
        if not (ignore := self.state / ".gitignore").exists():
            ignore.write_text("*\n")
        return self.state / "locks" / f"{name}.lock"

    def environment(self) -> dict[str, str]:
        """Variables under which a child process finds this same project."""
        return {"RLPIPE_PROJECT": str(self.root), "RLPIPE_STATE_DIR": str(self.state)}

    def git_commit(self) -> str | None:
        if not shutil.which("git"):
            return None
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        found = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        return found.stdout.strip() or None

    def shown(self, path: Path) -> str:
        """A path as the user would type it in the project."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)
