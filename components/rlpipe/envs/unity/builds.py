"""Where a build's files and the clients' interpreter are."""

import os
from collections.abc import Iterator
from pathlib import Path

from rlpipe.errors import RlpipeError

_SUFFIXES = (".x86_64", ".x86", ".app")
_PLAYERS_OWN = {"Timers", "output_log.txt"}  # What a player writes into its data folder.


def client_folder() -> Path:
    """The virtual environment that `rlpipe unity` makes."""
    return Path(os.environ.get("RLPIPE_UNITY_DIR") or "~/.cache/rlpipe/unity").expanduser()


def client_python() -> Path:
    if os.name != "posix":
        raise RlpipeError("env.unity: needs Linux or macOS; on Windows, use WSL")
    if not (client_folder() / "ready").exists():
        raise RlpipeError(
            f"env.unity: the clients are not in {client_folder()}. `rlpipe unity` installs them."
        )
    return client_folder() / "bin" / "python"


def executable(build: str, root: Path) -> Path:
    """As in Unity's own clients, the suffix may be left out."""
    given = root / Path(build).expanduser()
    for path in (given, *(Path(f"{given}{suffix}") for suffix in _SUFFIXES)):
        found = next(path.glob("Contents/MacOS/*"), path)
        if found.is_file():
            if not os.access(found, os.X_OK):
                raise RlpipeError(f"env.unity.build: {found} may not be run; see `chmod +x`")
            return found
    inside = sorted(x.name for x in given.glob("*") if x.suffix in _SUFFIXES)
    hint = f" Did you mean '{Path(build, inside[-1])}'?" if inside else ""
    raise RlpipeError(f"env.unity.build: there is no player at '{build}'.{hint}")


def build_files(player: Path) -> Iterator[Path]:
    """The player, with the libraries and data that decide what it does."""
    yield from (player, *player.parent.glob("*.so"))
    in_bundle = player.parent.name == "MacOS"
    data = player.parents[1] if in_bundle else player.with_name(f"{player.stem}_Data")
    files = (path for path in data.rglob("*") if path.is_file())
    yield from (x for x in files if not _PLAYERS_OWN.intersection(x.relative_to(data).parts))
