"""`rlpipe unity`: Unity's Python clients, in a virtual environment of their own."""

import subprocess
import sys
from importlib.metadata import version

from filelock import FileLock

from rlpipe.envs.unity.builds import client_folder
from rlpipe.errors import RlpipeError

# Their own requirements pin TensorFlow 1.7 and Python 3.10, and they need neither.
_CLIENTS = ["mlagents-envs==1.1.0", "unityagents==0.4.0"]
# Their messages were generated for a protobuf that MLflow cannot use. setuptools has `distutils`.
# Pillow 13.1 cannot read from the file object in which ML-Agents passes it a camera's picture.
_LIBRARIES = ["protobuf==3.20.3", "grpcio>=1.60,<2", "pillow>=10,<13", "setuptools"]


def main() -> None:
    folder = client_folder().resolve()
    libraries = [*_LIBRARIES, f"numpy=={version('numpy')}"]  # Arrays cross from there to here.
    wanted, ready = "\n".join([*_CLIENTS, *libraries]), folder / "ready"
    install = [str(folder / "bin" / "python"), "-I", "-m", "pip", "install", "--only-binary=:all:"]
    with FileLock(folder.with_name(f"{folder.name}.lock")):
        if not (ready.exists() and ready.read_text() == wanted):
            if any(folder.glob("*")) and not (folder / "pyvenv.cfg").exists():
                raise RlpipeError(f"{folder} holds other files; nothing was changed")
            ready.unlink(missing_ok=True)
            for command in (
                [sys.executable, "-m", "venv", str(folder)],
                [*install, *libraries],
                [*install, "--no-deps", "--ignore-requires-python", *_CLIENTS],
            ):
                result = subprocess.run(command, capture_output=True, text=True)
                if result.returncode:
                    raise RlpipeError(f"cannot install Unity's clients:\n{result.stderr.strip()}")
            ready.write_text(wanted)
    print(f"Unity's clients are in {folder}.")
